// Package secureport keeps the API server's listening socket open while the server
// restarts. New connections then wait in the kernel's backlog for the next attempt,
// instead of being refused. Under systemd the socket also outlives the process.
package secureport

import (
	"context"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/master/master/internal/process/sdnotify"
)

// namePrefix begins the socket's name in systemd's file descriptor store. The rest of
// the name is the configured address, so a changed address never gets the old socket.
const namePrefix = "master-secure-port-"

// Port owns the socket. Each attempt of the API server accepts on a duplicate of it.
type Port struct {
	// OthersConfigured reports whether the data directory knows of other API servers.
	// It must be set before Listen is called.
	OthersConfigured func() bool

	notifier   sdnotify.Notifier
	othersSeen atomic.Bool
	// inheritedAt and giveUp are set if the previous process left a socket.
	inheritedAt time.Time
	giveUp      *time.Timer

	mu sync.Mutex
	// socket is nil while connections are refused.
	socket *os.File
	name   string
	// stored is set while systemd has a duplicate of the socket.
	stored bool
	// accepting counts the attempts' open duplicates.
	accepting int
}

// Take returns the port, with the socket that the previous process left to systemd, if
// there is one. systemd has to give that socket up until this process has served, so that
// a process which fails at every start does not keep callers waiting.
func Take(notifier sdnotify.Notifier) *Port {
	p := &Port{notifier: notifier}
	if p.socket = sdnotify.StoredFile(namePrefix); p.socket != nil {
		p.name = p.socket.Name()
		notifier.RemoveFile(p.name)
		// The process may take long to reach Follow, as when it saves a snapshot before an upgrade.
		p.inheritedAt, p.giveUp = time.Now(), time.AfterFunc(maxHold, p.Refuse)
	}
	return p
}

func nameOf(address string) string { return namePrefix + strings.ReplaceAll(address, ":", "_") }

// Inherit reports whether the previous process's socket is kept for an API server at
// address. If not, that socket is closed.
func (p *Port) Inherit(address string) bool {
	holds := p.Holds()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !holds || p.name != nameOf(address) {
		p.refuse()
	}
	return p.socket != nil
}

// Holds reports whether callers wait for this server while it restarts. They do not if
// another server can answer, because a refusal sends a load balancer there at once.
func (p *Port) Holds() bool { return !p.SawOtherServers() && !p.OthersConfigured() }

// SawOtherServers reports what NoteOtherServers last recorded.
func (p *Port) SawOtherServers() bool { return p.othersSeen.Load() }

// NoteOtherServers records whether the cluster lists API servers besides this one.
func (p *Port) NoteOtherServers(seen bool) { p.othersSeen.Store(seen) }

// Listen returns a listener for one attempt. Closing the listener leaves the port open if it Holds.
func (p *Port) Listen(ctx context.Context, address string) (net.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.socket == nil || p.name != nameOf(address) {
		p.refuse()
		opened, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		if p.socket, err = opened.(*net.TCPListener).File(); err != nil {
			return nil, err
		}
		p.name = nameOf(address)
	}
	duplicate, err := net.FileListener(p.socket)
	if err != nil {
		return nil, err
	}
	p.accepting++
	return listener{duplicate, sync.OnceValue(func() error {
		err := duplicate.Close()
		p.mu.Lock()
		p.accepting--
		p.mu.Unlock()
		if !p.Holds() {
			p.Refuse()
		}
		return err
	})}, nil
}

type listener struct {
	net.Listener
	close func() error
}

func (l listener) Close() error { return l.close() }

// Refuse closes the port, unless an attempt is listening. The waiting callers get a reset.
func (p *Port) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.accepting == 0 {
		p.refuse()
	}
}

// refuse closes the port. The caller must hold mu.
func (p *Port) refuse() {
	if p.socket == nil {
		return
	}
	if p.stored {
		p.notifier.RemoveFile(p.name)
	}
	// A shutdown takes effect at once, whereas a close would wait for systemd's duplicate.
	if raw, err := p.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) }) // the close below is the fallback
	}
	p.socket.Close()
	p.socket, p.stored = nil, false
}

// store leaves the socket to systemd, for the process that follows this one.
func (p *Port) store() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.socket != nil && !p.stored {
		p.notifier.StoreFile(p.name, p.socket)
		p.stored = true
	}
}

// Release gives up the process's own hold on the socket.
func (p *Port) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.socket != nil {
		p.socket.Close()
		p.socket = nil
	}
}

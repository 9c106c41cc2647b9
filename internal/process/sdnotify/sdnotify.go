// Package sdnotify reports the state of the process to systemd.
package sdnotify

import (
	"context"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Notifier speaks sd_notify for the process. Outside systemd it does nothing.
type Notifier struct {
	socket   string
	watchdog time.Duration
}

// TakeNotifier removes NOTIFY_SOCKET from the environment, where upstream's API server
// would find it and report READY too early. go-systemd's sender reads the same variable,
// so it cannot be used either.
func TakeNotifier() Notifier {
	watchdog, _ := daemon.SdWatchdogEnabled(true) // a malformed value means none
	n := Notifier{socket: os.Getenv("NOTIFY_SOCKET"), watchdog: watchdog}
	_ = os.Unsetenv("NOTIFY_SOCKET")
	return n
}

// Ready reports that the service has started.
func (n Notifier) Ready() { n.send(daemon.SdNotifyReady) }

// Stopping reports that the service has begun to stop.
func (n Notifier) Stopping() { n.send(daemon.SdNotifyStopping) }

// Status sets the line that `systemctl status` shows.
func (n Notifier) Status(text string) { n.send("STATUS=" + strings.ReplaceAll(text, "\n", " ")) }

// FeedWatchdog keeps systemd's watchdog from firing for as long as alive
// returns, until ctx ends.
func (n Notifier) FeedWatchdog(ctx context.Context, alive func()) {
	for n.watchdog > 0 && ctx.Err() == nil {
		alive()
		n.send(daemon.SdNotifyWatchdog)
		select {
		case <-ctx.Done():
		case <-time.After(n.watchdog / 3):
		}
	}
}

// send ignores delivery errors, because systemd's own timeouts handle a missing message.
func (n Notifier) send(state string, descriptors ...int) {
	if n.socket == "" {
		return
	}
	// Go refuses to attach descriptors to a datagram on a connected socket, so this uses system calls.
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer syscall.Close(socket)
	var rights []byte
	if len(descriptors) > 0 {
		rights = syscall.UnixRights(descriptors...)
	}
	_ = syscall.SetsockoptTimeval(socket, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &syscall.Timeval{Sec: 1})
	_ = syscall.Sendmsg(socket, []byte(state), rights, &syscall.SockaddrUnix{Name: n.socket}, 0)
}

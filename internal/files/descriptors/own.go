package descriptors

import (
	"net"
	"net/netip"
	"syscall"
)

// path identifies a TCP connection.
type path struct{ from, to netip.AddrPort }

// pathOf returns the path of an accepted connection.
func pathOf(conn net.Conn) path {
	plain := func(address net.Addr) netip.AddrPort {
		tcp, _ := address.(*net.TCPAddr)
		full := tcp.AddrPort()
		return netip.AddrPortFrom(full.Addr().Unmap().WithZone(""), full.Port())
	}
	return path{from: plain(conn.RemoteAddr()), to: plain(conn.LocalAddr())}
}

// isLocal reports whether an accepted connection comes from this host.
func isLocal(conn net.Conn) bool {
	p := pathOf(conn)
	return p.from.Addr().IsLoopback() || p.from.Addr() == p.to.Addr()
}

// dialled returns the paths that lead from the process's sockets, among the descriptors
// below end. It asks the kernel, because upstream builds clients whose dialers cannot be
// replaced, and because a client on this host has the same address as a component.
// The caller must hold mu.
func (b *budget) dialled(end int) map[path]bool {
	// In a shortage most descriptors are accepted connections, which need no system call.
	accepted := make([]bool, end)
	for c := range b.accepted {
		if c.fd >= 0 && c.fd < end {
			accepted[c.fd] = true
		}
	}
	paths := map[path]bool{}
	for fd := range end {
		if accepted[fd] {
			continue
		}
		from, err := syscall.Getsockname(fd)
		if err != nil {
			continue
		}
		if to, err := syscall.Getpeername(fd); err == nil {
			paths[path{from: addressOf(from), to: addressOf(to)}] = true
		}
	}
	return paths
}

func addressOf(address syscall.Sockaddr) netip.AddrPort {
	switch address := address.(type) {
	case *syscall.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(address.Addr), uint16(address.Port))
	case *syscall.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(address.Addr).Unmap(), uint16(address.Port))
	default:
		return netip.AddrPort{}
	}
}

// descriptorOf returns a connection's descriptor, or -1 if it has none.
func descriptorOf(conn net.Conn) int {
	number := -1
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { number = int(fd) }) // fails only once it is closed
		}
	}
	return number
}

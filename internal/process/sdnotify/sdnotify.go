// Package sdnotify reports the state of the process to systemd.
package sdnotify

import (
	"context"
	"net"
	"os"
	"strings"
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
func (n Notifier) send(state string) {
	if n.socket == "" {
		return
	}
	connection, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: n.socket, Net: "unixgram"})
	if err != nil {
		return
	}
	defer connection.Close()
	_ = connection.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = connection.Write([]byte(state))
}

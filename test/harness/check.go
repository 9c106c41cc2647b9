package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Timeout bounds every wait. It is generous, because a wait ends as soon as it succeeds.
const Timeout = 2 * time.Minute

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check passes.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", Timeout, what, err)
		}
		time.Sleep(pause)
	}
}

// Unless returns an error that describes what was found, unless ok.
func Unless(ok bool, format string, values ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, values...)
}

// Contains fails the test for each part that text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// WriteFile replaces a file in one step, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path+".new", []byte(content), 0o600))
	Must(t, os.Rename(path+".new", path))
	return path
}

// Port reserves a loopback TCP port for the test, below the ephemeral range. It
// holds the UDP port with the same number, which keeps other tests from choosing
// the port while nothing listens.
func Port(t testing.TB) int {
	t.Helper()
	return Ports(t, 1)
}

// Ports is Port for consecutive ports. It returns the first.
func Ports(t testing.TB, count int) int {
	t.Helper()
	for range 1000 {
		first, reserved := 20000+rand.IntN(12000), 0
		for reserved < count && reserve(t, first+reserved) {
			reserved++
		}
		if reserved == count {
			return first
		}
	}
	t.Fatal("no free port")
	return 0
}

func reserve(t testing.TB, port int) bool {
	claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return false
	}
	t.Cleanup(func() { claim.Close() })
	probe, err := net.Listen("tcp", Loopback(port))
	if err == nil {
		probe.Close()
	}
	return err == nil
}

// Loopback is the address of a port.
func Loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

package apiserver

import (
	"net/http"
	"runtime/debug"
	"sync"
	"testing"
	"unsafe"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/server"
)

// descend uses about a KiB of stack for each level.
func descend(levels int) byte {
	var frame [1 << 10]byte
	if levels > 0 {
		frame[levels] = descend(levels - 1)
	}
	return frame[levels]
}

// A compiler that learns to remove the large frame would silently end the saving.
func TestOnlyAWriteGetsItsStackEarly(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would shrink the stack
	authn := &server.AuthenticationInfo{Authenticator: authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
		return nil, true, nil
	})}
	growStacksEarly(authn)
	for method, wantMove := range map[string]bool{http.MethodPost: false, http.MethodGet: true} {
		var request sync.WaitGroup
		request.Go(func() {
			if _, ok, err := authn.Authenticator.AuthenticateRequest(&http.Request{Method: method}); !ok || err != nil {
				t.Errorf("%s: the authenticator's answer was lost: %v, %v", method, ok, err)
			}
			var local byte
			before := uintptr(unsafe.Pointer(&local))
			descend(24)
			if moved := uintptr(unsafe.Pointer(&local)) != before; moved != wantMove {
				t.Errorf("%s: the stack moved later: %v, want %v", method, moved, wantMove)
			}
		})
		request.Wait()
	}
}

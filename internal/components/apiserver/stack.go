package apiserver

import (
	"net/http"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/server"

	"github.com/master/master/internal/election"
)

// largeFrame makes Go choose a stack of 32 KiB, in which a write's filters and decoding fit.
const largeFrame = 16 << 10

// growStacksEarly gives each write the stack that it will need. Upstream starts a goroutine for
// each request, and Go would double its stack several times, each time adjusting every frame.
// Authentication comes early in that goroutine, when there are few frames. Reads are left alone,
// because a watch would hold the large stack for as long as it runs.
func growStacksEarly(authn *server.AuthenticationInfo) {
	next := authn.Authenticator
	if next == nil {
		return
	}
	authn.Authenticator = authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		if election.IsWrite(request.Method) {
			growStack(0)
		}
		return next.AuthenticateRequest(request)
	})
}

// growStack does nothing but have a large frame. The index keeps the compiler from removing it.
//
//go:noinline
func growStack(index int) byte {
	var frame [largeFrame]byte
	return frame[index]
}

package logging

import (
	"slices"
	"strings"
)

// routine holds substrings of the warnings and errors that upstream logs when all is
// well, and about which an operator can do nothing. They are shown only with -v.
var routine = []string{
	// API server and controllers, on every start.
	"Skipping API",
	"The manifest file is empty, ignoring",
	"Found stale data, removed previous endpoints",
	"Flexvolume plugin directory at",
	// The API server, which builds and at once stops the stores of versions that it does not serve.
	"failed to sync with latest state: context canceled",
	// The API server's own controllers, in the first moment of a new cluster.
	`namespaces "kube-system" not found`,
	// The API server, when it reconciles its own endpoints, and when an exec client disconnects.
	"Resetting endpoints for master service",
	"Error removing old endpoints from kubernetes service",
	"Error on socket receive",
	// Contention that controllers resolve by trying again.
	"the object has been modified; please apply your changes to the latest version",
	"is not as new as written version",
	// etcd: on a private socket, on a first start, and beside its own warning of a slow request.
	"Running http and grpc server on single port",
	"simple token is not cryptographically signed",
	"Failed to detect schema version",
	"Failed to detect storage schema version",
	"failed to update storage version",
	"request stats",
	// gRPC, for a connection that is closed before it was used.
	"operation was canceled",
}

func isRoutine(text string) bool {
	return slices.ContainsFunc(routine, func(part string) bool { return strings.Contains(text, part) })
}

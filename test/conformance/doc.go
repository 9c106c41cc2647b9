// Package conformance runs Kubernetes' conformance suite against master, on two
// real nodes. Its test is behind the build tag "system", and runs a sample of
// the suite unless it is given -focus. See docs/conformance.md.
package conformance

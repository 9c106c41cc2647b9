package etcdclient

import "testing"

// If upstream renames its variable, our variable silently becomes a separate one.
func TestLinkedToUpstreamsLogger(t *testing.T) {
	if logger == nil {
		t.Fatal("upstream's init did not set the linked variable; find its new name in storagebackend/factory")
	}
}

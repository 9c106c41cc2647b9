package addons

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/master/master/internal/kube/objects"
)

// pruneDelay is how long the folder must stay unchanged before anything is
// deleted, so that emptying and refilling the folder deletes nothing.
const pruneDelay = 3 * time.Second

// absentFrom returns the entries of earlier that match no entry of applied, by name or by UID.
func absentFrom(applied, earlier []Entry) []Entry {
	names, uids := map[identity]bool{}, map[types.UID]bool{}
	for _, entry := range applied {
		names[identify(entry.Ref)], uids[entry.UID] = true, true
	}
	return slices.DeleteFunc(earlier, func(entry Entry) bool { return names[identify(entry.Ref)] || uids[entry.UID] })
}

func (a *applier) staysUnchanged(ctx context.Context, files listing) bool {
	later, err := a.rescan(ctx, pruneDelay)
	return err == nil && later.stamp == files.stamp
}

// prune deletes objects in reverse order of application, and returns the ones that
// it failed to delete.
func prune(ctx context.Context, client *objects.Client, unwanted []Entry) (left []Entry, failures []error) {
	var deleted, kept []string
	for _, entry := range slices.Backward(unwanted) {
		if kind := entry.GroupKind(); kind == namespaceKind || kind == definitionKind {
			kept = append(kept, entry.String())
		} else if done, err := client.Delete(ctx, entry.Ref, entry.UID); err != nil {
			left, failures = append(left, entry), append(failures, fmt.Errorf("cannot prune %s: %w", entry, err))
		} else if done {
			deleted = append(deleted, entry.String())
		}
	}
	// These lines use package log, because klog's info messages are hidden by default.
	if len(deleted) > 0 {
		log.Print("Pruned ", strings.Join(deleted, ", "))
	}
	if len(kept) > 0 {
		log.Print("Not pruned, since other objects would go too; delete with kubectl: ", strings.Join(kept, ", "))
	}
	return left, failures
}

package components

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/supervisor"
)

// unknownRevision is that of an attempt whose files changed while it started. It
// equals no other, so the next reload restarts the component.
const unknownRevision = "unknown"

// invalidRevision is the revision of a component that cannot be configured.
const invalidRevision = "invalid"

// Revision returns the revision that an attempt would report if it began now.
func (c Component) Revision(ctx context.Context) string {
	plan, err := c.TryConfigure(ctx)
	if err != nil {
		return invalidRevision
	}
	return revision(plan, readFiles(plan))
}

// readFiles returns, by path, those of a plan's files that can be read.
func readFiles(plan Plan) map[string][]byte {
	files := map[string][]byte{}
	for _, path := range plan.Files {
		if content, err := userfile.ReadInput(path); err == nil {
			files[path] = content
		}
	}
	return files
}

// revision changes when a setting or the content of a file changes, and not when
// a setting only moves to another line.
func revision(plan Plan, files map[string][]byte) string {
	digest := sha256.New()
	for _, arg := range plan.Settings {
		fmt.Fprintf(digest, "%q", arg)
	}
	for _, path := range plan.Files {
		fmt.Fprintf(digest, "%x,", sha256.Sum256(files[path]))
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// run is one attempt, which reports what it has read.
func (c Component) run(ctx context.Context, attempt *supervisor.Attempt, host Host) error {
	plan, err := c.Configure()
	if err != nil {
		attempt.SetRevision(invalidRevision)
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	files := readFiles(plan)
	attempt.SetRevision(revision(plan, files))

	var watching sync.WaitGroup
	defer watching.Wait()
	returned := make(chan struct{})
	defer close(returned)
	watching.Go(func() {
		select {
		case <-returned:
		case <-attempt.Ready():
			host.OnReady(c.Name, files)
			// Upstream has read the files at some time since, perhaps after a long wait for etcd.
			if !maps.EqualFunc(files, readFiles(plan), bytes.Equal) {
				attempt.SetRevision(unknownRevision)
			}
		}
	})
	return plan.Run(ctx, attempt, host)
}

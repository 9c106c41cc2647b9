package exits

import (
	"context"
	"os"
	"runtime"
	"strings"

	"k8s.io/klog/v2"
)

// labelsSetting is the GODEBUG setting that makes the runtime print a goroutine's
// labels in the header of its stack trace.
const labelsSetting = "tracebacklabels=1"

// enableLabels adds setting to GODEBUG, and warns if Current cannot read labels
// afterwards. Go guarantees neither the setting nor the format of the header.
func enableLabels(setting string) {
	// The runtime rereads GODEBUG when it changes. The check below detects a failure.
	_ = os.Setenv("GODEBUG", strings.TrimPrefix(os.Getenv("GODEBUG")+","+setting, ","))
	if !labelsAreReadable() {
		klog.Warningf("master cannot read goroutine labels from the stack traces of %s, so a component's fatal error or panic "+
			"will end the whole process instead of restarting that component; build master with the Go version in its go.mod", runtime.Version())
	}
}

func labelsAreReadable() bool {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	scope := NewScope(ctx, "label-check", cancel)
	defer scope.Close()
	var found *Scope
	<-scope.Go(func(context.Context) error {
		found = Current().scope
		return nil
	})
	return found == scope
}

package apiserver

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/authentication/user"
)

// slowAdmission is how long a failing webhook must hold up a write to count as hanging.
// It is just below the shortest timeout that a webhook can have.
const slowAdmission = 900 * time.Millisecond

// Upstream names a webhook or a policy only in the text of its errors.
var (
	failedCall = regexp.MustCompile(`^Internal error occurred: failed calling webhook "([^"]+)": (.*)`)
	denial     = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request|[pP]olicy ['"]([^'"]+)['"] (?:with binding '([^']+)' )?denied request`)
)

// dynamicPlugin wraps an admission plugin that runs the cluster's webhooks or policies.
// It lets a component's own Lease bypass them, and records how they treat the
// components' other writes.
type dynamicPlugin struct {
	admission.Interface
	name            string
	interceptLeases bool
	users           *componentUsers
	failures        *admissionFailures
	tunnel          *tunnelRoute
}

func (p *dynamicPlugin) Admit(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	if plugin, ok := p.Interface.(admission.MutationInterface); ok {
		return p.call(ctx, write, func(ctx context.Context, write admission.Attributes) error { return plugin.Admit(ctx, write, objects) })
	}
	return nil
}

func (p *dynamicPlugin) Validate(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	if plugin, ok := p.Interface.(admission.ValidationInterface); ok {
		return p.call(ctx, write, func(ctx context.Context, write admission.Attributes) error {
			return plugin.Validate(ctx, write, objects)
		})
	}
	return nil
}

func (p *dynamicPlugin) call(ctx context.Context, write admission.Attributes, plugin admissionCall) error {
	plugin = p.tunnel.spareAgent(p.users, plugin)
	if write.GetUserInfo() == nil {
		return plugin(ctx, write)
	}
	ownLease := p.users.writesOwnLease(write)
	switch {
	case ownLease && !p.interceptLeases:
		return nil
	case ownLease:
		// An elector gives up before a hanging webhook times out, and upstream does not name
		// an ignorable webhook whose call was cancelled. The webhook's timeout still applies.
		ctx = context.WithoutCancel(ctx)
	case !p.users.has(write.GetUserInfo().GetName()) || write.IsDryRun():
		return plugin(ctx, write)
	}

	observed, began := &observedWrite{Attributes: write}, time.Now()
	err := plugin(ctx, observed)
	slow := time.Since(began) >= slowAdmission
	if ctx.Err() != nil && !slow {
		return err // the client left, which says nothing about the webhooks
	}
	found := map[admissionRule]string{}
	if slow {
		for _, webhook := range observed.failedOpen {
			found[admissionRule{plugin: p.name, name: webhook}] = "it does not answer in time, so each write waits for its timeout"
		}
	}
	if err != nil {
		if match := failedCall.FindStringSubmatch(err.Error()); match != nil {
			found[admissionRule{plugin: p.name, name: match[1]}] = match[2]
		} else if match := denial.FindStringSubmatch(err.Error()); match != nil && isHousekeeping(write) {
			// The denial's own text is left out, because it may quote the object.
			found[admissionRule{plugin: p.name, name: match[1] + match[2], binding: match[3]}] = "it denies the write"
		}
	}
	p.failures.note(kindOf(p.name, write), found, err == nil)
	return err
}

// isHousekeeping reports whether a component makes this write in order to run. A denial of
// any other write, such as of a ReplicaSet's pod, concerns the owner of that object.
func isHousekeeping(write admission.Attributes) bool {
	switch write.GetResource().GroupResource() {
	case coordinationv1.Resource("leases"):
		return true
	case corev1.Resource("serviceaccounts"), corev1.Resource("configmaps"):
		return write.GetNamespace() == metav1.NamespaceSystem
	default:
		return write.GetUserInfo().GetName() == user.APIServerUser
	}
}

// observedWrite collects the webhooks whose failure was ignored, which upstream names
// only in audit annotations.
type observedWrite struct {
	admission.Attributes

	// Validating webhooks are called concurrently.
	mu         sync.Mutex
	failedOpen []string
}

func (w *observedWrite) AddAnnotation(key, value string) error {
	if strings.HasPrefix(key, validatingwebhook.ValidatingAuditAnnotationFailedOpenKeyPrefix) ||
		strings.HasPrefix(key, mutatingwebhook.MutationAuditAnnotationFailedOpenKeyPrefix) {
		w.mu.Lock()
		w.failedOpen = append(w.failedOpen, value)
		w.mu.Unlock()
	}
	return w.Attributes.AddAnnotation(key, value)
}

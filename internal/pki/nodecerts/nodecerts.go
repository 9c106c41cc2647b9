// Package nodecerts approves the serving certificates of kubelets, which
// upstream's approver leaves to others. Without them the API server could not
// verify a kubelet for logs and exec.
package nodecerts

import (
	"context"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	certificateslisters "k8s.io/client-go/listers/certificates/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/kube/reconcile"
)

// Name is the controller's name.
const Name = "kubelet-serving-approver-controller"

// A kubelet may ask before its Node shows its addresses, so a request that does
// not qualify is looked at again, less often as it ages, and never denied.
const (
	soonestRecheck = 200 * time.Millisecond
	latestRecheck  = 30 * time.Second
	// quietPeriod is how long a request waits before the log says why.
	quietPeriod = 5 * time.Second
)

// Rules are what the approver's client needs, besides what the informers do.
func Rules() []rbacv1.PolicyRule {
	approve := rbac.Rule(certificatesv1.GroupName, "signers", "approve")
	approve.ResourceNames = []string{certificatesv1.KubeletServingSignerName}
	return []rbacv1.PolicyRule{approve, rbac.Rule(certificatesv1.GroupName, "certificatesigningrequests/approval", "update")}
}

// Approver is a controller in the form that kube-controller-manager runs.
type Approver struct {
	client          kubernetes.Interface
	requests        certificateslisters.CertificateSigningRequestLister
	nodes           corelisters.NodeLister
	requestInformer cache.SharedInformer
	nodeInformer    cache.SharedInformer
}

// New returns an approver. Call it before the factory is started.
func New(client kubernetes.Interface, factory informers.SharedInformerFactory) *Approver {
	requests, nodes := factory.Certificates().V1().CertificateSigningRequests(), factory.Core().V1().Nodes()
	return &Approver{client, requests.Lister(), nodes.Lister(), requests.Informer(), nodes.Informer()}
}

// Name returns the controller's name.
func (*Approver) Name() string { return Name }

// Run approves requests until ctx ends.
func (a *Approver) Run(ctx context.Context) {
	queue := reconcile.NewQueue("kubelet_serving_approver")
	defer queue.ShutDown()
	// Both calls fail only when the informers are being stopped.
	if !cache.WaitFor(ctx, "", a.nodeInformer.HasSyncedChecker()) || queue.Watch(a.requestInformer) != nil {
		return
	}
	// Run fails only if a worker panics, and the panic has already failed the attempt.
	_ = queue.Run(ctx, 2, func(ctx context.Context, name cache.ObjectName) error { return a.sync(ctx, queue, name) })
}

func (a *Approver) sync(ctx context.Context, queue reconcile.Queue, name cache.ObjectName) error {
	request, missing := a.requests.Get(name.Name)
	if missing != nil || request.Spec.SignerName != certificatesv1.KubeletServingSignerName || isDecided(request) {
		return nil
	}
	nodes, err := a.nodes.List(labels.Everything())
	if err != nil {
		return err
	}
	if objection := review(request, nodes); objection != nil {
		age := time.Since(request.CreationTimestamp.Time)
		if age > quietPeriod {
			klog.FromContext(ctx).Error(objection, "A kubelet's serving certificate is not approved", "request", request.Name)
		}
		queue.AddAfter(name, min(max(age/2, soonestRecheck), latestRecheck))
		return nil
	}
	request = request.DeepCopy()
	request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue,
		Reason: "AutoApproved", Message: "The request names only the requesting node's own addresses.",
	})
	_, err = a.client.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, request.Name, request, metav1.UpdateOptions{})
	return err
}

func isDecided(request *certificatesv1.CertificateSigningRequest) bool {
	for _, condition := range request.Status.Conditions {
		if condition.Type == certificatesv1.CertificateApproved || condition.Type == certificatesv1.CertificateDenied {
			return true
		}
	}
	return false
}

package unitcert

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	certificatesinformers "k8s.io/client-go/informers/certificates/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	certificatesapi "k8s.io/kubernetes/pkg/apis/certificates"
	"k8s.io/kubernetes/pkg/controller/certificates"

	"github.com/master/master/internal/kube/reconcile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/pkg/component"
)

// Signer approves and signs the renewal requests of split units. Several signers
// may run, because each update is conditional on the resourceVersion.
type Signer struct {
	Client   kubernetes.Interface
	PKI      pki.Store
	Lifetime func() time.Duration
}

// Run signs until ctx ends.
func (s Signer) Run(ctx context.Context) error {
	informer := certificatesinformers.NewFilteredCertificateSigningRequestInformer(s.Client, 0, nil, func(list *metav1.ListOptions) {
		list.FieldSelector = fields.OneTermEqualSelector("spec.signerName", signerName).String()
	})
	queue := reconcile.NewQueue("unit_certificates")
	defer queue.ShutDown()
	if err := queue.Watch(informer); err != nil {
		return err
	}
	sync := func(ctx context.Context, name cache.ObjectName) error {
		if cached, found, _ := informer.GetStore().GetByKey(name.Name); found {
			return s.answer(ctx, cached.(*certificatesv1.CertificateSigningRequest).DeepCopy())
		}
		return nil
	}
	return component.Parallel(ctx,
		func(ctx context.Context) error { return queue.Run(ctx, 1, sync) },
		func(ctx context.Context) error {
			informer.RunWithContext(ctx)
			return nil
		})
}

// answer approves or denies a new request, or signs a request that is already approved.
func (s Signer) answer(ctx context.Context, request *certificatesv1.CertificateSigningRequest) error {
	requests := s.Client.CertificatesV1().CertificateSigningRequests()
	approved, denied := certificates.GetCertApprovalCondition(&request.Status)
	asked, name, refusal := sameSubject(request.Spec)
	var err error
	switch {
	case denied || approved && refusal != nil:
	case len(request.Status.Certificate) > 0:
		err = s.PKI.UpdateRecord(name, request.Status.Certificate)
	case approved:
		if request.Status.Certificate, err = s.PKI.Sign(Leaf(name, request.Spec.Username, s.Lifetime()), asked.PublicKey); err == nil {
			_, err = requests.UpdateStatus(ctx, request, metav1.UpdateOptions{})
		}
	default:
		decision := certificatesv1.CertificateSigningRequestCondition{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "SameSubject"}
		if refusal != nil {
			decision.Type, decision.Reason, decision.Message = certificatesv1.CertificateDenied, "OtherSubject", refusal.Error()
		}
		request.Status.Conditions = append(request.Status.Conditions, decision)
		_, err = requests.UpdateApproval(ctx, request.Name, request, metav1.UpdateOptions{})
	}
	return err
}

// sameSubject accepts only a unit's request for the subject that the unit already has.
func sameSubject(spec certificatesv1.CertificateSigningRequestSpec) (asked *x509.CertificateRequest, unit string, err error) {
	if asked, err = certificatesapi.ParseCSR(spec.Request); err != nil {
		return nil, "", err
	}
	groups := asked.Subject.Organization
	if len(groups) == 1 && asked.Subject.CommonName == spec.Username && slices.Contains(spec.Groups, groups[0]) {
		if unit, isUnit := strings.CutPrefix(groups[0], groupPrefix); isUnit {
			return asked, unit, nil
		}
	}
	return nil, "", errors.New("this signer only renews the certificate of the unit that asks")
}

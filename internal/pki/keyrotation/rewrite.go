package keyrotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/master/master/internal/storage/datastore"
)

const (
	rewriters = 8
	pageSize  = 500
	// maxOutages ends a rewrite, because each such failure may wait for a webhook's timeout.
	maxOutages = 2 * rewriters
)

// checkReadsAll fails if the datastore has values that the file has no key for. Such a file
// must not be copied to other masters.
func (s *session) checkReadsAll(ctx context.Context, file *encryptionFile) error {
	reading, _ := file.prefixes()
	unreadable, err := s.scan(ctx, func(_ string, value []byte) bool { return isEncrypted(value) && !hasAnyPrefix(value, reading) })
	if err != nil || len(unreadable) == 0 {
		return err
	}
	return fmt.Errorf("%s lacks the key of these entries in the datastore:%s\nPut back the file that has it, from another master or from a snapshot, and run `master restart apiserver`",
		file.path(), listed(unreadable))
}

// retireEncryptionKeys takes the steps after the new key's promotion.
func (s *session) retireEncryptionKeys(ctx context.Context, file *encryptionFile, name string) (Step, error) {
	if file.stageOf(name) == alone {
		step := Step{Done: "Every API server has dropped the old key. The rotation is finished.", Finished: true}
		if !s.OwnsEtcd {
			step.Notes = []string{"Back up the datastore together with pki/ now. The datastore's earlier backups need the pki/ of their time."}
		}
		return step, nil
	}
	count, failures := s.rewrite(ctx, file)

	// The datastore decides whether the old keys can go, whatever the API server has answered.
	_, writing := file.prefixes()
	secrets := file.providersOf(corev1.Resource("secrets"))
	encryptsSecrets := len(secrets) > 0 && hasKeys(secrets[0])
	left, err := s.scan(ctx, func(key string, value []byte) bool {
		mustBeNew := isEncrypted(value) || encryptsSecrets && strings.HasPrefix(key, path.Join(s.EtcdPrefix, "secrets")+"/")
		return mustBeNew && !hasAnyPrefix(value, writing)
	})
	if err != nil {
		return Step{}, err
	}
	if len(left) > 0 {
		cause := "The API server does not serve them for writing, or another API server still writes with the old key."
		if len(failures) > 0 {
			cause = "These writes failed:" + listed(failures)
		}
		return Step{}, fmt.Errorf("not finished: the old key is kept, because these entries in the datastore were not rewritten:%s\n%s\n"+
			"Everything stays readable. Remove the cause or delete those objects, and run this command again", listed(left), cause)
	}
	// A snapshot of a killed master has the database file without etcd's log, and the key file as it is.
	if len(s.Etcd.Servers) == 0 {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if err := datastore.Commit(request, s.Dir); err != nil {
			return Step{}, fmt.Errorf("not finished: the old key is kept, because etcd has not written its database: %w; run this command again when it answers", err)
		}
	}
	file.dropOldKeys()
	return Step{Done: fmt.Sprintf("Rewrote the encrypted objects with the new key, %d in all, and removed the old key from the file.", count)}, s.write(file)
}

// rewriter writes objects again without changing them.
type rewriter struct {
	api *connection

	mu       sync.Mutex
	count    int
	failures []string
	// outages counts the failures that are not refusals.
	outages int
}

// rewrite has the API server store each object of the encrypted resources with the new key.
func (s *session) rewrite(ctx context.Context, file *encryptionFile) (count int, failures []string) {
	// A group that fails its discovery, such as an aggregated API, matters only if the scan finds its objects.
	lists, err := s.api.client.Discovery().ServerPreferredResources()
	r := &rewriter{api: s.api}
	if len(lists) == 0 {
		r.note("discovery", cmp.Or(err, errors.New("it lists no resources")))
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "patch"}}, lists) {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // discovery has parsed it
		for _, served := range list.APIResources {
			if resource := version.WithResource(served.Name); slices.ContainsFunc(file.providersOf(resource.GroupResource()), hasKeys) {
				r.rewriteAll(ctx, resource)
			}
		}
	}
	return r.count, r.failures
}

func (r *rewriter) rewriteAll(ctx context.Context, resource schema.GroupVersionResource) {
	client, name := r.api.metadata.Resource(resource), resource.GroupResource().String()
	for options := (metav1.ListOptions{Limit: pageSize}); !r.hasGivenUp(); {
		page, err := client.List(ctx, options)
		// A list that outlasts etcd's history goes on from the present. Later writes use the new key anyway.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			options.Continue = status.ErrStatus.Continue
			continue
		} else if err != nil {
			r.note(name, err)
			return
		}
		workqueue.ParallelizeUntil(ctx, rewriters, len(page.Items), func(i int) {
			if object := &page.Items[i]; !r.hasGivenUp() {
				// An empty patch cannot conflict, and the API server stores its result only if the key has changed.
				_, err := client.Namespace(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
				r.note(name+" "+cache.MetaObjectToName(object).String(), err)
			}
		})
		if options.Continue = page.Continue; page.Continue == "" {
			return
		}
	}
}

func (r *rewriter) note(what string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.count++
	} else if !apierrors.IsNotFound(err) {
		r.failures = append(r.failures, what+": "+err.Error())
		if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || status.ErrStatus.Code >= http.StatusInternalServerError {
			r.outages++
		}
	}
}

func (r *rewriter) hasGivenUp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outages >= maxOutages
}

// listed returns the first few items, each on a line of its own.
func listed(items []string) string {
	const shown = 5
	var text strings.Builder
	for _, item := range items[:min(len(items), shown)] {
		text.WriteString("\n  - " + item)
	}
	if len(items) > shown {
		fmt.Fprintf(&text, "\n  - and %d more", len(items)-shown)
	}
	return text.String()
}

package election

import (
	"net/url"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

const stampPrefix = "master-term/"

// Stamp identifies a term. It is appended to the User-Agent of every write, where the
// API server's fence and the audit log can both read it, as
// master-term/NAMESPACE/LEASE/HOLDER/RESOURCEVERSION. With leader election off, only the
// holder is set.
type Stamp struct {
	Namespace string
	Lease     string
	Holder    string
	// ResourceVersion is the Lease's resourceVersion after the write that acquired it.
	ResourceVersion string
}

func (s Stamp) String() string {
	return stampPrefix + strings.Join([]string{s.Namespace, s.Lease, url.PathEscape(s.Holder), s.ResourceVersion}, "/")
}

// ParseStamps returns the stamps in a User-Agent: one for each Lease under
// which the request was made.
func ParseStamps(userAgent string) []Stamp {
	var stamps []Stamp
	for word := range strings.FieldsSeq(userAgent) {
		rest, isStamp := strings.CutPrefix(word, stampPrefix)
		if !isStamp {
			continue
		}
		if parts := strings.Split(rest, "/"); len(parts) == 4 {
			if holder, err := url.PathUnescape(parts[2]); err == nil {
				stamps = append(stamps, Stamp{parts[0], parts[1], holder, parts[3]})
			}
		}
	}
	return stamps
}

// SupersededBy reports whether lease proves that the term is over. A copy of the Lease
// that is older than the stamp proves nothing, because the term may just have begun.
func (s Stamp) SupersededBy(lease *coordinationv1.Lease) bool {
	order, err := resourceversion.CompareResourceVersion(lease.ResourceVersion, s.ResourceVersion)
	return err == nil && order > 0 && holderOf(lease) != s.Holder
}

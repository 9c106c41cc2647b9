package harness

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"testing"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/master/master/internal/election"
)

// Write is a request to change something, as the API server's audit log has it.
type Write struct {
	User, UserAgent string
	Verb            string
	// Resource includes the subresource, as in "pods/binding".
	Resource, Namespace, Name string
	Code                      int
	Received, Completed       time.Time
	Stamps                    []election.Stamp
}

// Accepted reports whether the API server carried the write out.
func (w Write) Accepted() bool { return w.Code < http.StatusMultipleChoices }

// mayHaveLanded also covers a write that the API server gave up on, which etcd may have
// applied all the same. The log shows only the error for such a write.
func (w Write) mayHaveLanded() bool {
	return w.Accepted() || w.Code == http.StatusGatewayTimeout || w.Code == http.StatusInternalServerError
}

// AuditArgs are the arguments of `master start` that make AuditedWrites work.
func (m *Master) AuditArgs() []string {
	policy := m.Write("audit-policy.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create, update, patch, delete, deletecollection]}]
`)
	return []string{
		"--apiserver-arg", "audit-policy-file=" + policy,
		"--apiserver-arg", "audit-log-path=" + m.Path("audit.log"),
		"--apiserver-arg", "audit-log-maxsize=10000",
	}
}

// AuditedWrites returns the writes so far, in the order in which they completed.
func (m *Master) AuditedWrites() []Write {
	m.t.Helper()
	log, err := os.ReadFile(m.Path("audit.log"))
	Must(m.t, err)
	return ParseAuditLog(m.t, log)
}

// ParseAuditLog returns the writes in an API server's audit log.
func ParseAuditLog(t testing.TB, log []byte) []Write {
	t.Helper()
	var writes []Write
	// The last line may be half written.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event auditv1.Event
		Must(t, json.Unmarshal(line, &event))
		if event.ObjectRef == nil || event.ResponseStatus == nil {
			continue
		}
		write := Write{
			User: event.User.Username, UserAgent: event.UserAgent, Verb: event.Verb,
			Resource: event.ObjectRef.Resource, Namespace: event.ObjectRef.Namespace, Name: event.ObjectRef.Name,
			Code: int(event.ResponseStatus.Code), Received: event.RequestReceivedTimestamp.Time, Completed: event.StageTimestamp.Time,
			Stamps: election.ParseStamps(event.UserAgent),
		}
		if event.ObjectRef.Subresource != "" {
			write.Resource += "/" + event.ObjectRef.Subresource
		}
		writes = append(writes, write)
	}
	return writes
}

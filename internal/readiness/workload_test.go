package readiness

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestCheckReady(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 1}, metadata: {generation: 2}, "
		rolledOut  = "replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: 'True'}]"
		noPods     = "apiVersion: apps/v1, kind: DaemonSet, status: {observedGeneration: 1, desiredNumberScheduled: 0}, "
		optional   = "annotations: {master/optional: 'true'}"
		job        = "apiVersion: batch/v1, kind: Job, "
		service    = "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
		claim      = "apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}, "
		custom     = "apiVersion: example.test/v1, kind: Widget, metadata: {generation: 2}, "
	)
	for object, want := range map[string]string{
		deployment + "status: {observedGeneration: 2, " + rolledOut + "}": "",
		deployment + "status: {observedGeneration: 1, " + rolledOut + "}": "generation",
		deployment + "status: {" + rolledOut + "}":                        "has not seen",

		noPods + "metadata: {generation: 1}":                   "0 of 0",
		noPods + "metadata: {generation: 1, " + optional + "}": "",
		noPods + "metadata: {generation: 2, " + optional + "}": "generation",
		"apiVersion: apps/v1, kind: DaemonSet, metadata: {generation: 1, " + optional + "}, status: {observedGeneration: 1, desiredNumberScheduled: 1}": "Current: 0/1",

		"apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 2, updateStrategy: {type: OnDelete}}": "0 of 2",
		"apiVersion: v1, kind: Pod, status: {phase: Failed}":                                            "failed",

		job + "status: {startTime: '2020-01-01T00:00:00Z', active: 1}":                                "not Complete",
		job + "status: {conditions: [{type: Complete, status: 'True'}]}":                              "",
		service + "status: {conditions: [{type: Available, status: 'False', message: no endpoints}]}": "no endpoints",
		service + "status: {conditions: [{type: Available, status: 'True'}]}":                         "",

		claim + "metadata: {}":                 "not Bound",
		claim + "metadata: {" + optional + "}": "",

		custom + "spec: {}":                        "",
		custom + "status: {observedGeneration: 1}": "generation",
		custom + "status: {conditions: [{type: Ready, status: 'False', message: warming up}]}": "warming up",
	} {
		parsed := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{"+object+"}"), parsed); err != nil {
			t.Fatal(err)
		}
		if err := checkReady(parsed); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", object, err, want)
		}
	}
}

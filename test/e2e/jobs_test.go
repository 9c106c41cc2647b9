package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/master/master/test/harness"
)

func TestJobsFinishOnSimulatedNodes(t *testing.T) {
	t.Parallel()
	m := harness.Run(t, "--simulated-nodes", "1")
	timeout := "--timeout=" + harness.Timeout.String()
	m.CLI("kubectl", "apply", "-f", m.Write("held.yaml", `apiVersion: batch/v1
kind: Job
metadata: {name: held}
spec:
  template:
    metadata: {labels: {app: held}, annotations: {master/simulated-keep-running: "true"}}
    spec: {restartPolicy: OnFailure, containers: [{name: app, image: app}]}`))
	held := harness.AwaitPods(t, m.Client(), "held", 1)[0]
	for name, annotations := range map[string]map[string]string{"bare": nil, "hook": {"helm.sh/hook": "test"}} {
		pod := harness.Pod(name)
		pod.Annotations, pod.Spec.RestartPolicy = annotations, corev1.RestartPolicyNever
		harness.CreatePod(t, m.Client(), pod)
	}
	harness.AwaitPods(t, m.Client(), "bare", 1)

	// This Job starts last, so the other pods have had the time to finish when it has.
	m.CLI("kubectl", "create", "job", "once", "--image=app")
	m.CLI("kubectl", "wait", "job/once", "--for=condition=Complete", timeout)
	m.CLI("kubectl", "wait", "pod/hook", "--for=jsonpath={.status.phase}=Succeeded", timeout)
	harness.Contains(t, m.CLI("kubectl", "get", "pod", "hook"), "0/1", "Completed")
	if phases := m.CLI("kubectl", "get", "pod", "bare", held.Name, "-o=jsonpath={..phase}"); phases != "Running Running" {
		t.Errorf("the bare pod and the annotated one are %s", phases)
	}

	m.CLI("kubectl", "annotate", "pod", held.Name, "master/simulated-keep-running-")
	m.CLI("kubectl", "wait", "job/held", "--for=condition=Complete", timeout)
}

package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/scheduling/draft"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// lossyProxy forwards requests as the administrator. For the first write of each kind in
// lose, it hangs up on the client after the API server has answered.
type lossyProxy struct {
	kubeconfig string
	lost       sync.Map
}

func newLossyProxy(t *testing.T, m *harness.Master, lose ...string) *lossyProxy {
	p, admin := &lossyProxy{}, harness.Config(t, m.AdminKubeconfig())
	target, err := url.Parse(admin.Host)
	harness.Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval = -1
	forward.Transport, err = rest.TransportFor(admin)
	harness.Must(t, err)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		for _, kind := range lose {
			method, suffix, _ := strings.Cut(kind, " ")
			if request.Method != method || !strings.HasSuffix(request.URL.Path, suffix) {
				continue
			}
			if _, before := p.lost.LoadOrStore(kind, true); !before {
				answer := httptest.NewRecorder()
				if forward.ServeHTTP(answer, request); answer.Code >= http.StatusBadRequest {
					t.Errorf("%s had no effect: %s", kind, answer.Body)
				}
				panic(http.ErrAbortHandler)
			}
		}
		forward.ServeHTTP(w, request)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		for _, kind := range lose {
			if _, found := p.lost.Load(kind); !found {
				t.Errorf("there was no %s, so its answer was never lost", kind)
			}
		}
	})
	p.kubeconfig = m.Path("lossy.kubeconfig")
	harness.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "lossy", Contexts: map[string]*clientcmdapi.Context{"lossy": {Cluster: "lossy"}},
		Clusters: map[string]*clientcmdapi.Cluster{"lossy": {Server: server.URL, InsecureSkipTLSVerify: true}},
	}, p.kubeconfig))
	return p
}

// checkLostAnswers needs a cluster that has one free GPU on homeNode, and no scheduler.
func checkLostAnswers(t *testing.T, m *harness.Master) {
	client := m.Client()
	proxy := newLossyProxy(t, m, "PATCH /nodes/"+homeNode, "POST /pods/holder/binding", "PATCH /pods/edited")
	scheduler := harness.New(t)
	scheduler.Start("scheduler", "--kubeconfig", proxy.kubeconfig, "--config", scheduler.Write("master.yaml", "scheduler: {sharedGPU: true}"))
	scheduler.AwaitState("scheduler", supervisor.Running)

	// The scheduler hears neither that it has locked the node, nor that it has bound the pod.
	harness.CreatePod(t, client, gpuPodOnFirstCard("holder"))
	holder := harness.AwaitPods(t, client, "holder", 1)[0]
	harness.Contains(t, holder.Annotations["hami.io/vgpu-devices-allocated"], "GPU-simulated-0-0")
	harness.CreatePod(t, client, gpuPodOnFirstCard("rival"))
	awaitPodEvent(t, client, "rival", "no room on their GPUs")
	m.CLI("kubectl", "delete", "pod", "holder")
	harness.AwaitPods(t, client, "rival", 1)
	scheduler.Stop()

	// An editor's patch appends to a list, so a blind retry would append twice.
	pods := client.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(t.Context(), harness.Pod("edited"), metav1.CreateOptions{})
	harness.Must(t, err)
	want := len(pod.Spec.Tolerations) + 1
	pipeline := draft.Pipeline{Applier: &draft.Applier{
		Client: kubernetes.NewForConfigOrDie(harness.Config(t, proxy.kubeconfig)), AnnotatesBinding: func(*corev1.Pod) bool { return false },
	}}
	pipeline.Editors = append(pipeline.Editors, editFunc(func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "added"})
	}))
	status := pipeline.Run(t.Context(), nil, pod, homeNode)
	pod, err = pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
	if err != nil || len(pod.Spec.Tolerations) != want {
		t.Errorf("after %v, the tolerations are %v (error %v), want %d", status, pod.Spec.Tolerations, err, want)
	}
}

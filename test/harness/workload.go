package harness

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Pod is a minimal pod in the default namespace, labelled app=name.
func Pod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

// CreatePod creates a pod.
func CreatePod(t testing.TB, client kubernetes.Interface, pod *corev1.Pod) {
	t.Helper()
	_, err := client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	Must(t, err)
}

// Deployment is a Deployment of Pod(name).
func Deployment(name string, replicas int32) *appsv1.Deployment {
	pod := Pod(name)
	return &appsv1.Deployment{
		ObjectMeta: pod.ObjectMeta,
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}
}

// Deploy creates a Deployment and waits for its pods to be ready, which takes
// the API server, the controllers, the scheduler and the nodes.
func Deploy(t testing.TB, client kubernetes.Interface, name string, replicas int32) []corev1.Pod {
	t.Helper()
	_, err := client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), Deployment(name, replicas), metav1.CreateOptions{})
	Must(t, err)
	return AwaitPods(t, client, name, int(replicas))
}

// AwaitPods waits until exactly count pods have the label app, and all are ready.
func AwaitPods(t testing.TB, client kubernetes.Interface, app string, count int) (pods []corev1.Pod) {
	t.Helper()
	Eventually(t, "the pods of "+app, func() error {
		list, err := client.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(slices.Clone(list.Items), func(pod corev1.Pod) bool {
			return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
		})
		return Unless(len(pods) == count && len(list.Items) == count, "%d of %d are ready; want %d", len(pods), len(list.Items), count)
	})
	return pods
}

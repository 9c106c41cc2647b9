package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/master/master/internal/kube/objects"
)

// optionalAnnotation, when "true", lets a DaemonSet be ready with no node to run on, and
// a PersistentVolumeClaim with no pod to use it.
const optionalAnnotation = "master/optional"

var errAbsent = errors.New("it does not exist")

func (c *cluster) checkObject(ctx context.Context, ref objects.Ref) error {
	object, err := c.objects.Get(ctx, ref)
	if apierrors.IsNotFound(err) {
		return errAbsent
	} else if err != nil {
		return err
	}
	return checkReady(object)
}

// checkReady is stricter than kstatus. kstatus asks whether a controller has caught up
// with an object, and so accepts some objects that are not usable yet.
func checkReady(object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind().GroupKind().String()
	optional := object.GetAnnotations()[optionalAnnotation] == "true"
	if kind == "PersistentVolumeClaim" && optional {
		return nil
	}
	result, err := status.Compute(object)
	if err != nil {
		return err
	}
	if result.Status != status.CurrentStatus {
		return errors.New(cmp.Or(result.Message, result.Status.String()))
	}

	count := func(path ...string) int64 {
		value, _, _ := unstructured.NestedInt64(object.Object, path...)
		return value
	}
	switch kind {
	case "Deployment.apps", "DaemonSet.apps", "StatefulSet.apps", "ReplicaSet.apps":
		if count("status", "observedGeneration") < object.GetGeneration() {
			return errors.New("its controller has not seen its latest change")
		}
	}
	switch kind {
	case "DaemonSet.apps":
		if count("status", "desiredNumberScheduled") == 0 && !optional {
			return fmt.Errorf("0 of 0 pods: no node suits it; if that may be, annotate it with %s=true", optionalAnnotation)
		}
	case "StatefulSet.apps":
		if ready, want := count("status", "readyReplicas"), count("spec", "replicas"); ready < want {
			return fmt.Errorf("%d of %d pods are ready", ready, want)
		}
	case "ReplicationController":
		if ready, want := count("status", "availableReplicas"), count("spec", "replicas"); ready < want {
			return fmt.Errorf("%d of %d pods are available", ready, want)
		}
	case "Pod":
		if phase, _, _ := unstructured.NestedString(object.Object, "status", "phase"); phase == "Failed" {
			return errors.New("it has failed")
		}
	case "Job.batch":
		return requireCondition(object, "Complete")
	case "APIService.apiregistration.k8s.io":
		return requireCondition(object, "Available")
	}
	return nil
}

func requireCondition(object *unstructured.Unstructured, name string) error {
	withConditions, err := status.GetObjectWithConditions(object.Object)
	if err != nil {
		return err
	}
	for _, condition := range withConditions.Status.Conditions {
		if condition.Type != name {
			continue
		}
		if condition.Status == "True" {
			return nil
		}
		return fmt.Errorf("it is not %s: %s", name, condition.Message)
	}
	return fmt.Errorf("it is not %s", name)
}

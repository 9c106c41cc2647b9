// Package hami reads and writes the resources and annotations through which a
// scheduler talks to HAMi's device plugin for NVIDIA cards.
package hami

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A container's resources.
const (
	// ResourceCards is the number of distinct cards, and on a node its slots.
	ResourceCards corev1.ResourceName = "nvidia.com/gpu"
	// ResourceMemory is MiB on each card.
	ResourceMemory        corev1.ResourceName = "nvidia.com/gpumem"
	ResourceMemoryPercent corev1.ResourceName = "nvidia.com/gpumem-percentage"
	// ResourceCores is percent of each card.
	ResourceCores corev1.ResourceName = "nvidia.com/gpucores"
	// ResourcePriority ranks the containers that share a card. It reaches them as PriorityVariable.
	ResourcePriority corev1.ResourceName = "nvidia.com/priority"
)

// PriorityVariable is the environment variable that holds a container's ResourcePriority.
const PriorityVariable = "CUDA_TASK_PRIORITY"

// A namespace whose label WebhookLabel is WebhookIgnore is exempt from HAMi's webhook.
const (
	WebhookLabel  = "hami.io/webhook"
	WebhookIgnore = "ignore"
)

// Unadvertised are the resources that pods ask for and no node lists.
var Unadvertised = []corev1.ResourceName{ResourceMemory, ResourceMemoryPercent, ResourceCores, ResourcePriority}

// A node's annotations.
const (
	NodeCards = "hami.io/node-nvidia-register"
	NodeLock  = "hami.io/mutex.lock"
	// NodeCordon lists the IDs of the cards that take no new pod.
	NodeCordon = "hami.io/device-cordon"
	// NodeHandshake begins the keys with which device plugins tell HAMi's own scheduler that they are alive.
	NodeHandshake = "hami.io/node-handshake"
)

// The annotations with which a pod chooses cards.
const (
	UseTypes   = "nvidia.com/use-gputype"
	AvoidTypes = "nvidia.com/nouse-gputype"
	UseIDs     = "nvidia.com/use-gpuuuid"
	AvoidIDs   = "nvidia.com/nouse-gpuuuid"
	UseModes   = "nvidia.com/vgpu-mode"
	BindNUMA   = "nvidia.com/numa-bind"
	NodePolicy = "hami.io/node-scheduler-policy"
	CardPolicy = "hami.io/gpu-scheduler-policy"
)

// The annotations that record a pod's allocation.
const (
	// AssignedNode is also a label, by which the node's monitor lists pods.
	AssignedNode = "hami.io/vgpu-node"
	AssignedTime = "hami.io/vgpu-time"
	BindTime     = "hami.io/bind-time"
	BindPhase    = "hami.io/bind-phase"
	Allocated    = "hami.io/vgpu-devices-allocated"
	ToAllocate   = "hami.io/vgpu-devices-to-allocate"
)

// The values of BindPhase. The device plugin sets the last two.
const (
	PhaseAllocating = "allocating"
	PhaseSuccess    = "success"
	PhaseFailed     = "failed"
)

// List splits an annotation's value at its commas.
func List(value string) []string {
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

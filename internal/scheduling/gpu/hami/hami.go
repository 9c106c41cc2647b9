// Package hami reads and writes the resources and annotations through which a
// scheduler talks to HAMi's device plugin for NVIDIA cards.
package hami

import corev1 "k8s.io/api/core/v1"

// A container's resources.
const (
	// ResourceCards is the number of distinct cards, and on a node its slots.
	ResourceCards corev1.ResourceName = "nvidia.com/gpu"
	// ResourceMemory is MiB on each card.
	ResourceMemory        corev1.ResourceName = "nvidia.com/gpumem"
	ResourceMemoryPercent corev1.ResourceName = "nvidia.com/gpumem-percentage"
	// ResourceCores is percent of each card.
	ResourceCores corev1.ResourceName = "nvidia.com/gpucores"
)

// Unadvertised are the resources that pods ask for and no node lists.
var Unadvertised = []corev1.ResourceName{ResourceMemory, ResourceMemoryPercent, ResourceCores}

// A node's annotations.
const (
	NodeCards = "hami.io/node-nvidia-register"
	NodeLock  = "hami.io/mutex.lock"
)

// The annotations with which a pod chooses cards.
const (
	UseTypes   = "nvidia.com/use-gputype"
	AvoidTypes = "nvidia.com/nouse-gputype"
	UseIDs     = "nvidia.com/use-gpuuuid"
	AvoidIDs   = "nvidia.com/nouse-gpuuuid"
	NodePolicy = "hami.io/node-scheduler-policy"
	CardPolicy = "hami.io/gpu-scheduler-policy"
)

// The annotations that record a pod's allocation.
const (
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

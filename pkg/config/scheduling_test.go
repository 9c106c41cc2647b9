package config

import (
	"strings"
	"testing"
)

func TestGPURuntimeClass(t *testing.T) {
	mustLoad(t, "scheduler: {sharedGPU: true, gpuRuntimeClass: nvidia}")
	for content, want := range map[string]string{
		"scheduler: {gpuRuntimeClass: nvidia}":                  "without scheduler.sharedGPU",
		"scheduler: {sharedGPU: true, gpuRuntimeClass: NVIDIA}": "want the name of a RuntimeClass",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q in: %v", content, want, err)
		}
	}
}

// Package version makes upstream report its true version however the binary
// was built.
//
// Upstream expects its version from linker flags, which `go install` cannot
// pass, and its run-time setter accepts only the version from those flags. Without
// a version, /version, `kubectl version`, User-Agents and kubernetes_build_info all
// say v0.0.0. This package sets the variables that the linker flags would set.
//
// Some upstream packages read these variables during initialisation. Go initialises
// packages in order of import path once their imports are ready. This package is
// under github.com and has few imports, so it is initialised before those packages.
package version

import (
	"cmp"
	"runtime/debug"
	"strconv"
	_ "unsafe" // for go:linkname

	utilversion "k8s.io/apimachinery/pkg/util/version"
	baseversion "k8s.io/component-base/version"
)

//go:linkname gitVersion k8s.io/component-base/version.gitVersion
var gitVersion string

//go:linkname gitMajor k8s.io/component-base/version.gitMajor
var gitMajor string

//go:linkname gitMinor k8s.io/component-base/version.gitMinor
var gitMinor string

//go:linkname gitCommit k8s.io/component-base/version.gitCommit
var gitCommit string

func init() {
	parsed, err := utilversion.ParseSemantic(Kubernetes())
	if err != nil {
		return // The program does not contain k8s.io/kubernetes.
	}
	gitVersion, gitCommit = Kubernetes(), ""
	gitMajor, gitMinor = strconv.Itoa(int(parsed.Major())), strconv.Itoa(int(parsed.Minor()))
	if err := baseversion.SetDynamicVersion(gitVersion); err != nil {
		panic(err)
	}
}

// Kubernetes is the version of Kubernetes in this binary.
func Kubernetes() string { return ofModule("k8s.io/kubernetes") }

// Etcd is the version of etcd in this binary.
func Etcd() string { return ofModule("go.etcd.io/etcd/server/v3") }

// release is set by `make dist`.
var release string

// Master is master's own version, or "(devel)" for a build that has none.
func Master() string { return cmp.Or(release, ofModule("github.com/master/master")) }

func ofModule(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == path && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

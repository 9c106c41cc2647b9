package hosts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/master/master/test/harness"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "master-test-"
)

var cgroupCount atomic.Int64

func hasCgroupV2() bool {
	_, err := os.Stat(cgroupRoot + "/cgroup.controllers")
	return err == nil
}

// cgroupParents returns, for each hierarchy, the cgroup below which hosts go.
func cgroupParents(t testing.TB) (parents []string) {
	// In version 2, a cgroup that has processes cannot give controllers to its children.
	if hasCgroupV2() {
		return []string{cgroupRoot}
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	harness.Must(t, err)
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		parent := filepath.Join(cgroupRoot, hierarchy, fields[2])
		if _, err := os.Stat(parent); err == nil {
			parents = append(parents, parent)
		}
	}
	return parents
}

// newCgroups makes a cgroup in each hierarchy, so that the systemd and the
// kubelet of one host never see another's.
func newCgroups(t testing.TB) (cgroups []string) {
	name := fmt.Sprintf("%s%d-%d", cgroupPrefix, os.Getpid(), cgroupCount.Add(1))
	for _, parent := range cgroupParents(t) {
		removeAbandonedCgroups(parent)
		cgroup := filepath.Join(parent, name)
		harness.Must(t, os.Mkdir(cgroup, 0o755))
		t.Cleanup(func() {
			harness.Eventually(t, "the processes of "+cgroup+" to end", func() error { return removeCgroup(cgroup) })
		})
		// A new cpuset has no CPUs, and so takes no processes.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
				harness.Must(t, os.WriteFile(filepath.Join(cgroup, file), value, 0))
			}
		}
		// A whole host would otherwise get no more CPU than one busy thread outside it.
		for file, weight := range map[string]string{"cpu.shares": "4096", "cpu.weight": "400"} {
			if _, err := os.Stat(filepath.Join(cgroup, file)); err == nil {
				harness.Must(t, os.WriteFile(filepath.Join(cgroup, file), []byte(weight), 0))
			}
		}
		cgroups = append(cgroups, cgroup)
	}
	return cgroups
}

// removeAbandonedCgroups cleans up after tests that were killed. Cgroups are
// the only part of a host that outlives its processes.
func removeAbandonedCgroups(parent string) {
	cgroups, _ := filepath.Glob(filepath.Join(parent, cgroupPrefix+"*"))
	for _, cgroup := range cgroups {
		owner, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(cgroup), cgroupPrefix), "-")
		if _, err := os.Stat("/proc/" + owner); errors.Is(err, fs.ErrNotExist) {
			_ = removeCgroup(cgroup) // another test may be removing it too
		}
	}
}

func removeCgroup(cgroup string) error {
	var tree []string
	err := filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			tree = append(tree, path)
		}
		return err
	})
	for _, path := range slices.Backward(tree) {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

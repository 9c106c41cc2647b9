package diagnose

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/storage/datadir"
)

const (
	// spareSpace and spareInodes are the margins below which a disk counts as nearly full.
	spareSpace  datadir.Bytes = 1 << 30
	spareInodes               = 1000

	// The probe writes as etcd does to its log: a small append, and then a sync.
	probeBytes  = 2300
	probeWrites = 100
	probeTime   = 2 * time.Second
	// slowSync is etcd's guidance for its slowest syncs. A short probe applies it to the median,
	// which one busy moment does not move.
	slowSync = 10 * time.Millisecond
	// stalledSync is etcd's default election timeout.
	stalledSync = time.Second
)

const (
	deadDiskRemedy = "Check that the file system is mounted, writable and not full, and look for I/O errors in the kernel's log."
	ownerRemedy    = "Run this command as the directory's owner, for example with sudo."
)

func (d *Diagnosis) checkDirectory(context.Context) []Finding {
	if _, err := os.Stat(string(d.Dir)); errors.Is(err, fs.ErrNotExist) {
		return skipped(fmt.Errorf("%s does not exist yet", d.Dir))
	}
	const restore = "Stop master, and put the files back. Or restore a snapshot from `master snapshot list` with `master snapshot restore FILE`."
	switch err := errors.Join(d.badMetadata, d.Dir.CheckRecorded()); {
	case errors.Is(err, fs.ErrPermission):
		return problem(ownerRemedy, "%v", err)
	case err != nil:
		return problem(restore, "%v", err)
	case d.metadata.HasDatastore && !d.metadata.ExternalEtcd && d.metadata.EtcdUnit == "" && !d.metadata.Membership.Removed && !d.Dir.HasEtcdData():
		return problem("If it is a mount point, mount it. "+restore, "the cluster's data is missing from %s", d.Dir.Etcd())
	default:
		return healthy("%s", d.Dir)
	}
}

// nearestExisting returns path, or the directory in which it would be created.
func nearestExisting(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	return path
}

// checkSpace checks each file system that master writes to. etcd and the snapshots may have their own.
func (d *Diagnosis) checkSpace(context.Context) (found []Finding) {
	var reserve, database datadir.Bytes
	if minFree, err := resource.ParseQuantity(d.Effective.Etcd.MinFreeSpace); err == nil && d.Dir.HasEtcdData() {
		reserve = datadir.Bytes(minFree.Value())
	}
	if info, err := os.Stat(filepath.Join(d.Dir.Etcd(), "member", "snap", "db")); err == nil {
		database = datadir.Bytes(info.Size())
	}
	// Some file systems report no ID, so the type and the size count too.
	seen := map[string]bool{}
	for _, path := range []string{d.Dir.Etcd(), string(d.Dir), d.Dir.Snapshots(), string(d.Effective.Snapshots.Directory)} {
		if path == "" {
			continue
		}
		stat, err := userfile.WithinTimeout(path, func() (stat syscall.Statfs_t, err error) {
			err = syscall.Statfs(nearestExisting(path), &stat)
			return stat, err
		})
		if err != nil {
			found = append(found, problem(deadDiskRemedy, "%s: %v", path, err)...)
		} else if disk := fmt.Sprint(stat.Fsid, stat.Type, stat.Blocks); !seen[disk] {
			seen[disk], found = true, append(found, judgeSpace(nearestExisting(path), stat, reserve, database)...)
		}
		reserve = 0 // it applies to etcd's disk alone
	}
	return found
}

// judgeSpace wants room for a copy of the database, which a defragmentation and a snapshot both write.
func judgeSpace(path string, stat syscall.Statfs_t, reserve, database datadir.Bytes) []Finding {
	const remedy = "Free some space, for example by moving old snapshots away, or enlarge the disk."
	switch free := datadir.Bytes(stat.Bavail) * datadir.Bytes(stat.Bsize); {
	case free < reserve:
		return problem(remedy+" Writes resume by themselves.", "%s has %s free, and etcd refuses writes below etcd.minFreeSpace, %s", path, free, reserve)
	case free == 0:
		return problem(remedy, "%s is full", path)
	case stat.Files > 0 && stat.Ffree < spareInodes:
		return problem("Delete files that you do not need; `du --inodes -x` finds them.", "%s has room for only %d more files", path, stat.Ffree)
	case free < reserve+database+spareSpace:
		return warning(remedy, "%s has only %s free, and the database has %s", path, free, database)
	default:
		return healthy("%s has %s free", path, free)
	}
}

func (d *Diagnosis) checkLatency(context.Context) []Finding {
	if !d.Dir.HasEtcdData() && d.metadata.Format > 0 && (d.metadata.ExternalEtcd || d.metadata.EtcdMember == "") {
		return skipped(errors.New("this process runs no etcd"))
	}
	dir := nearestExisting(d.Dir.Etcd())
	times, err := userfile.WithinTimeout(dir, func() ([]time.Duration, error) { return timeSyncs(dir, (*os.File).Sync) })
	switch {
	case errors.Is(err, fs.ErrPermission):
		return skipped(fmt.Errorf("this user may not write in %s", dir))
	case err != nil:
		return problem(deadDiskRemedy, "cannot write in %s: %v", dir, err)
	default:
		return judgeSyncs(dir, times)
	}
}

// timeSyncs returns how long each of some synced writes in dir took, shortest first.
func timeSyncs(dir string, sync func(*os.File) error) (times []time.Duration, err error) {
	file, err := os.CreateTemp(dir, ".diagnose-*")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Without a name, the file cannot be left behind.
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	for end := time.Now().Add(probeTime); len(times) == 0 || len(times) < probeWrites && time.Now().Before(end); {
		began := time.Now()
		_, err := file.Write(make([]byte, probeBytes))
		if err := errors.Join(err, sync(file)); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times, nil
}

func judgeSyncs(dir string, times []time.Duration) []Finding {
	median, slowest := times[len(times)/2], times[len(times)-1]
	measured := fmt.Sprintf("a synced write in %s takes %s, and the slowest of %d took %s", dir, median.Round(time.Microsecond), len(times), slowest.Round(time.Microsecond))
	if median > slowSync || slowest > stalledSync {
		return warning("Put etcd/ on an SSD that no busy program shares. On a slow disk, writes lag and components lose their Leases.", "%s; etcd wants less than %s", measured, slowSync)
	}
	return healthy("%s", measured)
}

package datadir

import (
	"fmt"
	"syscall"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Bytes is a size on disk.
type Bytes int64

func (b Bytes) String() string {
	switch {
	case b >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(b)/(1<<30))
	case b >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(b)/(1<<20))
	default:
		return fmt.Sprintf("%.1f KiB", float64(b)/(1<<10))
	}
}

// FreeSpace is what an ordinary user may still write to the file system of path.
func FreeSpace(path string) (Bytes, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(path, &stat); err != nil {
		return 0, fmt.Errorf("free space of %s: %w", path, err)
	}
	return Bytes(stat.Bavail) * Bytes(stat.Bsize), nil
}

// OnDifferentDisks reports whether two paths both exist, and lead to different file systems.
func OnDifferentDisks(a, b string) bool {
	var first, second syscall.Stat_t
	return syscall.Stat(a, &first) == nil && syscall.Stat(b, &second) == nil && first.Dev != second.Dev
}

// MustParseBytes parses a quantity, such as 128Mi, that has been validated.
func MustParseBytes(text string) Bytes {
	quantity := resource.MustParse(text)
	return Bytes(quantity.Value())
}

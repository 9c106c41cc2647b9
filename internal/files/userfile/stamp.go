package userfile

import (
	"fmt"
	"io/fs"
	"syscall"
)

// Stamp returns text that changes when a file is replaced or written, or changes its
// permissions. A directory's stamp does not depend on what the directory holds.
func Stamp(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	if info.IsDir() {
		return fmt.Sprint(stat.Ino, stat.Uid, stat.Gid, info.Mode())
	}
	return fmt.Sprint(stat.Ino, stat.Uid, stat.Gid, info.Mode(), info.Size(), info.ModTime().UnixNano(), stat.Ctim)
}

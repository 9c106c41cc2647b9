package userfile

import (
	"errors"
	"io/fs"
	"os"
)

// MayExist is false only if nothing is at path. It is true of a file that this user may not
// see, and of a link that leads nowhere.
func MayExist(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

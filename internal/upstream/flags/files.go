package flags

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/master/master/pkg/config"
)

// inputFlag matches upstream's names for a flag whose value is a file to read.
var inputFlag = regexp.MustCompile(`(^config|file|-certificate|-certificate-authority|-key|(authentication|authorization|provider|migration)-config)$`)

// Files lists the files that args tell upstream to read.
func Files(args config.Args) []string {
	var files []string
	for _, arg := range args {
		if namesFile(arg) {
			files = append(files, arg.Value)
		}
	}
	return files
}

// CheckFiles reports those of them that cannot be read. Upstream opens many
// only once it is running.
func CheckFiles(args config.Args) error {
	var errs []error
	for _, arg := range args {
		if !namesFile(arg) {
			continue
		}
		if file, err := os.Open(arg.Value); err != nil {
			errs = append(errs, fmt.Errorf("%s: --%s: %w", arg.Origin, arg.Name, err))
		} else {
			file.Close()
		}
	}
	return errors.Join(errs...)
}

func namesFile(arg config.Arg) bool {
	// That one is CERT,KEY:NAMES.
	return arg.Value != "" && inputFlag.MatchString(arg.Name) && arg.Name != "tls-sni-cert-key"
}

// MoveFiles returns args with each such file replaced by what move makes of it.
func MoveFiles(args config.Args, move func(path string) (string, error)) (config.Args, error) {
	moved := slices.Clone(args)
	for i, arg := range moved {
		if !namesFile(arg) {
			continue
		}
		var err error
		if moved[i].Value, err = move(arg.Value); err != nil {
			return nil, fmt.Errorf("%s: --%s: %w", arg.Origin, arg.Name, err)
		}
	}
	return moved, nil
}

package flags

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/pkg/config"
)

// inputFlag matches upstream's names for a flag whose value is a file to read.
var inputFlag = regexp.MustCompile(`(^config|file|-filepath-[a-z]+|-certificate|-certificate-authority|-key|(authentication|authorization|provider|migration)-config)$`)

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

// CheckFiles reports the files in args that cannot be read. Upstream opens many
// of these files only after it has started.
func CheckFiles(args config.Args) error {
	var errs []error
	for _, arg := range args {
		if !namesFile(arg) {
			continue
		}
		if err := userfile.CheckUpstreamInput(arg.Value); err != nil {
			errs = append(errs, fmt.Errorf("%s: --%s: %w", arg.Origin, arg.Name, err))
		}
	}
	return errors.Join(errs...)
}

func namesFile(arg config.Arg) bool {
	// The value of --tls-sni-cert-key is CERT,KEY:NAMES, which is not a path.
	return arg.Value != "" && inputFlag.MatchString(arg.Name) && arg.Name != "tls-sni-cert-key"
}

// MoveFiles returns a copy of args in which the path of each input file is
// replaced by the path that move returns.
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

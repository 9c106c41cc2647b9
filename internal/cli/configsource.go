package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/pkg/config"
)

// service names the two paths that a systemd unit gives `master start`.
type service struct {
	file string
	dir  datadir.Dir
}

// packaged is the service of deploy/master.service.
var packaged = service{file: "/etc/master/master.yaml", dir: "/var/lib/master"}

// isMeant reports whether the service is installed, and dir stands for its directory. A user
// who has no cluster and names none means the service's.
func (s service) isMeant(dir datadir.Dir, named bool) bool {
	return userfile.MayExist(s.file) && (samePath(string(dir), string(s.dir)) || !named && !userfile.MayExist(string(dir)))
}

// configSource is where a data directory's master gets its configuration.
type configSource struct {
	// flags and components are the arguments of `master start`, parsed.
	flags      *configFlags
	components []string
	// reason completes "Reading FILE, ..." or "Reading no configuration file, ...".
	reason string
}

// parseStart returns the source that a command line of `master start` describes.
func parseStart(args []string, workingDir, reason string) (configSource, error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	flags := addConfigFlags(set)
	set.String("data-dir", "", "")
	if err := set.Parse(args); err != nil {
		return configSource{}, fmt.Errorf("the arguments of the last start: %w; name a file with --config", err)
	}
	if flags.workingDir = workingDir; flags.file != "" {
		flags.file = flags.inWorkingDir(flags.file)
	}
	words := set.Args()
	return configSource{flags: flags, components: words[min(1, len(words)):], reason: reason}, nil
}

// findSource returns the source of a directory's master: its last start, or else the unit
// that would start it. named is set if the user chose the directory.
func findSource(dir datadir.Dir, named bool, installed service) (configSource, error) {
	last, unreadable := dir.LastStart()
	var recorded configSource
	if last != nil {
		var err error
		if recorded, err = parseStart(last.Args, last.WorkingDir, fmt.Sprintf("as the last start in %s did", dir)); err != nil {
			return configSource{}, err
		}
		if recorded.flags.file != "" || dir.Holder() != 0 {
			return recorded, nil
		}
	}
	switch file := serviceFile(dir, named, installed); {
	case file != "":
		// A start by hand that named no file, and has ended, says nothing about the service.
		return parseStart([]string{"start", "--config", file}, "/", "which the installed service uses")
	case last != nil:
		return recorded, nil
	case unreadable != nil:
		return configSource{}, fmt.Errorf("cannot tell which configuration file the master in %s uses: %w; run as its owner, or name a file with --config", dir, unreadable)
	default:
		return parseStart([]string{"start"}, "", fmt.Sprintf("because no start is recorded in %s; `master config validate --config FILE` checks one", dir))
	}
}

// serviceFile returns the configuration file of the package's unit or the split unit that
// dir belongs to, if any.
func serviceFile(dir datadir.Dir, named bool, installed service) string {
	parent := filepath.Dir(string(dir))
	switch unitFile := filepath.Join(parent, "master.yaml"); {
	case installed.isMeant(dir, named):
		return installed.file
	case filepath.Base(string(dir)) == units.DataDir && exists(filepath.Join(parent, units.FileName)) && exists(unitFile):
		return unitFile
	default:
		return ""
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func samePath(a, b string) bool {
	first, _ := os.Stat(a) // a missing directory is the same as no other
	second, _ := os.Stat(b)
	return a == b || os.SameFile(first, second)
}

// source returns the source of this data directory's master.
func (a *app) source() (configSource, error) {
	return findSource(a.dir, a.isDirNamed(), packaged)
}

func (a *app) isDirNamed() bool { return a.dataDirFlag != "" || os.Getenv("MASTER_DATA_DIR") != "" }

// load reads the configuration as its master would. It returns mistakes as configFlags.load does.
func (s configSource) load() (*config.Config, error) {
	file := s.flags.file
	if file == "/dev/stdin" || strings.HasPrefix(file, "/dev/fd/") || strings.HasPrefix(file, "/proc/self/") {
		return nil, fmt.Errorf("the last start read its configuration from %s, which no other process can read; name a file with --config", file)
	}
	if err := userfile.CheckInputs(file); err != nil {
		return nil, err
	}
	return s.flags.load(s.components)
}

// enter changes to the master's working directory, where upstream looks for a relative path in args.
func (s configSource) enter() {
	if s.flags.workingDir != "" {
		_ = os.Chdir(s.flags.workingDir) // a path that then cannot be found is reported
	}
}

// String says what is read. It has no flag's value, which may be a secret.
func (s configSource) String() string {
	text := "no configuration file"
	if s.flags.file != "" {
		text = printable(s.flags.file)
	}
	var others []string
	for _, name := range s.components {
		if !isNumber(name) {
			others = append(others, printable(name))
		}
	}
	s.flags.set.Visit(func(flag *pflag.Flag) {
		if flag.Name != "config" && flag.Name != "data-dir" {
			others = append(others, "--"+flag.Name)
		}
	})
	if len(others) > 0 {
		return fmt.Sprintf("%s, %s, with its arguments %s", text, s.reason, strings.Join(others, " "))
	}
	return text + ", " + s.reason
}

package configfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/master/master/pkg/config"
)

// Whatever a user typed as a value comes back from a generated file as it was.
func FuzzValuesSurviveAFile(f *testing.F) {
	for _, value := range []string{
		"", "0755", "1.30", "1e6", "no", "null", "~", " padded ", "a,b=c", "# not a comment", "key: value", "*alias", "&anchor", "[", "{a}",
		"'", `"`, `\`, "%", "$HOME", "line\nbindAddress: 0.0.0.0", "\n", "\r\n", "\ttab", "é\u2028", "---", "\n lead\n\n",
	} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) {
			t.Skip("a YAML file holds text")
		}
		cfg := config.Default()
		cfg.Scheduler.Args, cfg.Snapshots.Command, cfg.Snapshots.Interval = config.Args{{Name: "flag", Value: value}}, []string{"copy", value}, 0
		text, err := Marshal(cfg, "A comment.", "podCIDRs")
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(t.TempDir(), "master.yaml")
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := config.Load(path)
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		if got.Scheduler.Args[0].Value != value || got.Snapshots.Command[1] != value || got.Snapshots.Interval != 0 || got.BindAddress != cfg.BindAddress {
			t.Errorf("%q did not survive:\n%s", value, text)
		}
		if !strings.Contains(got.Origin("podCIDRs"), path) || got.Origin("serviceCIDRs") != config.OriginDefault {
			t.Errorf("it should have podCIDRs and no other default:\n%s", text)
		}
	})
}

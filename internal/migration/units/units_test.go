package units

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/master/master/internal/files/atomicfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEarlierUnitsAreRecordedFromTheirCertificates(t *testing.T) {
	store := Store(t.TempDir())
	for _, name := range []string{
		"kube-controller-manager-aaaaa", "kube-controller-manager-aaaaa.status", "master-controllers-batch-bbbbb", "master-controllers-batch-bbbbb.status",
		"master-scheduler-renewed", "20260101-0123456789ab",
	} {
		must(t, atomicfile.Write(filepath.Join(store.dir(), name+".crt"), []byte(name)))
	}
	must(t, store.RecordEarlier("https://first"))
	must(t, store.RecordEarlier("https://second"))
	list, err := store.List()
	must(t, err)
	if want := (List{
		{Name: "kube-controller-manager-aaaaa", Service: "kube-controller-manager", Component: "controllers", Stock: true, APIServerURL: "https://first"},
		{Name: "master-controllers-batch-bbbbb", Service: "master-controllers-batch", Component: "controllers-batch", APIServerURL: "https://first"},
	}); !reflect.DeepEqual(list, want) {
		t.Fatalf("the records are %+v", list)
	}
	must(t, store.Remove(list[0]))
	if names, _ := store.fileNames(); len(names) != 5 || slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "kube-") }) {
		t.Errorf("the store is left with %v", names)
	}
}

func TestADirectoryBelongsOnlyToTheUnitThatIsInIt(t *testing.T) {
	store, dir := Store(t.TempDir()), t.TempDir()
	old, current := Unit{Name: "old", Dir: dir}, Unit{Name: "current", Dir: dir}
	must(t, store.Add(old, current))
	if _, _, err := store.Find(dir); err == nil || !strings.Contains(err.Error(), "several units") {
		t.Errorf("an empty directory gives %v", err)
	}
	must(t, atomicfile.Write(filepath.Join(dir, FileName), current.Encode()))
	for asked, want := range map[string][2]string{dir: {"current", dir}, "current": {"current", dir}, "old": {"old", ""}} {
		if unit, local, err := store.Find(asked); err != nil || [2]string{unit.Name, local} != want {
			t.Errorf("%s is %s in %q (%v)", asked, unit.Name, local, err)
		}
	}
}

func TestWipeStaysWithinTheUnit(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "precious")
	for _, file := range []string{outside, dir + "/key.pem", dir + "/mine.pem", dir + "/data/pki/ca.key"} {
		must(t, atomicfile.Write(file, []byte("content")))
	}
	must(t, os.Symlink(filepath.Dir(outside), dir+"/data/link"))
	left, err := Unit{Files: []string{"key.pem", "gone.pem"}}.Wipe(dir)
	if _, lost := os.Stat(outside); err != nil || lost != nil || !slices.Equal(left, []string{"mine.pem"}) {
		t.Errorf("it left %v (%v, %v)", left, err, lost)
	}
}

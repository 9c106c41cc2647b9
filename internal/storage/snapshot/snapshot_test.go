package snapshot

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/master/master/internal/files/agefile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type testEntry struct {
	tar.Header
	content string
}

func file(name, content string) testEntry {
	return testEntry{tar.Header{Name: name, Size: int64(len(content))}, content}
}

// archiveOf has correct checksums, whatever else is wrong with it.
func archiveOf(t *testing.T, manifest Manifest, entries ...testEntry) []byte {
	description, err := json.Marshal(manifest)
	must(t, err)
	entries = append([]testEntry{file(manifestName, string(description))}, entries...)
	var sums string
	for _, entry := range entries {
		digest := sha256.Sum256([]byte(entry.content))
		sums += sumLine(digest[:], entry.Name)
	}
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressor)
	for _, entry := range append(entries, file(sumsName, sums)) {
		must(t, archive.WriteHeader(&entry.Header))
		_, err := archive.Write([]byte(entry.content))
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), compressor.Close()))
	return out.Bytes()
}

var (
	plainManifest = Manifest{Format: format, Member: "a", KubernetesVersion: "v1.37.0"}
	fakeDatabase  = file(databaseName, strings.Repeat("not a database", 1000))
)

func TestUnsoundArchivesChangeNothing(t *testing.T) {
	root := t.TempDir()
	with := func(entries ...testEntry) []byte {
		return archiveOf(t, plainManifest, append(entries, fakeDatabase)...)
	}
	link := func(kind byte) testEntry {
		return testEntry{Header: tar.Header{Name: "files/link", Typeflag: kind, Linkname: root}}
	}
	described := func(change func(*Manifest)) []byte {
		manifest := plainManifest
		change(&manifest)
		return archiveOf(t, manifest, fakeDatabase)
	}
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"empty":          {nil, "not a snapshot"},
		"climbing":       {with(file("files/../../../../escaped", "x")), "no snapshot has"},
		"absolute":       {with(file(root+"/escaped", "x")), "no snapshot has"},
		"symbolic link":  {with(link(tar.TypeSymlink), file("files/link/escaped", "x")), "no snapshot has"},
		"hard link":      {with(link(tar.TypeLink)), "no snapshot has"},
		"unknown":        {with(file("master.json", "{}")), "no snapshot has"},
		"repeated":       {with(fakeDatabase), "no snapshot has"},
		"too large":      {with(file("pki/big", strings.Repeat("0", maxSmallFile+1))), "larger than any"},
		"no datastore":   {archiveOf(t, plainManifest), "no datastore"},
		"bad datastore":  {with(), "datastore fails its check"},
		"no keys":        {described(func(m *Manifest) { m.Cluster = "c" }), "keys in"},
		"newer":          {described(func(m *Manifest) { m.Format++ }), "newer master"},
		"member's name":  {described(func(m *Manifest) { m.Member = "../a" }), "not a snapshot"},
		"a file's place": {described(func(m *Manifest) { m.Files = map[string]string{"/a": "files/../../../../escaped"} }), "not a snapshot"},
	} {
		path, dir := filepath.Join(root, "archive"), datadir.Dir(filepath.Join(root, "data"))
		must(t, os.WriteFile(path, c.archive, 0o600))
		lock, err := dir.Lock()
		must(t, err)
		must(t, dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.EtcdMember = "untouched" }))
		before := tree(t, root)
		if _, err := Restore(t.Context(), lock, dir, path, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v, want %q", name, err, c.want)
		}
		if metadata, _ := dir.ReadMetadata(); metadata.EtcdMember != "untouched" || !slices.Equal(before, tree(t, root)) {
			t.Errorf("%s: there are now %v", name, tree(t, root))
		}
		lock.Release()
	}
}

func tree(t *testing.T, root string) (paths []string) {
	must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func TestEveryCutAndFlipIsNoticed(t *testing.T) {
	const gzipHeader = 10 // holds a time and the like, which no checksum covers
	plain := archiveOf(t, plainManifest, fakeDatabase)
	checkEveryCutAndFlip(t, plain, gzipHeader, nil)

	identity, err := age.GenerateX25519Identity()
	must(t, err)
	var encrypted bytes.Buffer
	_, err = encrypting(&encrypted, agefile.Recipients{identity.Recipient()}, plainManifest, func(out io.Writer) error {
		_, err := out.Write(plain)
		return err
	})
	must(t, err)
	checkEveryCutAndFlip(t, encrypted.Bytes(), 0, agefile.Identities{identity})
}

func checkEveryCutAndFlip(t *testing.T, whole []byte, from int, identities agefile.Identities) {
	path := filepath.Join(t.TempDir(), "archive")
	verify := func(content []byte) error {
		must(t, os.WriteFile(path, content, 0o600))
		_, err := Verify(t.Context(), path, identities)
		return err
	}
	must(t, verify(whole))
	for i := from; i < len(whole); i++ {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0xff
		if verify(whole[:i]) == nil || verify(flipped) == nil {
			t.Errorf("damage at byte %d of %d passes", i, len(whole))
		}
	}
}

func TestKeysThatChangeDuringASaveAreNoticed(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	store := pki.Store(dir.PKI())
	must(t, store.CreateRoots())
	for _, file := range []string{store.EncryptionConfig(), store.ServiceAccountKey()} {
		gathered, err := gather(dir, datadir.Metadata{HasClusterKeys: true}, &Manifest{})
		must(t, err)
		must(t, checkSameKeys(dir, gathered))
		must(t, os.WriteFile(file, append(gathered[pkiPrefix+filepath.Base(file)], '\n'), 0o600))
		if err := checkSameKeys(dir, gathered); !errors.Is(err, errKeysChanged) {
			t.Errorf("after a change of %s: %v", file, err)
		}
	}
}

func TestRetention(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	must(t, dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.ID = "own" }))
	store := NewStore(dir, t.TempDir())
	// From oldest to newest by the clock, which was set back before the latest.
	for age, manifest := range []Manifest{
		{Reason: Scheduled, Endpoint: "latest"}, {Reason: FirstReady}, {Reason: BeforeJoin}, {Reason: BeforeUpgrade}, {Reason: Manual},
		{Reason: Scheduled, Endpoint: "another directory's", Origin: "other"}, {Reason: Scheduled, Endpoint: "another cluster's", Cluster: "c"},
		{Reason: Scheduled, Endpoint: "removed"}, {Reason: Scheduled, Endpoint: "recent"},
	} {
		manifest.Format, manifest.Created = format, time.Unix(int64(age), 0)
		manifest.Member, manifest.Origin = "a", cmp.Or(manifest.Origin, "own")
		must(t, os.WriteFile(filepath.Join(store.Path, string(manifest.Reason)+manifest.Endpoint), archiveOf(t, manifest), 0o600))
	}
	must(t, os.WriteFile(filepath.Join(store.Path, "unreadable"+extension), nil, 0o600))
	want := slices.DeleteFunc(tree(t, store.Path), func(path string) bool { return strings.HasSuffix(path, "removed") })
	must(t, store.Prune(t.Context(), 2, filepath.Join(store.Path, "scheduledlatest")))
	if got := tree(t, store.Path); !slices.Equal(got, want) {
		t.Errorf("retention has left %v", got)
	}
}

package kustomization

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/master/master/internal/files/userfile"
)

// survey follows the references of some kustomizations, and keeps the files that they name.
type survey struct {
	inputs
	copies
	limits Limits
	// read is the total of the files in copies.
	read   cost
	stream userfile.StreamReader

	folders      map[visit]*folder
	mistakes     []error
	hasEmptyFile bool
	// basesUnknown is set if a mistake hides which folders some kustomization includes.
	basesUnknown bool
}

// visit identifies a folder by its real path. For a folder of plugin configurations it
// also has the kustomization that uses them, to which their paths are relative.
type visit struct {
	dir       string
	pluginsOf *folder
}

// folder is a kustomization.
type folder struct {
	visit
	file        string
	isComponent bool
	// included is set if another kustomization refers to this one.
	included bool
	// open is set while its references are being followed.
	open bool
	// broken is set if it, or anything that it includes, has a mistake.
	broken bool
	cost   cost
}

// takeSurvey also returns the kustomization of each folder, without repeats.
func takeSurvey(folders []string, limits Limits) (s *survey, tops []*folder) {
	s = &survey{inputs: inputs{folders, map[string]string{}}, copies: newCopies(), limits: limits, folders: map[visit]*folder{}}
	for _, path := range folders {
		dir, _, err := s.resolve(path)
		if err != nil {
			s.mistakes, s.basesUnknown = append(s.mistakes, err), true
		} else if top := s.enter(visit{dir: dir}); !slices.Contains(tops, top) {
			tops = append(tops, top)
		}
	}
	for _, f := range s.folders {
		if plain := s.folders[visit{dir: f.dir}]; f.pluginsOf != nil && plain != nil {
			plain.included = true
		}
	}
	lastInputs.Store(new(s.inputs))
	return s, tops
}

// resolve returns a path without links, and notes that the result depends on the path.
func (s *survey) resolve(path string) (resolved string, isDir bool, err error) {
	info, err := userfile.WithinTimeout(path, func() (fs.FileInfo, error) { return os.Stat(path) })
	if _, known := s.stamps[path]; !known {
		s.stamps[path] = stampOf(info, err)
	}
	if err != nil {
		return "", false, err
	}
	if resolved, err = filepath.Abs(path); err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return "", false, err
	}
	s.places[path], s.places[resolved] = place{resolved, info.IsDir()}, place{resolved, info.IsDir()}
	return resolved, info.IsDir(), nil
}

func (s *survey) fail(f *folder, mistakes ...error) {
	s.mistakes, f.broken = append(s.mistakes, mistakes...), f.broken || len(mistakes) > 0
}

// enter reads a folder's kustomization and all that it refers to, once.
func (s *survey) enter(v visit) *folder {
	if f := s.folders[v]; f != nil {
		return f
	}
	f := &folder{visit: v, open: true}
	s.folders[v] = f
	defer func() { f.open = false }()
	k := s.readKustomization(f)
	if k == nil {
		s.basesUnknown = true
		return f
	}
	f.isComponent = k.Kind == types.ComponentKind
	found, err := referencesOf(k)
	// A patch could put a URL into a plugin's configuration after it has been checked.
	if v.pluginsOf != nil && !reflect.DeepEqual(k, &types.Kustomization{TypeMeta: k.TypeMeta, MetaData: k.MetaData, Resources: k.Resources}) {
		found, err = nil, errors.New("a folder of generators or transformers may only list resources; remove the other fields")
	}
	if err != nil {
		s.fail(f, fmt.Errorf("%s: %w", f.file, err))
	}
	for _, r := range found {
		if v.pluginsOf != nil {
			r.role = plugins
		}
		s.follow(f, f.file, r)
	}
	if err := s.limits.check(f.cost); err != nil && !f.broken {
		s.fail(f, fmt.Errorf("%s: with all that it includes, this kustomization %w", f.file, err))
	}
	return f
}

// readKustomization returns nil after a mistake.
func (s *survey) readKustomization(f *folder) *types.Kustomization {
	var names []string
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, _, err := s.resolve(filepath.Join(f.dir, name)); !errors.Is(err, fs.ErrNotExist) {
			names = append(names, name)
		}
	}
	if len(names) != 1 {
		s.fail(f, fmt.Errorf("%s has %d kustomization files; it needs exactly one, such as kustomization.yaml", f.dir, len(names)))
		return nil
	}
	f.file = filepath.Join(f.dir, names[0])
	resolved, _, err := s.resolve(f.file)
	if err != nil {
		s.fail(f, err)
		return nil
	}
	documents := s.readFile(f, f.file, resolved, settings)
	var k types.Kustomization
	switch {
	case f.broken:
		return nil
	case len(documents) != 1:
		err = fmt.Errorf("want one document that lists resources, and found %d", len(documents))
	default:
		// kustomize gets the very document that is checked here.
		s.content[resolved] = documents[0].JSON
		err = k.Unmarshal(documents[0].JSON)
	}
	if err == nil {
		k.FixKustomization()
		err = k.CheckEmpty()
	}
	if problems := k.EnforceFields(); len(problems) > 0 {
		err = errors.New(strings.Join(problems, "; "))
	}
	if err != nil {
		s.fail(f, fmt.Errorf("%s: %w", f.file, err))
		return nil
	}
	return &k
}

// follow reads what r refers to. It is written in the file named origin, and is relative to f.
func (s *survey) follow(f *folder, origin string, r reference) {
	switch {
	case r.isRemote():
		s.fail(f, fmt.Errorf("%s: %s is remote, and master builds from local files only; download it, and refer to the copy by a path that begins with ./ or ../", origin, withoutCredentials(r.text)))
		return
	case r.isInline():
		name := origin + " (inline YAML)"
		s.followPlugins(f, name, r.role, s.parse(f, name, []byte(r.text)))
		return
	}
	path := r.text
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.dir, path)
	}
	resolved, isDir, err := s.resolve(path)
	switch {
	case err != nil:
		s.basesUnknown = s.basesUnknown || r.mayBeFolder() && !within(f.dir, path)
		s.fail(f, fmt.Errorf("%s: %w", origin, describeUnreadable(r.text, err)))
	case isDir && r.mayBeFolder():
		s.include(f, origin, r, resolved)
	default:
		s.followPlugins(f, path, r.role, s.readFile(f, path, resolved, r.role))
	}
}

func (s *survey) include(f *folder, origin string, r reference, dir string) {
	v := visit{dir: dir}
	if r.role == plugins {
		v.pluginsOf = f.user()
	}
	base := s.enter(v)
	if base.open {
		s.fail(f, fmt.Errorf("%s: %s includes this kustomization in turn; remove one of the references", origin, r.text))
		return
	}
	base.included, f.broken, f.cost = true, f.broken || base.broken, f.cost.plus(base.cost)
	if filepath.IsAbs(r.text) {
		s.fail(f, fmt.Errorf("%s: kustomize accepts no absolute path of a folder, such as %s; make it relative", origin, r.text))
	}
}

// user returns the kustomization that runs the plugins which f lists.
func (f *folder) user() *folder {
	if f.pluginsOf != nil {
		return f.pluginsOf
	}
	return f
}

// followPlugins follows the references of documents, if their role is plugins.
func (s *survey) followPlugins(f *folder, origin string, as role, documents []userfile.Document) {
	if as != plugins {
		return
	}
	for _, document := range documents {
		place := fmt.Sprintf("%s:%d", origin, document.Line)
		found, err := referencesOfPlugin(document.JSON)
		if err != nil {
			s.fail(f, fmt.Errorf("%s: %w", place, err))
		}
		for _, r := range found {
			s.follow(f.user(), place, r)
		}
	}
}

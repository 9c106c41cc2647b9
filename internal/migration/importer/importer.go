// Package importer converts the configuration of another control plane.
package importer

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/pkg/config"
)

// maxSettings bounds the time spent on finding the settings that master refuses.
const maxSettings = 500

// setting is one field or flag of the source that has a counterpart.
type setting struct {
	// place is the setting's file, line and path. It becomes the origin in the result.
	place string
	// flag is the flag's name, or empty if the setting is not a flag.
	flag  string
	apply func(*config.Config)
}

type conversion struct {
	file, dir string
	// defaults returns the configuration to which the settings are applied.
	defaults func() *config.Config
	settings []setting
	gates    map[string]bool
	omitted  []string
}

// Import converts a file to a configuration that passes validate. It describes
// each field or flag that it has left out.
func Import(path string, validate func(*config.Config) error) (cfg *config.Config, omitted []string, err error) {
	c := &conversion{file: path, gates: map[string]bool{}, defaults: config.Default}
	if c.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, nil, err
	}
	// Only k3s's file has no header. k3s also accepts drop-ins without that file.
	documents, err := userfile.ReadDocuments(path)
	if slices.ContainsFunc(documents, hasHeader) {
		err = c.readDocuments(documents)
	} else if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = c.readK3s(documents, err)
	}
	if err != nil {
		return nil, nil, err
	}
	if len(c.settings) > maxSettings {
		return nil, nil, c.tooManySettings()
	}
	cfg, err = c.settle(validate)
	return cfg, c.omitted, err
}

func hasHeader(root *yaml.Node) bool {
	if root.Kind != yaml.MappingNode {
		return false
	}
	// Children would hide the header of a document that repeats a key.
	for pair := range slices.Chunk(root.Content, 2) {
		if key := pair[0].Value; key == "apiVersion" || key == "kind" {
			return true
		}
	}
	return false
}

func (c *conversion) tooManySettings() error {
	return fmt.Errorf("%s has more than %d settings; is it the right file?", c.file, maxSettings)
}

func (c *conversion) wrongCount(found int) error {
	return fmt.Errorf("%s must hold one kubeadm ClusterConfiguration, one k3s configuration or one OpenShift 3 MasterConfig (apiVersion: v1), and it holds %d", c.file, found)
}

// readDocuments reads a file of kubeadm or of OpenShift.
func (c *conversion) readDocuments(documents []*yaml.Node) error {
	converted := 0
	for _, root := range documents {
		if err := userfile.CheckKeys(root, c.file); err != nil {
			return err
		}
		if err := c.checkKubeadmVersion(root); err != nil {
			return err
		}
		if c.read(root) {
			converted++
		}
	}
	if converted != 1 {
		return c.wrongCount(converted)
	}
	return nil
}

// read reports whether a document is one that describes a control plane.
func (c *conversion) read(root *yaml.Node) (main bool) {
	s := source{conversion: c, root: root, seen: map[string]bool{"apiVersion": true, "kind": true}}
	version, kind := userfile.Children(root)["apiVersion"].Value, userfile.Children(root)["kind"].Value
	switch fromKubeadm := strings.HasPrefix(version, kubeadmGroup); {
	case version == "v1" && kind == "MasterConfig":
		s.openShift()
	case fromKubeadm && kind == "ClusterConfiguration":
		s.kubeadmCluster()
	case fromKubeadm && kind == "InitConfiguration":
		s.kubeadmInit()
	default:
		c.omit(s.place(root, kind), "this document is not about the control plane")
		return false
	}
	s.omitRest(root, "")
	return kind != "InitConfiguration"
}

func (c *conversion) omit(place, reason string) { c.omitted = append(c.omitted, place+": "+reason) }

func (c *conversion) build(settings []setting) *config.Config {
	cfg := c.defaults()
	cfg.FeatureGates = c.gates
	for _, s := range settings {
		s.apply(cfg)
	}
	return cfg
}

// settle drops settings until the rest are valid together, so that master's and
// upstream's own checks decide what can be carried over.
func (c *conversion) settle(validate func(*config.Config) error) (*config.Config, error) {
	for {
		cfg := c.build(c.settings)
		err := validate(cfg)
		if err == nil {
			return cfg, nil
		}
		if !c.dropNamed(err.Error()) && !c.dropByElimination(err.Error(), validate) {
			return nil, fmt.Errorf("%s cannot be converted: %w", c.file, err)
		}
	}
}

// dropNamed drops the settings whose place appears in a validation error's message.
func (c *conversion) dropNamed(message string) bool {
	before := len(c.settings)
	c.settings = slices.DeleteFunc(c.settings, func(s setting) bool {
		for line := range strings.Lines(message) {
			_, reason, named := strings.Cut(line, s.place+": ")
			if !named && strings.Contains(line, "("+s.place+")") {
				reason, named = line, true
			}
			if named {
				c.omit(s.place, strings.TrimSpace(reason))
				return true
			}
		}
		return false
	})
	return len(c.settings) < before
}

// dropByElimination handles upstream's errors, which name no place. It drops a
// setting whose removal makes part of the message go away.
//
// Removing a valid setting, such as one of a pair of flags, can hide the error
// behind a new one. So it prefers a setting that the message names, or whose
// removal adds no error.
func (c *conversion) dropByElimination(message string, validate func(*config.Config) error) bool {
	suspect, reason := -1, ""
	for i, s := range slices.Backward(c.settings) {
		remaining := ""
		if err := validate(c.build(slices.Delete(slices.Clone(c.settings), i, i+1))); err != nil {
			remaining = err.Error()
		}
		gone, added := linesNotIn(message, remaining), linesNotIn(remaining, message)
		if len(gone) == 0 || c.names(strings.Join(added, "\n")) {
			continue
		}
		named := s.flag != "" && strings.Contains(strings.Join(gone, "\n"), s.flag)
		certain := named || len(added) == 0
		if certain || suspect < 0 {
			suspect, reason = i, strings.Join(gone, "; ")
		}
		if certain {
			break
		}
	}
	if suspect >= 0 {
		c.omit(c.settings[suspect].place, reason)
		c.settings = slices.Delete(c.settings, suspect, suspect+1)
	}
	return suspect >= 0
}

func linesNotIn(text, other string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.Contains(other, line) })
}

// names reports whether a message names the source file, as master's own errors
// do. Master's checks run before upstream's, and so would hide upstream's errors.
func (c *conversion) names(message string) bool { return strings.Contains(message, c.file) }

// Package kustomization builds folders with kustomize, from local files only.
//
// kustomize has no option against fetching a URL or running git, and reads files without
// limits. So this package first follows every reference itself, and reads and checks the
// files. kustomize then runs on those copies, and never sees the disk.
package kustomization

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
)

// IsFileName reports whether a file of this name makes its folder a kustomization.
func IsFileName(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), name)
}

// Limits bound what is read for a set of folders, and what one build is given. A base
// counts towards a build each time that it is included.
type Limits struct {
	Bytes, Files, Objects int
}

// Output is the result of one kustomization.
type Output struct {
	// File is the path of its kustomization file.
	File string
	// Objects are JSON documents.
	Objects [][]byte
}

// Result is the outcome of Build.
type Result struct {
	Outputs  []Output
	Mistakes []error
	// MaybeIncomplete is set if a file of objects has zero bytes, which suggests a full disk.
	MaybeIncomplete bool
}

// Build builds those of the folders that are neither a Component nor part of another one.
func Build(ctx context.Context, folders []string, limits Limits) Result {
	s, tops := takeSurvey(folders, limits)
	result := Result{Mistakes: s.mistakes, MaybeIncomplete: s.hasEmptyFile}
	for _, top := range tops {
		switch {
		case top.broken || top.included || top.isComponent:
		case s.basesUnknown:
			result.Mistakes = append(result.Mistakes,
				fmt.Errorf("%s: not applied until the mistakes in other kustomizations are corrected, because it may be a base of one of them", top.file))
		default:
			if objects, err := s.build(ctx, top); err != nil {
				result.Mistakes = append(result.Mistakes, err)
			} else {
				result.Outputs = append(result.Outputs, Output{top.file, objects})
			}
		}
	}
	return result
}

// within reports whether path is dir or lies below it.
func within(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

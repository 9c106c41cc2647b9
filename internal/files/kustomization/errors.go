package kustomization

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/master/master/internal/files/shell"
)

// harmless matches the parts of kustomize's errors that hold only names. The rest may
// quote a whole patch, a generator's literals or an object, and so a Secret's data.
var harmless = regexp.MustCompile(strings.Join([]string{
	errCrashed.Error(),
	`may not add resource with an already registered id: [\w.:/\[\]-]+`,
	`no resource matches strategic merge patch "[\w.:/\[\]-]+"`,
	`failed to find unique target for patch [\w.:/\[\]-]+`,
	`\w+ operation does not apply: doc is missing (path|key): "?[\w./~-]+"?`,
	`unable to parse SM or JSON patch`,
	`must specify a target for JSON patch`,
	`Name:"[\w.:-]+", Namespace:"[\w-]*"} (does not exist; cannot merge or replace|exists; [a-z ]+)`,
	`invalid literal source`,
	`has invalid utf8 bytes`,
	`illegally repeats the key`,
	`nothing selected by [\w.:/\[\]-]+`,
	`unable to find field "[\w.:/\[\]=*-]+" in replacement target`,
	`resource with name [\w.:-]+ does not match a config`,
	`namespace transformation produces ID conflict`,
	`expected kind (!= )?'Component' for path '[^'\n]+'`,
	`cycle detected: candidate root '[^'\n]+' contains visited root '[^'\n]+'`,
}, "|"))

// explain replaces an error of kustomize with what is safe to show of it.
func explain(err error, dir string) error {
	cause := "kustomize cannot build this"
	if found := harmless.FindString(err.Error()); found != "" {
		cause = strings.NewReplacer(`Name:`, "the generated object ", `, Namespace:""}`, "", `, Namespace:`, " in ", "}", "").Replace(found)
	}
	return fmt.Errorf("%s; for kustomize's whole message, which may quote a Secret, run `%s`", cause, shell.Join("master", "kubectl", "kustomize", dir))
}

// describeUnreadable quotes a path only if it looks like one. It may be a literal that
// was listed under files by mistake.
func describeUnreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if strings.ContainsAny(path, "=:\n") {
		path = "a path with = or : in it"
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

var credentials = regexp.MustCompile(`//[^/]*@|[?\s][\s\S]*`)

// withoutCredentials removes the user, the password and the query from a URL.
func withoutCredentials(url string) string {
	return credentials.ReplaceAllStringFunc(url, func(part string) string {
		if strings.HasPrefix(part, "//") {
			return "//"
		}
		return ""
	})
}

package flags

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/telemetry/redact/userinfo"
	"github.com/master/master/pkg/config"
)

// quotedFile matches the end of a decoder's error that quotes the whole file, which may hold keys.
var quotedFile = regexp.MustCompile(`(?s)(Object '\w+' is missing) in '.*`)

// Blame returns err preceded by the named flags and their origins. It leaves out the
// flags that have their default, unless all do. A nil err stays nil.
func Blame(err error, args config.Args, names ...string) error {
	if err == nil {
		return nil
	}
	if quotedFile.MatchString(err.Error()) {
		err = errors.New(quotedFile.ReplaceAllString(err.Error(), "$1; the file needs an apiVersion and a kind"))
	}
	err = userinfo.HideError(err)
	blamed := args.Only(names...)
	if given := withoutDefaults(blamed); len(given) > 0 {
		blamed = given
	}
	if len(blamed) == 0 {
		return err
	}
	var places []string
	for _, arg := range blamed {
		places = append(places, arg.Origin+": --"+arg.Name)
	}
	return fmt.Errorf("%s: %w", strings.Join(slices.Compact(places), ", "), err)
}

var flagName = regexp.MustCompile(`[a-z0-9]+(-[a-z0-9]+)+`)

// BlameMentioned joins upstream's errors, and blames each on the given flags that it mentions.
func BlameMentioned(args config.Args, errs ...error) error {
	var blamed []error
	for _, err := range errs {
		if err != nil {
			blamed = append(blamed, Blame(err, mentionedValues(withoutDefaults(args), err), flagName.FindAllString(err.Error(), -1)...))
		}
	}
	return errors.Join(blamed...)
}

// mentionedValues leaves out the innocent values of a repeated flag, if err quotes another of its values.
func mentionedValues(args config.Args, err error) config.Args {
	quoted := func(arg config.Arg) bool { return strings.Contains(err.Error(), strconv.Quote(arg.Value)) }
	return slices.DeleteFunc(slices.Clone(args), func(arg config.Arg) bool { return !quoted(arg) && slices.ContainsFunc(args.Only(arg.Name), quoted) })
}

func withoutDefaults(args config.Args) config.Args {
	return slices.DeleteFunc(slices.Clone(args), func(arg config.Arg) bool { return arg.Origin == config.OriginDefault })
}

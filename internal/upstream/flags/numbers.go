package flags

import (
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/master/master/pkg/config"
)

// Limits are a program's exceptions to the rule that a number or a duration is zero or
// more. Upstream checks few of them. It hands the rest to tickers and allocations that
// panic, often in a goroutine with no handler, which ends the process.
//
// Each flag is given as a pattern for path.Match.
type Limits struct {
	// Signed flags have a meaning below zero, which is usually "off".
	Signed []string
	// Positive flags cannot work with zero.
	Positive []string
	// Max bounds the flags that size an allocation or count goroutines.
	Max map[string]int64
}

// Check reports the arguments that are out of their limits. They must have been applied to set.
func (l Limits) Check(set *pflag.FlagSet, args config.Args) error {
	var errs []error
	set.Visit(func(flag *pflag.Flag) {
		arg, given := args.Last(flag.Name)
		if value, numeric := Number(flag); given && numeric {
			if problem := l.problem(flag.Name, value); problem != "" {
				errs = append(errs, fmt.Errorf("%s: %s %s; remove it to use the default", arg.Origin, arg, problem))
			}
		}
	})
	return errors.Join(errs...)
}

func (l Limits) problem(name string, value float64) string {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are constants
		return matched
	}
	switch {
	case math.IsNaN(value):
		return "is not a number"
	case value <= 0 && slices.ContainsFunc(l.Positive, matches):
		return "must be above zero"
	case value < 0 && !slices.ContainsFunc(l.Signed, matches):
		return "cannot be negative"
	}
	for pattern, limit := range l.Max {
		if matches(pattern) && value > float64(limit) {
			return fmt.Sprintf("must be at most %d", limit)
		}
	}
	return ""
}

// Number returns the value of a flag that holds one number or one duration.
func Number(flag *pflag.Flag) (value float64, numeric bool) {
	switch strings.TrimRight(flag.Value.Type(), "0123456789") {
	case "duration":
		duration, err := time.ParseDuration(flag.Value.String())
		return duration.Seconds(), err == nil
	case "int", "uint", "float":
		value, err := strconv.ParseFloat(flag.Value.String(), 64)
		return value, err == nil
	}
	return 0, false
}

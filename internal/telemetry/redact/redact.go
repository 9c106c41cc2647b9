// Package redact hides credentials in text that is about to leave the host.
package redact

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/telemetry/redact/userinfo"
	"github.com/master/master/pkg/config"
)

// Hidden replaces what is hidden.
const Hidden = "REDACTED"

// shortestSecret keeps a value such as "1" or "copy" from being hidden wherever it occurs.
const shortestSecret = 6

// secretWords occur in the name of a setting whose value may be a credential.
const secretWords = `pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|key`

var (
	secretName = regexp.MustCompile(`(?i)` + secretWords)
	// plainWord matches words such as "backup" and "master", which occur all over a log.
	plainWord = regexp.MustCompile(`^-{0,2}[a-z]{1,12}$`)
	urlTail   = regexp.MustCompile(`(https?://[^\s"'\\/?]+)([/?][^\s"'\\]+)`)
	// kubernetesPath matches the paths that are known to hold no credential.
	kubernetesPath = regexp.MustCompile(`^/(?:apis?|healthz|livez|readyz|version|openapi|metrics|\.well-known)\b[^?]*`)
)

// shapes are the forms in which a credential can be recognised without being known.
var shapes = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)`), Hidden},
	{regexp.MustCompile(`AGE-SECRET-KEY-[\w-]+`), Hidden},
	// A JSON web token, and a bootstrap token.
	{regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]*`), Hidden},
	{regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`), Hidden},
	// A key of 32 or 16 bytes in base64, as an EncryptionConfiguration has it.
	{regexp.MustCompile(`[A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{22}==`), Hidden},
	{regexp.MustCompile(`(Bearer|Basic) [\w.~+/=-]+`), "$1 " + Hidden},
	{regexp.MustCompile(`://[^\s"]*@`), "://" + Hidden + "@"},
	// USER:PASSWORD@HOST without a scheme, which the log may quote from a file that has since been corrected.
	{regexp.MustCompile(`(\w:)[^\s"/][^\s"]*@`), "${1}" + Hidden + "@"},
	// NAME=VALUE, "NAME":"VALUE" and --NAME VALUE, also within a quoted string.
	{regexp.MustCompile(`(?i)((?:` + secretWords + `)(?:=|\\*": ?)\\*["'])[^"'\\]+`), "${1}" + Hidden},
	{regexp.MustCompile(`(?i)((?:` + secretWords + `)=|--[\w-]*(?:` + secretWords + `) )[^\s"'\\]+`), "${1}" + Hidden},
	// A program that failed, such as snapshots.command, may have printed anything.
	{regexp.MustCompile(`(?s)(exit status \d+|signal: [a-z ]+(?:\(core dumped\))?): .*`), "$1: " + Hidden},
	// Upstream logs the audit events that it could not store, and the URI of a request that timed
	// out. A query can hold the command line of `kubectl exec`.
	{regexp.MustCompile(`(?s)(Impacted events:).*`), "$1 " + Hidden},
	{regexp.MustCompile(`(?i)(\b(?:uri|url|path)=\\*"?/[^\s"?]*\?)[^\s"\\]+`), "${1}" + Hidden},
	// The words of arguments and registers in a stack may be parts of a key.
	{regexp.MustCompile(`\(\{*0x[0-9a-fx?{}., _]*\)`), "(...)"},
	{regexp.MustCompile(`(?m)^(\w{2,6} +)0x[0-9a-f]+$`), "${1}" + Hidden},
}

// Redactor hides credentials by their shape, and those that it has seen in a configuration
// wherever they occur. The zero value is ready for use.
type Redactor struct{ secrets []string }

// Config returns a copy of cfg with its credentials hidden, and remembers them for Text.
func (r *Redactor) Config(cfg *config.Config) *config.Config {
	clean := *cfg
	// The edits return no errors.
	_ = configfile.Edit(&clean, func(arg *config.Arg) error {
		if secretName.MatchString(arg.Name) && !isHarmless(*arg) {
			arg.Value = r.hide(arg.Value)
		}
		return nil
	})
	clean.Snapshots.Command = slices.Clone(cfg.Snapshots.Command)
	for i, word := range clean.Snapshots.Command {
		switch {
		case i == 0 && !strings.ContainsAny(word, " \t="), word == "{}":
		case i > 0 && plainWord.MatchString(word) && !secretName.MatchString(cfg.Snapshots.Command[i-1]):
			clean.Snapshots.Command[i] = Hidden
		default:
			clean.Snapshots.Command[i] = r.hide(word)
		}
	}
	_ = configfile.Edit(&clean, func(value *string) error {
		*value = r.Text(userinfo.Replace(*value, r.hide))
		return nil
	})
	_ = configfile.Edit(&clean, func(path *config.Path) error {
		*path = config.Path(r.Text(string(*path)))
		return nil
	})
	return &clean
}

// isHarmless reports whether a flag's value is a switch, a duration or the name of a file.
func isHarmless(arg config.Arg) bool {
	_, notBool := strconv.ParseBool(arg.Value)
	_, notDuration := time.ParseDuration(arg.Value)
	_, notFile := os.Stat(arg.Value)
	return notBool == nil || notDuration == nil || notFile == nil || strings.HasSuffix(arg.Name, "-file") && strings.HasPrefix(arg.Value, "/")
}

// hide remembers a secret as it is, as an error quotes it, and as the log quotes that error.
func (r *Redactor) hide(secret string) string {
	for quotings := 0; quotings < 3 && len(secret) >= shortestSecret; quotings++ {
		r.secrets = append(r.secrets, secret)
		quoted := strconv.Quote(secret)
		secret = quoted[1 : len(quoted)-1]
	}
	// The longest comes first, because one secret may contain another.
	slices.SortFunc(r.secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	r.secrets = slices.Compact(r.secrets)
	return Hidden
}

// Text hides the credentials in one message.
func (r *Redactor) Text(text string) string {
	for _, secret := range r.secrets {
		text = strings.ReplaceAll(text, secret, Hidden)
	}
	for _, shape := range shapes {
		text = shape.pattern.ReplaceAllString(text, shape.replacement)
	}
	return urlTail.ReplaceAllStringFunc(text, func(url string) string {
		parts := urlTail.FindStringSubmatch(url)
		known := kubernetesPath.FindString(parts[2])
		if known == parts[2] {
			return url
		}
		return parts[1] + known + parts[2][len(known):][:1] + Hidden
	})
}

// messageStart matches the time with which each message of a text log begins, and the start of a crash's report.
var messageStart = regexp.MustCompile(`(?m)^(?:\d{4}-\d\d-\d\d |panic: |fatal error: |SIG[A-Z]+: )`)

// Log hides the credentials in each message of a text log.
func (r *Redactor) Log(log string) string {
	var clean strings.Builder
	begin := 0
	for _, next := range append(messageStart.FindAllStringIndex(log, -1), []int{len(log)}) {
		if message := strings.TrimSuffix(log[begin:next[0]], "\n"); message != "" {
			clean.WriteString(r.Text(message) + "\n")
		}
		begin = next[0]
	}
	return clean.String()
}

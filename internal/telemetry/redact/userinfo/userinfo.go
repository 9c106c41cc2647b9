// Package userinfo hides the credentials in an address such as https://USER:PASSWORD@HOST,
// even if the address is too malformed for net/url. It hides the user's name too, because
// that is often a token.
package userinfo

import (
	"regexp"
	"strings"
)

const hidden = "xxxxx"

var (
	// credentials reaches to the last @, because a password that was not escaped can hold anything.
	credentials = regexp.MustCompile(`(?s)^(?:[\w+.-]+://)?(.+)@`)
	quoted      = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	inURL       = regexp.MustCompile(`://[^\s"/][^\s"]*@`)
)

// Replace returns the address with its credentials replaced by what hide returns for them.
func Replace(address string, hide func(credentials string) string) string {
	match := credentials.FindStringSubmatchIndex(address)
	if match == nil {
		return address
	}
	begin, end := match[2], match[3]
	return address[:begin] + hide(address[begin:end]) + address[end:]
}

// Hide hides the credentials in each URL of a message, and in each quoted value that is no absolute path.
func Hide(message string) string {
	message = quoted.ReplaceAllStringFunc(message, func(value string) string {
		if strings.HasPrefix(value, `"/`) {
			return value
		}
		return `"` + Replace(value[1:], func(string) string { return hidden })
	})
	return inURL.ReplaceAllString(message, "://"+hidden+"@")
}

// HideError returns an error that wraps err, and whose message has passed through Hide. A nil err stays nil.
func HideError(err error) error {
	if err == nil {
		return nil
	}
	return hiddenError{err}
}

type hiddenError struct{ whole error }

func (e hiddenError) Error() string { return Hide(e.whole.Error()) }
func (e hiddenError) Unwrap() error { return e.whole }

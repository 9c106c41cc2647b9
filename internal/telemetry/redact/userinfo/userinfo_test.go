package userinfo

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestHide(t *testing.T) {
	for message, want := range map[string]string{
		`not "ann:se\"c r@et@a.test:1"`:             `not "xxxxx@a.test:1"`,
		`not "https://token@a.test"`:                `not "https://xxxxx@a.test"`,
		`no host in https://ann:s/et@a.test, sorry`: `no host in https://xxxxx@a.test, sorry`,
		`"one" and "ann:secret@a.test" differ`:      `"one" and "xxxxx@a.test" differ`,
	} {
		if got := Hide(message); got != want {
			t.Errorf("%s became %s, want %s", message, got, want)
		}
	}
	for _, harmless := range []string{`open "/home/ann@corp.test/m.yaml"`, `dial unix:///run/a@b.sock`, `"one" by ann@a.test, and "two"`} {
		if got := Hide(harmless); got != harmless {
			t.Errorf("%s became %s", harmless, got)
		}
	}
}

func TestHideErrorKeepsTheCause(t *testing.T) {
	err := HideError(fmt.Errorf("https://token@a.test: %w", fs.ErrNotExist))
	if !errors.Is(err, fs.ErrNotExist) || err.Error() != "https://xxxxx@a.test: file does not exist" {
		t.Errorf("got %v", err)
	}
}

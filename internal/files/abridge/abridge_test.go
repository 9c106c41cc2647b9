package abridge

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestManyLongErrors(t *testing.T) {
	long := errors.New("f:1: " + strings.Repeat("é", 10_000) + "; remove it")
	err := Join(append(slices.Repeat([]error{long}, 59), io.EOF))
	text := err.Error()
	if len(text) > MaxErrors*maxErrorBytes || !utf8.ValidString(text) || !strings.HasPrefix(text, "f:1: ") || !strings.HasSuffix(text, "; remove it\nand 10 more") {
		t.Errorf("got %d bytes: %.2000s", len(text), text)
	}
	if !errors.Is(err, io.EOF) {
		t.Error("an error that is not shown is not wrapped either")
	}
	if Text("scheduler: "+text) != "scheduler: "+text {
		t.Error("Text cuts what Join has already bounded")
	}
}

func TestText(t *testing.T) {
	if got := Text(strings.Repeat("line\n", maxTextLines+7)); !strings.HasSuffix(got, "line\nand 7 more lines") {
		t.Errorf("got %q", got)
	}
	if got := Text(strings.Repeat(strings.Repeat("x", 10_000)+"\n", 100)); len(got) > maxTextBytes+maxLineBytes {
		t.Errorf("got %d bytes", len(got))
	}
}

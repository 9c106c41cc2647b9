package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// outputFormat is the value of -o. Empty means text for people.
type outputFormat string

func addOutputFlag(command *cobra.Command) *outputFormat {
	format := new(outputFormat)
	command.Flags().VarP(format, "output", "o", "print as json or yaml")
	return format
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("want json or yaml")
	}
	*f = outputFormat(value)
	return nil
}

// printAs writes value in the format, or through text, whose tabs become columns.
func printAs[T any](out io.Writer, format outputFormat, value T, text func(io.Writer, T)) error {
	switch format {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	case "yaml":
		data, err := yaml.Marshal(value)
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	default:
		table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
		text(table, value)
		return table.Flush()
	}
}

// cell formats text so that it occupies exactly one table cell.
func cell(text string) string {
	if text == "" {
		return "-"
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

package diagnose

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/master/master/internal/files/abridge"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	OK Severity = "ok"
	// Skipped means that the check could not be made.
	Skipped Severity = "skipped"
	// Warning means that the cluster works, but may be slow or stop working.
	Warning Severity = "WARNING"
	// Problem means that something does not work now, or would keep master from starting.
	Problem Severity = "PROBLEM"
)

// Finding is one result of a check. A warning or a problem has a remedy.
type Finding struct {
	Check           string
	Severity        Severity
	Message, Remedy string
}

func finding(severity Severity, remedy, format string, values ...any) []Finding {
	return []Finding{{Severity: severity, Message: fmt.Sprintf(format, values...), Remedy: remedy}}
}

func problem(remedy, format string, values ...any) []Finding {
	return finding(Problem, remedy, format, values...)
}

func warning(remedy, format string, values ...any) []Finding {
	return finding(Warning, remedy, format, values...)
}

func healthy(format string, values ...any) []Finding { return finding(OK, "", format, values...) }

func skipped(reason error) []Finding { return finding(Skipped, "", "%v", reason) }

// orHealthy returns found, or a finding that all is well if found is empty.
func orHealthy(found []Finding, format string, values ...any) []Finding {
	if len(found) > 0 {
		return found
	}
	return healthy(format, values...)
}

// Count returns the number of findings with a severity.
func (d *Diagnosis) Count(severity Severity) (count int) {
	for _, finding := range d.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}

// Print writes the findings for a person.
func (d *Diagnosis) Print(out io.Writer) {
	const layout = "%-8s %-15s %s\n"
	for _, finding := range d.Findings {
		text := abridge.Text(finding.Message)
		if finding.Remedy != "" {
			text += "\nRemedy: " + finding.Remedy
		}
		severity, check := finding.Severity, finding.Check
		for row := range strings.SplitSeq(text, "\n") {
			// Text from the cluster must not control the terminal.
			fmt.Fprintf(out, layout, severity, check, strings.Join(strings.FieldsFunc(row, unicode.IsControl), " "))
			severity, check = "", ""
		}
	}
}

package harness

import (
	"strings"
)

// AwaitProblem waits until `master status` shows a problem with text in it.
func (m *Master) AwaitProblem(text string) {
	m.t.Helper()
	m.awaitProblems("the status to say "+text, text, true)
}

// AwaitNoProblem waits until `master status` shows no problem that contains text.
func (m *Master) AwaitNoProblem(text string) {
	m.t.Helper()
	m.awaitProblems("the status not to say "+text, text, false)
}

func (m *Master) awaitProblems(what, text string, shown bool) {
	m.t.Helper()
	Eventually(m.t, what, func() error {
		report, err := m.Report()
		if err != nil {
			return err
		}
		return Unless(strings.Contains(strings.Join(report.Problems, "\n"), text) == shown, "it says %q", report.Problems)
	})
}

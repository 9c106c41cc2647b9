package split

import (
	"fmt"
	"strings"
)

// procedure is text for the operator, with numbered steps.
type procedure struct {
	strings.Builder
	steps int
}

func (p *procedure) step(text string, commands ...string) {
	p.steps++
	fmt.Fprintf(p, "\n%d. %s\n", p.steps, text)
	for _, command := range commands {
		fmt.Fprintf(p, "     %s\n", command)
	}
}

func (p *procedure) list(heading string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(p, "\n%s\n  - %s\n", heading, strings.Join(items, "\n  - "))
	}
}

func (p *procedure) warn(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintf(p, "\nWarning: %s\n", warning)
	}
}

package report

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// header begins the page's table. The page decides the rows, their sides and their goals.
const header = "| figure | master | against | its figure | ratio | goal | met |"

// row is a line of the table.
type row struct{ figure, master, against, theirs, ratio, goal, met string }

func (r row) String() string {
	return strings.ReplaceAll("| "+strings.Join([]string{r.figure, r.master, r.against, r.theirs, r.ratio, r.goal, r.met}, " | ")+" |", "  ", " ")
}

func parseRow(line string) (row, error) {
	cells := strings.Split(line, "|")
	if len(cells) != strings.Count(header, "|")+1 {
		return row{}, fmt.Errorf("the row %q does not have the columns %q", line, header)
	}
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return row{cells[1], cells[2], cells[3], cells[4], cells[5], cells[6], cells[7]}, nil
}

// goal is a limit such as "≤ 3" on master's figure, or such as "ratio ≥ 1.3" on the ratio.
type goal struct {
	onRatio, atLeast bool
	limit            float64
}

func parseGoal(text string) (g goal, found bool) {
	text, g.onRatio = strings.CutPrefix(text, "ratio ")
	sign, number, _ := strings.Cut(text, " ")
	limit, err := strconv.ParseFloat(number, 64)
	g.atLeast, g.limit = sign == "≥", limit
	return g, err == nil
}

func (g goal) isMet(figure, ratio float64) bool {
	if g.onRatio {
		figure = ratio
	}
	return figure == g.limit || figure > g.limit == g.atLeast
}

// fill returns the row with new figures, or unchanged if master's was not measured.
func (s *Samples) fill(r row) row {
	ours, text := s.summarize(series{r.figure, "master"})
	if text == "" {
		return r
	}
	var theirs float64
	r.master, r.ratio, r.met = text, "", ""
	if theirs, r.theirs = s.summarize(series{r.figure, r.against}); theirs > 0 {
		r.ratio = strconv.FormatFloat(ours/theirs, 'f', 2, 64)
	}
	if g, found := parseGoal(r.goal); found {
		if r.met = "no"; g.isMet(ours, ours/theirs) {
			r.met = "yes"
		}
	}
	return r
}

// Publish puts the samples in the table of a Markdown page, and draws the table's ratios in
// the SVG file of the same name. Rows that were not measured stay as they are.
func (s *Samples) Publish(page string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	lines, inTable := strings.Split(string(text), "\n"), false
	var rows []row
	for i, line := range lines {
		if inTable = line == header || inTable && strings.HasPrefix(line, "|"); !inTable || line == header || strings.HasPrefix(line, "|-") {
			continue
		}
		r, err := parseRow(line)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", page, i+1, err)
		}
		r = s.fill(r)
		rows, lines[i] = append(rows, r), r.String()
	}
	if len(rows) == 0 {
		return fmt.Errorf("%s has no table that begins with %q", page, header)
	}
	if err := os.WriteFile(strings.TrimSuffix(page, ".md")+".svg", []byte(chart(rows)), 0o644); err != nil {
		return err
	}
	return os.WriteFile(page, []byte(strings.Join(lines, "\n")), 0o644)
}

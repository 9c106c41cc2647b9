package report

import (
	"fmt"
	"html"
	"strconv"
	"strings"
)

// These are the chart's measures in pixels, and the ratio at its right edge.
const (
	labelWidth, unitWidth, rowHeight, top = 400, 190, 22, 48
	maxRatio                              = 2
)

// chart draws a bar for each row that has a goal for its ratio.
func chart(rows []row) string {
	x := func(ratio float64) float64 { return labelWidth + unitWidth*min(ratio, maxRatio) }
	var bars strings.Builder
	y := top
	for _, r := range rows {
		g, _ := parseGoal(r.goal)
		ratio, err := strconv.ParseFloat(r.ratio, 64)
		if err != nil || !g.onRatio {
			continue
		}
		label, color := strings.ReplaceAll(r.figure, "`", ""), "#e69f00"
		if g.atLeast {
			label += " (more is better)"
		}
		if r.met == "yes" {
			color = "#0072b2"
		}
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y+12, html.EscapeString(label))
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%.0f" height="15" fill="%s"/>`, labelWidth, y, x(ratio)-labelWidth, color)
		fmt.Fprintf(&bars, `<path d="M%.0f %dv19" stroke="#000" stroke-width="2"/>`, x(g.limit), y-2)
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%s</text>`+"\n", x(max(ratio, g.limit))+6, y+12, r.ratio)
		y += rowHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="8" y="18">master's figure divided by stock's. The black mark is the goal. A blue bar meets it, and an orange one misses it.</text>
<text x="%.0f" y="%d" text-anchor="middle" fill="#666">stock</text><path d="M%.0[3]f %[5]dV%[2]d" stroke="#999" stroke-dasharray="3"/>
%[6]s</svg>
`, x(maxRatio)+50, y+4, x(1), top-10, top-6, bars.String())
}

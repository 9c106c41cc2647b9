//go:build bench

package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

// procNumber reads a number from a file of each of the control plane's processes, and adds them up.
func procNumber(t *testing.T, p controlPlane, file string, pick func(words []string) []string) (sum float64) {
	for _, process := range p.processes() {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", process.PID(), file))
		harness.Must(t, err)
		for _, word := range pick(strings.Fields(string(text))) {
			value, err := strconv.ParseFloat(word, 64)
			harness.Must(t, err)
			sum += value
		}
	}
	return sum
}

// after picks the word that follows a label.
func after(label string) func(words []string) []string {
	return func(words []string) []string { return words[slices.Index(words, label)+1:][:1] }
}

// memoryMiB adds up a line of smaps_rollup.
func memoryMiB(t *testing.T, p controlPlane, line string) float64 {
	return procNumber(t, p, "smaps_rollup", after(line)) / 1024
}

func diskKiB(t *testing.T, p controlPlane) float64 {
	return procNumber(t, p, "io", after("write_bytes:")) / 1024
}

func cpuSeconds(t *testing.T, p controlPlane) float64 {
	const userTicks, systemTicks, perSecond = 13, 14, 100
	return procNumber(t, p, "stat", func(words []string) []string { return words[userTicks : systemTicks+1] }) / perSecond
}

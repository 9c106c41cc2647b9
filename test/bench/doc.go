// Package bench measures master beside the stock control plane. `make bench` runs
// it, on a machine that is doing nothing else.
package bench

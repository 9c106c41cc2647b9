// Package e2e tests the built binary against the real components.
package e2e

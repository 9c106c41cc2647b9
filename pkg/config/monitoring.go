package config

// Status configures the status port.
type Status struct{}

func (v *validator) monitoring() {}

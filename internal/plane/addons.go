package plane

// nodeEntries lists the components that serve real nodes and their add-ons.
func (p *Plane) nodeEntries() []entry { return nil }

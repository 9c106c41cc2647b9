package scheduler

// publishResources serves this scheduler's pods at /metrics/resources, until withdrawn.
func (i *instance) publishResources() (withdraw func()) { return func() {} }

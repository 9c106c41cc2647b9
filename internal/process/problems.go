package process

// setProblem shows err in `master status` under a subject, or with a nil err clears it.
func (p *process) setProblem(subject string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.problems, subject)
	if err != nil {
		p.problems[subject] = subject + ": " + err.Error()
	}
}

// noteProblem is setProblem for a check that repeats. It logs a problem when it
// appears and when it ends.
func (p *process) noteProblem(subject string, err error) {
	p.mu.Lock()
	_, known := p.problems[subject]
	p.mu.Unlock()
	p.setProblem(subject, err)
	if err != nil && !known {
		p.log.Error("Problem with "+subject, "err", err.Error())
	} else if err == nil && known {
		p.log.Info("The problem with " + subject + " is over")
	}
}

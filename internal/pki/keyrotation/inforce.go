package keyrotation

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// putInForce returns nil once every API server uses the file. It restarts the master's own
// server if need be, and says what to do for the others. isNewest is set if the file is
// known to be at least as new as theirs.
func (s *session) putInForce(ctx context.Context, file keyFile, isNewest bool) error {
	var unanswered []error
	var steps []string
	for _, server := range s.servers {
		current, err := file.inForce(ctx, server)
		if err == nil && !current && server.own {
			// An idle connection would hold up the old server's shutdown, and fail on its next use.
			s.closeIdleConnections()
			if err := s.Restart(ctx, apiServerComponent); err != nil {
				return err
			}
			current, err = file.inForce(ctx, server)
		}
		switch {
		case err != nil && server.own:
			return fmt.Errorf("cannot learn which keys %s uses: %w", server.name, err)
		case err != nil:
			unanswered = append(unanswered, fmt.Errorf("cannot learn which keys %s uses, at %s: %w; start it, or if it is gone for good, %s", server.name, server.url, err, server.forget))
		case !current && server.own:
			return fmt.Errorf("this master's API server has been restarted, and does not report the keys of %s; check its flags with `master config view`", file.path())
		case !current:
			steps = append(steps, fmt.Sprintf("  - %s, at %s: %s", server.name, server.url, server.update(file)))
		}
	}
	switch list := strings.Join(steps, "\n"); {
	case len(unanswered) > 0:
		return fmt.Errorf("%w\nThen run this command again", errors.Join(unanswered...))
	case len(steps) > 0 && isNewest:
		return fmt.Errorf("not finished: other API servers need %s. For one at a time, keeping the owner and mode of the file there:\n%s\nThen run this command again", file.path(), list)
	case len(steps) > 0:
		return fmt.Errorf("nothing has changed, because other API servers do not use the same %s. If their file is the newer one, run this command on their master. Otherwise:\n%s\nThen run this command again",
			file.path(), list)
	}
	return nil
}

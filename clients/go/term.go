package tenure

import "context"

// A Term is one unbroken period of leading. The successor starts when it is released or its lease has run out.
type Term struct {
	seat      *seat
	candidacy *candidacy
	token     uint64
	ctx       context.Context
	cancel    context.CancelCauseFunc
}

// Lead waits for a term, which the caller must release. The term's context has the values of ctx, but ctx limits only
// the wait.
func (c *Client) Lead(ctx context.Context, group string, options ...Option) (*Term, error) {
	s, err := c.newSeat(ctx, group, options)
	if err != nil {
		return nil, err
	}
	if err := c.open(s); err != nil {
		return nil, err
	}
	term, err := s.awaitTerm(ctx)
	if err != nil {
		c.closeSeats([]*seat{s})
		return nil, err
	}
	return term, nil
}

// Group returns the name of the group.
func (t *Term) Group() string { return t.seat.join.Group }

// Token returns the fencing token, which is above that of every earlier term in the group.
func (t *Term) Token() uint64 { return t.token }

// Context is cancelled when the work must stop, with a [Reason] as its cause. After the process has been paused, that
// may come too late: ask [Term.Valid] before acting.
func (t *Term) Context() context.Context { return t.ctx }

// Valid answers "do I lead?" from the clock, without I/O. Once false, it stays false.
func (t *Term) Valid() bool {
	c := t.seat.client
	c.mu.Lock()
	defer c.mu.Unlock()
	// Reading the clock under the lock keeps a renewal with an earlier reading from undoing a "no".
	return c.session.leads(t.candidacy, now())
}

// Publish replaces the value that observers see.
func (t *Term) Publish(value string) error { return t.seat.publish(value) }

// Release lets the successor start, and waits up to a lease for the broker to confirm. Releasing twice is harmless.
// It does nothing for a [Task], whose term is released when it returns.
func (t *Term) Release() {
	if !t.seat.task {
		t.seat.client.resign(t.seat)
	}
}

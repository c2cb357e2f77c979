package tenure

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// However short the limit, a broker gets this long to say who leads.
const timeToAnswer = 5 * time.Second

// TryLead is like [Client.Lead], but fails with [ErrAnotherLeads] if another still leads after wait. With zero it still
// wins a vacant group. If no broker has said either within wait or 5 s, whichever is longer, the error's code is
// Unavailable.
func (c *Client) TryLead(ctx context.Context, group string, wait time.Duration, options ...Option) (*Term, error) {
	term, began := c.queueUp(ctx, c.newJoin(group, options)), time.Now()
	var outcome error
	isDecided := func(limit time.Duration, givesUp bool) bool {
		limited, cancel := context.WithDeadline(ctx, began.Add(limit))
		defer cancel()
		return nil == c.await(limited, &term.view.changed, func() bool {
			if term.token == 0 {
				outcome = term.view.dismissal
				// What a broker has said is outdated once the lease has run out.
				if givesUp && term.view.isWaiting && readClock() < c.session.deadline {
					outcome = cmp.Or(outcome, ErrAnotherLeads)
				}
			}
			return term.token != 0 || outcome != nil
		})
	}
	if !isDecided(wait, false) && (ctx.Err() != nil || !isDecided(timeToAnswer, true)) {
		outcome = cmp.Or(ctx.Err(), term.noAnswer())
	}
	if outcome != nil {
		term.giveUp()
		return nil, outcome
	}
	return term, nil
}

func (t *Term) noAnswer() error {
	c := t.view.client
	var cause error
	c.read(func(moment) {
		cause = cmp.Or(c.discovery.trouble, c.session.link.trouble)
		if seat := c.session.seats.byKey[t.view.key]; seat != nil {
			cause = cmp.Or(cause, seat.refusal)
		}
	})
	if cause == nil {
		return status.Errorf(codes.Unavailable, "no broker has said who leads %q", t.view.group)
	}
	return status.Errorf(codes.Unavailable, "no broker has said who leads %q: %v", t.view.group, cause)
}

package tenure

import (
	"cmp"
	"context"
)

// An EventKind says what happened to a latch.
type EventKind string

// Each Elected is followed by exactly one Lost.
const (
	Waiting EventKind = "waiting"
	Elected EventKind = "elected"
	Lost    EventKind = "lost"
)

// An Event is news of a latch. It may be outdated when it arrives: ask [Latch.IsLeader] before acting.
type Event struct {
	Kind   EventKind
	Token  uint64 // Set with Elected and Lost.
	Reason Reason // Set with Lost.
}

// A Latch is a candidate that queues again after each loss, until it is closed, evicted or refused for good.
//
// Each "yes" is good for the client's stop margin: no successor starts sooner, unless this process closes the latch or
// dies. Work that may take longer belongs in [Latch.RunIfLeader].
type Latch struct {
	view     seatView
	listener func(Event)
	events   courier
	done     context.Context
	setDone  context.CancelCauseFunc
	hasTerm  bool
	work     map[*Term]bool // What holds the present term.
}

// Latch joins a group. The listener, which may be nil, gets one event at a time, in order, on another goroutine.
// A planned move waits for it to return from Lost, for up to the broker's stop grace.
func (c *Client) Latch(group string, listener func(Event), options ...Option) (*Latch, error) {
	l := &Latch{listener: listener, work: map[*Term]bool{}}
	l.done, l.setDone = context.WithCancelCause(context.Background())
	if err := l.view.enter(c, c.newJoin(group, options), latchMode, l.hear); err != nil {
		return nil, err
	}
	return l, nil
}

// IsLeader answers "do I lead?" from the clock, without I/O.
func (l *Latch) IsLeader() bool {
	_, leads := l.Token()
	return leads
}

// Token returns the fencing token and true while the latch leads.
func (l *Latch) Token() (token uint64, leads bool) {
	c := l.view.client
	c.read(func(now moment) { token, leads = c.session.token(now, l.view.key) })
	return token, leads
}

// Slot returns the number of the latch's slot while it leads with [WithSlots], and otherwise -1.
func (l *Latch) Slot() int {
	c, number := l.view.client, -1
	c.read(func(now moment) {
		if _, leads := c.session.token(now, l.view.key); leads {
			number = l.view.number
		}
	})
	return number
}

// RunIfLeader runs the task if the latch leads, and holds the term until it returns, however long that takes. It
// reports whether the task ran, and returns its error unchanged. The task's context is cancelled when the work must stop,
// and with ctx. Several tasks may hold one term together.
func (l *Latch) RunIfLeader(ctx context.Context, task Task) (ran bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	c, term := l.view.client, &Term{view: &l.view, isTasks: true}
	term.ctx, term.cancel = context.WithCancelCause(ctx)
	defer term.cancel(Resigned)
	c.with(func(now moment) {
		if term.token, ran = c.session.hold(now, l.view.key); ran {
			l.work[term], term.number = true, l.view.number
			c.work++
		}
	})
	if !ran {
		return false, nil
	}
	defer c.with(func(now moment) {
		term.isReleased = true
		delete(l.work, term)
		c.work--
		c.session.release(now, l.view.key, term.token)
	})
	return true, task(term.Context(), term)
}

// Wait waits for the lead. It fails when ctx is done, or the latch is closed, evicted or refused for good.
func (l *Latch) Wait(ctx context.Context) (dismissal error) {
	c := l.view.client
	err := c.await(ctx, &l.view.changed, func() bool {
		_, leads := c.session.token(readClock(), l.view.key)
		dismissal = l.view.dismissal
		return leads || dismissal != nil
	})
	return cmp.Or(dismissal, err)
}

// Publish replaces the value that observers see. It fails with [ErrClosed] once the latch has left for good.
func (l *Latch) Publish(value string) error { return l.view.publish(value) }

// Done is closed when the latch is no longer a candidate and its listener has heard everything.
func (l *Latch) Done() <-chan struct{} { return l.done.Done() }

// Err returns nil until Done is closed, and then [ErrClosed], an error that is [Evicted], or the broker's refusal.
func (l *Latch) Err() error { return context.Cause(l.done) }

// Close says "no" from now on, and resigns as soon as no task of [Latch.RunIfLeader] holds the term. It waits up to a
// lease for that and for the broker to confirm. Closing twice is harmless. The error is always nil.
func (l *Latch) Close() error {
	l.view.resign()
	l.view.client.awaitBroker(l.view.gone)
	return nil
}

// hear needs the lock.
func (l *Latch) hear(told notice) {
	c := l.view.client
	switch told.kind {
	case waitingNotice:
		l.tell(Event{Kind: Waiting})
	case electedNotice:
		l.hasTerm = true
		l.tell(Event{Kind: Elected, Token: told.token})
	case stopNotice:
		for term := range l.work {
			term.cancel(told.reason)
		}
		l.tell(Event{Kind: Lost, Token: told.token, Reason: told.reason})
		c.post(&l.events, func() {
			c.with(func(now moment) { c.session.listenerReturned(now, told.key, told.token) })
		})
	case lostNotice:
		l.hasTerm = false
	}
	if dismissal := l.view.dismissal; dismissal != nil && !l.hasTerm {
		if len(l.events) == 0 {
			l.setDone(dismissal)
		} else {
			c.post(&l.events, func() { l.setDone(dismissal) })
		}
	}
}

func (l *Latch) tell(event Event) {
	if l.listener != nil {
		l.view.client.post(&l.events, func() { l.listener(event) })
	}
}

package tenure

import (
	"cmp"
	"context"

	pb "tenure.example/tenure/tenurev1"
)

// A seatView is a seat, as a latch or a term sees it. Its fields need the lock.
type seatView struct {
	client    *Client
	group     string
	key       uint64
	dismissal error // Why the seat will not join again; nil until then.
	number    int   // The slot of its latest term, or -1 if it takes no slots.
	isWaiting bool  // It has been told that it waits behind another.
	changed   signal
	gone      chan struct{} // Closed when no broker holds a place for the seat.
}

// enter takes a seat, whose notices also go to hear, under the lock. It fails if the seat is dismissed at once.
func (s *seatView) enter(c *Client, join *pb.Join, mode mode, hear func(notice)) (refusal error) {
	c.with(func(now moment) {
		refusal = c.session.admit(join)
		s.attach(c, join.Group, c.session.enter(now, join, mode), hear)
	})
	c.discover()
	return refusal
}

// attach makes this the view of the seat with that key. It needs the lock.
func (s *seatView) attach(c *Client, group string, key uint64, hear func(notice)) {
	s.client, s.group, s.key, s.number, s.gone = c, group, key, -1, make(chan struct{})
	c.seats[key] = func(told notice) {
		switch told.kind {
		case waitingNotice:
			s.isWaiting = true
		case slotNotice:
			s.number = int(told.shard)
		case dismissedNotice:
			s.dismissal = told.cause
		case goneNotice:
			close(s.gone)
		}
		s.changed.notify()
		hear(told)
	}
}

func (s *seatView) resign() { s.client.with(func(now moment) { s.client.session.resign(now, s.key) }) }

func (s *seatView) publish(value string) (err error) {
	s.client.with(func(now moment) { err = s.client.session.publish(now, s.key, value) })
	return err
}

// A Term is one unbroken period of leading. The successor starts when it is released, however long that takes. Only
// the end of the lease, an eviction or a forced transfer cuts it short.
type Term struct {
	view       *seatView
	token      uint64
	number     int // Its slot, or -1.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	isTasks    bool // It is released when its task returns.
	isReleased bool // A latch may go on leading after one task has returned.
}

// Lead waits for a term, which the caller must release. The term's context has the values of ctx, but ctx limits only
// the wait.
func (c *Client) Lead(ctx context.Context, group string, options ...Option) (*Term, error) {
	term := c.queueUp(ctx, c.newJoin(group, options))
	if err := term.await(ctx); err != nil {
		term.giveUp()
		return nil, err
	}
	return term, nil
}

// queueUp joins a group for one term, which has yet to be awaited.
func (c *Client) queueUp(values context.Context, join *pb.Join) *Term {
	t := newTerm(values)
	// A refusal shows in await.
	_ = t.view.enter(c, join, termMode, t.hear)
	return t
}

func newTerm(values context.Context) *Term {
	t := &Term{view: &seatView{}, number: -1}
	t.ctx, t.cancel = context.WithCancelCause(context.WithoutCancel(values))
	return t
}

// hear needs the lock.
func (t *Term) hear(told notice) {
	if told.kind == electedNotice {
		t.token, t.number = told.token, t.view.number
	} else if told.kind == stopNotice {
		t.cancel(told.reason)
	}
}

func (t *Term) await(ctx context.Context) (dismissal error) {
	err := t.view.client.await(ctx, &t.view.changed, func() bool {
		if t.token == 0 {
			dismissal = t.view.dismissal
		}
		return t.token != 0 || dismissal != nil
	})
	return cmp.Or(dismissal, err)
}

// giveUp leaves the group, whether or not the term has begun.
func (t *Term) giveUp() {
	c := t.view.client
	c.with(func(now moment) {
		c.session.release(now, t.view.key, t.token)
		c.session.resign(now, t.view.key)
	})
}

// Group returns the name of the group. For a slot, that is GROUP/SLOT.
func (t *Term) Group() string {
	if t.number < 0 {
		return t.view.group
	}
	return shardName(t.view.group, t.number)
}

// Slot returns the number of the slot that the term holds, or -1 without [WithSlots].
func (t *Term) Slot() int { return t.number }

// Token returns the fencing token, which is above that of every earlier term in the group.
func (t *Term) Token() uint64 { return t.token }

// Context is cancelled when the work must stop, with a [Reason] as its cause. Its Err method reads the clock.
func (t *Term) Context() context.Context { return termContext{t.ctx, t.view.client} }

// A termContext does not rely on the session's timer, which may run after the work when the process wakes from a pause.
type termContext struct {
	context.Context
	client *Client
}

func (t termContext) Err() error {
	if t.Context.Err() == nil {
		t.client.with(t.client.session.checkDeadline)
	}
	return t.Context.Err()
}

// Valid answers "do I lead?" from the clock, without I/O. Once false, it stays false.
func (t *Term) Valid() (isValid bool) {
	c := t.view.client
	c.read(func(now moment) { isValid = t.isValid(now) })
	return isValid
}

// isValid needs the lock.
func (t *Term) isValid(now moment) bool {
	return !t.isReleased && t.view.client.session.isValid(now, t.view.key, t.token)
}

// Publish replaces the value that observers see. It fails with [ErrClosed] once the candidate has left for good.
func (t *Term) Publish(value string) error { return t.view.publish(value) }

// Release lets the successor start, and waits up to a lease for the broker to confirm. Releasing twice is harmless.
// It does nothing for a [Task], whose term is released when it returns.
func (t *Term) Release() {
	if !t.isTasks {
		t.giveUp()
		t.view.client.awaitBroker(t.view.gone)
	}
}

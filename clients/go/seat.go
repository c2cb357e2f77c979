package tenure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	pb "tenure.example/tenure/tenurev1"
)

const (
	maxName  = 255
	maxValue = 1024
)

// An Option describes a candidate.
type Option func(*pb.Join)

// WithID labels the candidate with this id instead of the client's.
func WithID(id string) Option { return func(join *pb.Join) { join.Id = id } }

// WithPriority ranks the candidate: when the lead is free, the highest priority takes it.
func WithPriority(priority int32) Option { return func(join *pb.Join) { join.Priority = priority } }

// WithPreemption asks a sitting leader of lower priority to stop.
func WithPreemption() Option { return func(join *pb.Join) { join.Preempt = true } }

// WithValue gives observers up to 1,024 bytes to read, such as an address.
func WithValue(value string) Option { return func(join *pb.Join) { join.Value = value } }

// checkText refuses what would end the stream that all candidacies share.
func checkText(name, text string, limit int) error {
	if len(text) > limit {
		return invalid("the %s is longer than %d bytes", name, limit)
	}
	if !utf8.ValidString(text) {
		return invalid("the %s is not UTF-8", name)
	}
	return nil
}

// A seat holds one candidacy after another in a group. Its methods need the client's lock, except where they take it.
type seat struct {
	client *Client
	join   *pb.Join
	values context.Context // The parent of its terms' contexts.
	latch  *Latch          // Set if its terms end as soon as they must stop.
	task   bool            // Whether closing waits for the term to be released.
	abort  func(error)     // Ends its spread, if it has one.

	candidacy *candidacy
	term      *Term
	err       error // Why it is closed; nil until then.
	changed   signal
}

func (c *Client) newSeat(ctx context.Context, group string, options []Option) (*seat, error) {
	join := &pb.Join{Group: group, Id: c.id}
	for _, option := range options {
		option(join)
	}
	unentered := &candidacy{join: join, over: true, left: true, gone: true}
	return &seat{client: c, join: join, values: context.WithoutCancel(ctx), candidacy: unentered},
		cmp.Or(checkText("group", group, maxName), checkText("id", join.Id, maxName), checkText("value", join.Value, maxValue))
}

// open takes the lock for one seat at a time, so that renewals go on meanwhile, and enters each.
func (c *Client) open(seats ...*seat) (err error) {
	for _, s := range seats {
		c.edit(func() {
			if err = context.Cause(c.life); err == nil && c.closing {
				err = ErrClosed
			}
			if err == nil {
				c.wanted = true
				s.enter()
			}
		})
	}
	return err
}

// closeSeats takes the lock, ends the seats' terms, and waits for their tasks.
func (c *Client) closeSeats(seats []*seat) {
	c.dissolve(seats, ErrClosed)
	for _, s := range seats {
		_ = c.await(context.Background(), &s.changed, func() bool { return s.term == nil })
	}
}

// resign is closeSeats, and then waits up to a lease for the broker to confirm.
func (c *Client) resign(seats ...*seat) {
	c.closeSeats(seats)
	c.awaitBroker(func(ctx context.Context) {
		for _, s := range seats {
			_ = c.await(ctx, &s.changed, func() bool { return s.candidacy.gone })
		}
	})
}

// dissolve takes the lock as open does. It closes seats from the last, since a spread's roster must be left first.
func (c *Client) dissolve(seats []*seat, err error) {
	for _, s := range slices.Backward(seats) {
		c.edit(func() {
			s.err = cmp.Or(s.err, err)
			s.interrupt(Resigned)
			if !s.task {
				s.release()
			}
		})
	}
}

func (s *seat) enter() {
	if s.err == nil {
		s.client.seats[s] = struct{}{}
		s.candidacy = s.client.session.join(s.join, s)
	}
}

// release lets the successor start.
func (s *seat) release() {
	if s.term != nil {
		s.term.cancel(Resigned)
		s.term = nil
	}
	s.client.session.leave(s.candidacy)
	if s.err != nil {
		delete(s.client.seats, s)
		s.latch.finish()
	}
	s.changed.notify()
}

// interrupt signals the term's holder. If nobody holds one, the seat queues again.
func (s *seat) interrupt(reason Reason) {
	if s.term != nil {
		s.term.cancel(reason)
		if s.latch == nil {
			return
		}
		s.latch.tell(Event{Kind: Lost, Token: s.term.token, Reason: reason})
	}
	s.release()
	s.enter()
}

// publish takes the lock.
func (s *seat) publish(value string) error {
	err := checkText("value", value, maxValue)
	if err == nil {
		s.client.edit(func() {
			s.join.Value = value
			s.client.session.publish(s.candidacy, value)
		})
	}
	return err
}

// awaitTerm takes the lock, and waits until the seat has a term or is closed.
func (s *seat) awaitTerm(ctx context.Context) (term *Term, closed error) {
	err := s.client.await(ctx, &s.changed, func() bool {
		term, closed = s.term, s.err
		return term != nil || closed != nil
	})
	return term, cmp.Or(closed, err)
}

func (s *seat) onWaiting() { s.latch.tell(Event{Kind: Waiting}) }

func (s *seat) onElected() {
	s.term = &Term{seat: s, candidacy: s.candidacy, token: s.candidacy.token}
	s.term.ctx, s.term.cancel = context.WithCancelCause(s.values)
	s.latch.tell(Event{Kind: Elected, Token: s.term.token})
	s.changed.notify()
}

func (s *seat) onMargin() {
	if s.latch == nil {
		s.interrupt(Expired)
	}
}

func (s *seat) onStop(reason Reason, refusal error) {
	if reason == Evicted {
		refusal = fmt.Errorf("%w from %q", Evicted, s.join.Group)
	}
	if refusal != nil && s.abort != nil {
		s.abort(refusal)
	}
	s.err = cmp.Or(s.err, refusal)
	s.interrupt(reason)
}

func (s *seat) onGone() { s.changed.notify() }

package tenure

import (
	"cmp"
	"context"
	"sync"

	pb "tenure.example/tenure/tenurev1"
)

// Spread is like [Client.Select], for this client's fair share of the groups set/0 to set/shards-1. Each term's task
// has its own goroutine. An eviction from the set, or a final refusal, ends the spread.
func (c *Client) Spread(ctx context.Context, set string, shards int, task Task, options ...Option) error {
	join := c.newJoin(set, options)
	if shards < 1 || shards > 100_000 {
		return invalid("a spread has 1 to 100,000 shards, not %d", shards)
	} else if join.Membership != nil {
		return invalid("a spread cannot have slots")
	} else if err := ctx.Err(); err != nil {
		return err
	}
	join.Membership = &pb.Membership{Count: uint32(shards)}
	s := &spread{values: ctx, task: task, running: map[string]bool{}}
	c.with(func(moment) { c.work++ })
	// A refusal shows as the member's dismissal.
	_ = s.member.enter(c, join, termMode, s.hear)
	var dismissal error
	_ = c.await(ctx, &s.member.changed, func() bool {
		dismissal = s.member.dismissal
		return dismissal != nil
	})
	s.member.resign()
	s.tasks.Wait()
	c.with(func(moment) { c.work-- })
	gone := make(chan struct{})
	go func() {
		<-s.member.gone
		s.seats.Wait()
		close(gone)
	}()
	c.awaitBroker(gone)
	return cmp.Or(dismissal, ctx.Err())
}

// A spread runs the task for each shard that its member wins.
type spread struct {
	member       seatView
	values       context.Context
	task         Task
	tasks, seats sync.WaitGroup
	running      map[string]bool // The shards whose task has not returned. It needs the lock.
}

// hear needs the lock.
func (s *spread) hear(told notice) {
	if told.kind != offeredNotice {
		return
	}
	term := newTerm(s.values)
	s.seats.Add(1)
	term.view.attach(s.member.client, shardName(s.member.group, int(told.shard)), told.offered, func(told notice) {
		term.hear(told)
		if told.kind == electedNotice {
			s.start(term)
		} else if told.kind == goneNotice {
			s.seats.Done()
		}
	})
}

// start needs the lock. An earlier term's task may still run if its lease ran out, and then no second one starts.
func (s *spread) start(term *Term) {
	c, shard := s.member.client, term.Group()
	isBusy := s.running[shard]
	s.running[shard] = true
	s.tasks.Add(1)
	go func() {
		defer s.tasks.Done()
		defer term.giveUp()
		fail := func(moment) { c.session.seats.fail(term.view.key) }
		if isBusy {
			c.with(fail)
			return
		}
		defer c.with(func(moment) { delete(s.running, shard) })
		if _, failure := term.work(s.values, s.task); failure != nil {
			c.logFailure(term, failure)
			c.with(fail)
		}
	}()
}

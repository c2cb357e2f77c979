package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tenure.example/tenure"
	pb "tenure.example/tenure/tenurev1"
)

type driver struct {
	client     *tenure.Client
	candidates map[string]*candidate
	pending    sync.WaitGroup
}

// A candidate is a latch, a selector or a spread.
type candidate struct {
	latch *tenure.Latch
	term  atomic.Pointer[tenure.Term]
	close func()
}

func (c *candidate) token() (uint64, bool) {
	if c.latch != nil {
		return c.latch.Token()
	}
	if term := c.term.Load(); term != nil {
		return term.Token(), term.Valid()
	}
	return 0, false
}

func (d *driver) background(group string, work func() error) {
	d.pending.Add(1)
	go func() {
		defer d.pending.Done()
		report(group, work())
	}()
}

func (d *driver) obey(command, group string, arguments []string) error {
	c := d.candidates[group]
	if c == nil && (command == "leave" || command == "poll" || command == "await" || command == "publish" || command == "work" || command == "save") {
		return errors.New("no such candidate")
	}
	switch command {
	case "join":
		return d.join(group, parseOptions(arguments))
	case "many":
		for i := range number(arguments[0]) {
			name := fmt.Sprint(group, i)
			report(name, d.join(name, nil))
		}
	case "observemany":
		for i := range number(arguments[0]) {
			name := fmt.Sprint(group, i)
			d.client.ObserveFunc(context.Background(), name, func(seen tenure.Observation, err error) { emitObservation(name, seen, err) })
		}
	case "select":
		options := parseOptions(arguments)
		selector := d.client.SelectOnce
		if options.has("requeue") {
			selector = d.client.Select
		}
		d.serve(group, options, func(ctx context.Context, task tenure.Task) error {
			return selector(ctx, group, task, options.candidate()...)
		})
	case "spread":
		d.serve(group, parseOptions(arguments[1:]), func(ctx context.Context, task tenure.Task) error {
			return d.client.Spread(ctx, group, number(arguments[0]), task)
		})
	case "lead":
		d.background(group, func() error { return d.lead(group, parseOptions(arguments)) })
	case "work":
		d.background(group, func() error { return workIfLeader(group, c.latch, parseOptions(arguments)) })
	case "leave":
		d.leave(group, c)
	case "leavemany":
		var many []*candidate
		for i := range number(arguments[0]) {
			many = append(many, d.candidates[fmt.Sprint(group, i)])
		}
		d.leave(group, many...)
	case "poll":
		go poll(group, c)
	case "await":
		d.background(group, func() error { return await(group, c.latch, milliseconds(arguments[0])) })
	case "save":
		d.background(group, func() error { return save(c.term.Load(), strings.Join(arguments, " ")) })
	case "publish":
		return c.latch.Publish(strings.Join(arguments, " "))
	default:
		d.background(group, func() error { return d.ask(command, group, strings.Join(arguments, " ")) })
	}
	return nil
}

func (d *driver) ask(command, group, argument string) error {
	ctx := context.Background()
	switch command {
	case "observe":
		for seen, err := range d.client.Observe(ctx, group) {
			emitObservation(group, seen, err)
		}
		return nil
	case "overview":
		for overview, err := range d.client.ObservePrefix(ctx, group) {
			report(group, err)
			for name, seen := range overview.Groups {
				emitObservation(name, seen, nil)
			}
			switch overview.Kind {
			case tenure.Complete:
				emit("overview", group, overview.Kind, len(overview.Groups))
			case tenure.AllUnknown:
				emit("overview", group, overview.Kind)
			}
		}
		return nil
	case "participants":
		queue, err := d.client.Participants(ctx, group)
		var ids []string
		for _, member := range queue {
			ids = append(ids, member.ID)
		}
		return answer(err, "participants", group, strings.Join(ids, ","))
	case "groups":
		groups, err := d.client.Groups(ctx, group)
		return answer(err, "groups", group, len(groups))
	case "checkpoint":
		found, err := d.client.Checkpoint(ctx, group)
		found = cmp.Or(found, &tenure.Checkpoint{Value: "none"})
		return answer(err, "checkpoint", group, found.Token, found.Value)
	case "check":
		current, err := d.client.CheckToken(ctx, group, uint64(number(argument)))
		return answer(err, "checked", group, current)
	case "force":
		request := &pb.TransferRequest{Group: group, To: argument, Force: true}
		response, err := tenure.Call(ctx, d.client, pb.LeadershipClient.Transfer, request)
		return answer(err, "transferred", group, response.GetLeader().GetId())
	case "transfer":
		leader, err := d.client.Transfer(ctx, group, argument)
		if leader == nil {
			leader = &tenure.Participant{}
		}
		return answer(err, "transferred", group, leader.ID)
	case "evict":
		return answer(d.client.Evict(ctx, group, argument), "evicted", group)
	case "close":
		d.client.Close()
		return answer(d.client.Close(), "closed", "-")
	}
	return fmt.Errorf("unknown command %q", command)
}

func emitObservation(group string, seen tenure.Observation, err error) {
	switch {
	case err != nil:
		report(group, err)
	case seen.State == tenure.Led:
		emit("observed", group, seen.State, seen.Leader.ID, seen.Leader.Token, seen.Leader.Value)
	default:
		emit("observed", group, seen.State)
	}
}

func (d *driver) join(group string, options options) error {
	latch, err := d.client.Latch(group, func(event tenure.Event) {
		switch event.Kind {
		case tenure.Waiting:
			emit(event.Kind, group)
		case tenure.Elected:
			emit(event.Kind, group, event.Token)
		case tenure.Lost:
			emit(event.Kind, group, event.Token, event.Reason)
		}
		if delay, slow := strings.CutPrefix(options["callback"], "slow:"); slow {
			time.Sleep(milliseconds(delay))
		} else if options["callback"] == "throw" {
			panic("the callback was told to throw")
		}
	}, options.candidate()...)
	if err != nil {
		return err
	}
	d.candidates[group] = &candidate{latch: latch, close: func() { latch.Close() }}
	d.background(group, func() error {
		<-latch.Done()
		return latch.Err()
	})
	return nil
}

func (d *driver) serve(group string, options options, selector func(context.Context, tenure.Task) error) {
	ctx, cancel := context.WithCancel(context.Background())
	returned := make(chan struct{})
	c := &candidate{close: func() { cancel(); <-returned }}
	d.candidates[group] = c
	d.background(group, func() error {
		defer close(returned)
		return selector(ctx, func(ctx context.Context, term *tenure.Term) error {
			c.term.Store(term)
			return work(ctx, term, options, "elected", "lost")
		})
	})
}

func (d *driver) lead(group string, options options) error {
	var term *tenure.Term
	var err error
	if options.has("wait") {
		term, err = d.client.TryLead(context.Background(), group, milliseconds(options["wait"]), options.candidate()...)
	} else {
		term, err = d.client.Lead(context.Background(), group, options.candidate()...)
	}
	if errors.Is(err, tenure.ErrAnotherLeads) {
		return answer(nil, "busy", group)
	} else if err != nil {
		return err
	}
	defer term.Release()
	return work(term.Context(), term, options, "elected", "lost")
}

func workIfLeader(group string, latch *tenure.Latch, options options) error {
	ran, err := latch.RunIfLeader(context.Background(), func(ctx context.Context, term *tenure.Term) error {
		return work(ctx, term, options, "working", "worked")
	})
	if !ran {
		return answer(err, "skipped", group)
	}
	return err
}

func work(ctx context.Context, term *tenure.Term, options options, began, ended string) error {
	if term.Slot() >= 0 {
		emit("slot", term.Group(), term.Slot())
	}
	emit(began, term.Group(), term.Token())
	if options.has("restore") {
		report(term.Group(), restore(term))
	}
	var held <-chan time.Time
	if options.has("hold") {
		held = time.After(milliseconds(options["hold"]))
	}
	select {
	case <-held:
	case <-ctx.Done():
		emit("stopping", term.Group(), term.Token(), context.Cause(ctx))
	}
	if options.has("linger") {
		time.Sleep(milliseconds(options["linger"]))
	}
	if options.has("finally") {
		report(term.Group(), save(term, options["finally"]))
	}
	emit(ended, term.Group(), term.Token(), cmp.Or[error](context.Cause(ctx), tenure.Resigned))
	if options.has("fail") {
		return errors.New("the task was told to fail")
	}
	return nil
}

func restore(term *tenure.Term) error {
	value, found, err := term.Checkpoint()
	if !found {
		value = "none"
	}
	return answer(err, "restored", term.Group(), term.Token(), value)
}

func save(term *tenure.Term, value string) error {
	if value == "-" {
		value = ""
	}
	return answer(term.Save(value), "saved", term.Group(), term.Token(), value)
}

func (d *driver) leave(name string, candidates ...*candidate) {
	emit("left", name)
	var closing sync.WaitGroup
	for _, c := range candidates {
		closing.Add(1)
		go func() {
			defer closing.Done()
			c.close()
			c.close()
		}()
	}
	d.background(name, func() error {
		closing.Wait()
		return answer(nil, "closed", name)
	})
}

func poll(group string, c *candidate) {
	for range time.Tick(time.Millisecond) {
		asked := monotonic()
		if token, leads := c.token(); leads {
			emitAt(asked, "acts", group, token)
		}
	}
}

func await(group string, latch *tenure.Latch, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := latch.Wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return answer(nil, "awaited", group, false)
	}
	return answer(err, "awaited", group, true)
}

type options map[string]string

func parseOptions(words []string) options {
	parsed := options{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		parsed[name] = value
	}
	return parsed
}

func (o options) has(name string) bool {
	_, found := o[name]
	return found
}

func (o options) candidate() []tenure.Option {
	chosen := []tenure.Option{tenure.WithValue(o["value"])}
	if o.has("priority") {
		chosen = append(chosen, tenure.WithPriority(int32(number(o["priority"]))))
	}
	if o.has("slots") {
		chosen = append(chosen, tenure.WithSlots(number(o["slots"])))
	}
	if o.has("preempt") {
		chosen = append(chosen, tenure.WithPreemption())
	}
	return chosen
}

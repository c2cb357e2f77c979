package tenure

import (
	"context"
	"runtime/debug"
	"sync"
	"time"
)

// A connection gives the session and the watch their lock, their clock, their timer and their streams, and carries out
// what they decide. No user code runs under its lock.
type connection struct {
	config       Config
	places       []place
	closing      context.Context // Ends when the client takes no new work. Its cause says why.
	beginClosing context.CancelCauseFunc
	life         context.Context // Ends with the session, or when Close returns while a term is still held.
	endLife      context.CancelCauseFunc

	// Callers queue here for the lock. At the lock itself, a renewal could wait behind thousands of closing latches.
	turnstile sync.Mutex
	lock      sync.Mutex
	session   *session
	watch     *watch
	discovery discovery
	seats     map[uint64]func(notice) // Who hears each seat's notices.
	inboxes   map[uint64]*inbox
	carriers  map[carrierKey]*carrier
	timer     *time.Timer
	timerAt   moment
	changed   signal // Follows every input.

	tieWarning sync.Once
}

func newConnection(config Config, places []place, s settings) *connection {
	c := &connection{
		config: config, places: places, session: newSession(s), watch: newWatch(s), timerAt: never,
		seats: map[uint64]func(notice){}, inboxes: map[uint64]*inbox{}, carriers: map[carrierKey]*carrier{},
		discovery: discovery{found: make([][]string, len(places)), shared: map[address]*channel{}},
	}
	c.life, c.endLife = context.WithCancelCause(context.Background())
	c.closing, c.beginClosing = context.WithCancelCause(c.life)
	c.timer = time.AfterFunc(never, func() {
		c.step(func(now moment) {
			c.timerAt = never
			c.session.handleTimeout(now)
			c.watch.handleTimeout(now)
		})
	})
	context.AfterFunc(c.life, c.disconnectAll)
	return c
}

// with is step for the user's goroutines.
func (c *connection) with(input func(now moment)) {
	c.turnstile.Lock()
	defer c.turnstile.Unlock()
	c.step(input)
}

// step runs an input under the lock, and carries out what follows from it. Reading the clock under the lock keeps a
// renewal with an earlier reading from undoing a "no".
func (c *connection) step(input func(now moment)) {
	c.lock.Lock()
	defer c.lock.Unlock()
	now := readClock()
	input(now)
	if c.session.outcome != nil {
		c.endLife(c.session.outcome)
		c.timer.Stop()
	}
	if c.closing.Err() != nil {
		c.watch.refuseAll(context.Cause(c.closing))
	}
	c.deliver()
	c.changed.notify()
	if timeout := min(c.session.pollTimeout(), c.watch.pollTimeout()); timeout < c.timerAt {
		c.timerAt = timeout
		c.timer.Reset(timeout - now)
	}
	// The goroutine that is woken last runs first, on this thread, and a leave is what a successor waits for.
	c.obey(&c.watch.link, c.watch.hasRequest(), c.carryWatch)
	c.obey(&c.session.link, c.session.hasRequest(), c.carrySession)
}

// read runs a question under the lock.
func (c *connection) read(question func(now moment)) {
	c.turnstile.Lock()
	defer c.turnstile.Unlock()
	c.lock.Lock()
	defer c.lock.Unlock()
	question(readClock())
}

func (c *connection) deliver() {
	for len(c.session.seats.notices) > 0 {
		told := pop(&c.session.seats.notices)
		c.seats[told.key](told)
		if told.kind == warnNotice {
			c.warn(told.cause)
		} else if told.kind == goneNotice {
			delete(c.seats, told.key)
		}
	}
	for len(c.watch.news) > 0 {
		told := pop(&c.watch.news)
		c.inboxes[told.number].post(told)
		if told.refusal != nil {
			delete(c.inboxes, told.number)
		}
	}
}

// warn logs on another goroutine, since the log's handler is user code and may block.
func (c *connection) warn(cause error) {
	go c.config.Logger.Warn("tenure: still trying", "error", cause)
}

// await tests the condition under the lock, at first and after each signal, until it holds or ctx is done.
func (c *connection) await(ctx context.Context, s *signal, condition func() bool) error {
	for {
		var woken <-chan struct{}
		c.read(func(moment) {
			if !condition() {
				woken = s.next()
			}
		})
		if woken == nil {
			return nil
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitBroker waits up to a lease. After that the broker frees a place by itself, or is told once it can be reached.
func (c *connection) awaitBroker(confirmed <-chan struct{}) {
	select {
	case <-confirmed:
	case <-time.After(c.config.Lease):
	}
}

// A signal is a condition variable that can be selected on. Its methods need the lock.
type signal struct{ waiting chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) notify() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// A courier calls user code in order, on a goroutine that exists only while there are calls. The first is being made.
type courier = []func()

// post needs the lock.
func (c *connection) post(calls *courier, call func()) {
	if *calls = append(*calls, call); len(*calls) == 1 {
		go c.run(calls, call)
	}
}

// run makes one call and starts the next, even after a panic or runtime.Goexit.
func (c *connection) run(calls *courier, call func()) {
	defer func() {
		if thrown := recover(); thrown != nil {
			c.config.Logger.Error("tenure: a callback panicked", "panic", thrown, "stack", string(debug.Stack()))
		}
		c.read(func(moment) {
			if pop(calls); len(*calls) > 0 {
				go c.run(calls, (*calls)[0])
			}
		})
	}()
	call()
}

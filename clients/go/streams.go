package tenure

import (
	"context"
	"io"
	"os"
	"strings"

	"google.golang.org/grpc"

	pb "tenure.example/tenure/tenurev1"
)

type carrierKey struct {
	link    *link
	attempt uint32
}

// A carrier runs one stream, on a connection of its own.
type carrier struct {
	stream
	ctx      context.Context
	abandon  context.CancelFunc
	sendable chan struct{} // Closed when the stream is abandoned.
}

// obey needs the lock. It carries out a link's orders, and wakes the sender of its current stream if there is a request.
func (c *connection) obey(l *link, hasRequest bool, carry func(*carrier)) {
	for len(l.orders) > 0 {
		switch order := pop(&l.orders).(type) {
		case connectOrder:
			opened := &carrier{stream: stream(order), sendable: make(chan struct{}, 1)}
			opened.ctx, opened.abandon = context.WithCancel(context.Background())
			c.carriers[carrierKey{l, order.attempt}] = opened
			go carry(opened)
			c.refresh()
		case abandonOrder:
			key := carrierKey{l, order.attempt}
			c.carriers[key].abandon()
			close(c.carriers[key].sendable)
			delete(c.carriers, key)
		case warnOrder:
			c.warn(order.cause)
		}
	}
	if hasRequest {
		select {
		case c.carriers[carrierKey{l, l.current.attempt}].sendable <- struct{}{}:
		default:
		}
	}
}

func (c *connection) carrySession(carrier *carrier) {
	var first *pb.SessionRequest
	c.step(func(now moment) { first = c.session.open(now, carrier.attempt) })
	if c.places[carrier.address.entry].socket != "" && !c.config.Untied {
		first.Open.Process = thisProcess()
	}
	apply := func(now moment, response *pb.SessionResponse) {
		if warning := response.GetOpened().GetTieWarning(); warning != "" {
			// The log's handler is user code and may block.
			c.tieWarning.Do(func() { go c.config.Logger.Warn("tenure: " + warning) })
		}
		c.session.handleResponse(now, carrier.attempt, response)
	}
	cause := converse(c, carrier, &c.session.link, pb.LeadershipClient.Session, first, c.session.pollRequest, apply)
	c.step(func(now moment) { c.session.handleEnd(now, carrier.attempt, cause) })
}

func (c *connection) carryWatch(carrier *carrier) {
	next := func(moment) *pb.WatchRequest { return c.watch.pollRequest() }
	apply := func(now moment, response *pb.WatchResponse) {
		if response.Limits != nil {
			c.session.noteAnswer(now, carrier.address, nil)
		}
		c.watch.handleResponse(now, carrier.attempt, response)
	}
	cause := converse(c, carrier, &c.watch.link, pb.LeadershipClient.Watch, nil, next, apply)
	c.step(func(now moment) {
		// The end of an abandoned stream says nothing about its broker.
		if c.watch.link.find(carrier.attempt) != nil {
			c.session.noteAnswer(now, carrier.address, cause)
			c.watch.handleEnd(now, carrier.attempt, cause)
		}
	})
}

// converse runs a stream until it ends, and says why it has. It calls next and apply under the lock.
func converse[Request, Response any](
	c *connection,
	carrier *carrier,
	link *link,
	method func(pb.LeadershipClient, context.Context, ...grpc.CallOption) (grpc.BidiStreamingClient[Request, Response], error),
	first *Request,
	next func(moment) *Request,
	apply func(moment, *Response),
) error {
	channel, err := c.connect(carrier.address)
	if err != nil {
		return err
	}
	context.AfterFunc(carrier.ctx, func() { _ = channel.Close() })
	call, err := method(pb.NewLeadershipClient(channel), channel.withHeaders(carrier.ctx))
	if err != nil {
		return channel.explain(err, nil)
	}
	// Send may block, so it has a goroutine of its own. That takes each request when the stream has room, so none waits
	// in a queue while its stamp grows old. Recv reports why a Send failed.
	go func() {
		for request := first; request == nil || call.Send(request) == nil; {
			if _, isOpen := <-carrier.sendable; !isOpen {
				return
			}
			c.step(func(now moment) {
				if request = nil; link.isCurrent(carrier.attempt) {
					request = next(now)
				}
			})
		}
	}()
	for {
		response, err := call.Recv()
		if err == io.EOF {
			return unreachable(channel.label, "it ended the stream")
		} else if err != nil {
			return channel.explain(err, call.Trailer())
		}
		c.step(func(now moment) { apply(now, response) })
	}
}

// thisProcess has only the pid without Linux's /proc, and the broker then answers with a warning.
func thisProcess() *pb.Process {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return &pb.Process{Pid: uint32(os.Getpid()), PidNamespace: namespace, BootId: strings.TrimSpace(string(boot))}
}

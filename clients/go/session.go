package tenure

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "tenure.example/tenure/tenurev1"
)

// idlePatience is how long a broker may stay silent, at least, while no candidacy is at stake.
const idlePatience = 2 * time.Second

// settings are the options on which decisions depend.
type settings struct {
	entries           int    // How many the list of brokers has.
	pinnedCluster     string // The cluster id, if the user has given one.
	id                string
	lease, stopMargin time.Duration
	salt              [16]byte // Random bytes.
}

// A session is the client's side of the contract's numbered rules, without I/O. It keeps the deadline, and joins the
// link, the outbox and the seats.
//
// After each input, carry out the orders and the notices. Send what pollRequest gives on the current stream, and call
// handleTimeout at pollTimeout. Equal inputs give equal outputs, which the transcripts rely on.
type session struct {
	settings
	link           link
	outbox         outbox
	seats          seats
	limits         limits
	deadline       moment // Zero before the first lease, and from the moment that a lease is seen to have run out.
	isWithinMargin bool
	hasHadLease    bool
	hasHadSeat     bool
	cluster        string // The id that each call must insist on, once it is known.
	highestToken   uint64
	isClosing      bool   // It takes no new seats.
	giveUpAt       moment // Once it is closing and all work has stopped, it waits for the broker until then.
	outcome        error  // Why it is over, if it is: ErrClosed if all went well.
}

func newSession(s settings) *session {
	return &session{
		settings: s, link: newLink(s), outbox: newOutbox(), seats: newSeats(s),
		limits: leastLimits(s.lease / 5), cluster: s.pinnedCluster, giveUpAt: never,
	}
}

// isValid reports whether a term holds at this moment (rule 4).
func (s *session) isValid(now moment, key, token uint64) bool {
	grant := s.seats.grant(key, token)
	return grant != nil && !grant.isLost && now < s.deadline
}

// token returns the seat's token, if it leads at this moment. A latch says "no" a stop margin early (rule 11).
func (s *session) token(now moment, key uint64) (uint64, bool) {
	seat := s.seats.byKey[key]
	if seat == nil || seat.grant == nil || !s.isValid(now, key, seat.grant.token) {
		return 0, false
	}
	if seat.mode == latchMode && (seat.grant.isStopping || now >= s.deadline-s.stopMargin) {
		return 0, false
	}
	return seat.grant.token, true
}

// open returns the first request of a new stream.
func (s *session) open(now moment, attempt uint32) *pb.SessionRequest {
	open := &pb.Open{Lease: durationpb.New(s.lease), Attempt: attempt, HighestToken: s.highestToken}
	if now < s.deadline && s.seats.hasTerm() {
		open.TimeLeft = durationpb.New(s.deadline - now)
	}
	return &pb.SessionRequest{Open: open}
}

// hasRequest reports whether pollRequest may have something.
func (s *session) hasRequest() bool {
	return s.isTalking() && s.outbox.hasRequest(&s.seats, s.limits, s.wishes())
}

// pollRequest returns the next request for the current stream, if there is one. It counts as sent from now on.
func (s *session) pollRequest(now moment) *pb.SessionRequest {
	s.checkDeadline(now)
	if !s.isTalking() {
		return nil
	}
	return s.outbox.pollRequest(now, &s.seats, s.limits, s.wishes())
}

func (s *session) pollTimeout() moment {
	timeout := min(s.seats.pollTimeout(), s.giveUpAt, s.link.pollTimeout())
	if s.isTalking() {
		timeout = min(timeout, s.outbox.pollTimeout(s.patience()))
	}
	if s.deadline == 0 {
		return timeout
	}
	if s.isWithinMargin {
		return min(timeout, s.deadline)
	}
	return min(timeout, s.deadline-s.stopMargin)
}

// start looks for a broker, as soon as there are addresses.
func (s *session) start(now moment) {
	if s.outcome == nil && s.link.current == nil {
		s.link.search(now)
	}
}

// enter takes a seat, which joins its group as soon as the session holds a lease.
func (s *session) enter(now moment, join *pb.Join, mode mode) (key uint64) {
	s.input(now, func() {
		refusal := s.admit(join)
		if refusal == nil && !s.hasHadSeat {
			s.hasHadSeat = true
			// A handover is fastest between two clients of one broker, so rivals prefer the same.
			s.link.prefer(now, join.Group)
			s.start(now)
		}
		key = s.seats.enter(now, join, mode, refusal)
	})
	return key
}

func (s *session) publish(now moment, key uint64, value string) (err error) {
	s.input(now, func() {
		if err = checkText("value", value, s.limits.valueBytes); err == nil {
			err = s.seats.publish(key, value)
		}
	})
	return err
}

// resign gives the seat up. If work holds its term, that work is told to stop, and the term lasts until it has.
func (s *session) resign(now moment, key uint64) { s.input(now, func() { s.seats.resign(now, key) }) }

// hold keeps a latch's term for one piece of work until release, if the latch leads.
func (s *session) hold(now moment, key uint64) (token uint64, leads bool) {
	s.input(now, func() {
		if token, leads = s.token(now, key); leads {
			s.seats.hold(key)
		}
	})
	return token, leads
}

func (s *session) release(now moment, key, token uint64) {
	s.input(now, func() { s.seats.release(now, key, token) })
}

func (s *session) listenerReturned(now moment, key, token uint64) {
	s.input(now, func() { s.seats.listenerReturned(now, key, token) })
}

// close resigns every seat and takes no more. The session finishes when all work has stopped and the broker has
// confirmed that, or one lease after the work has stopped.
func (s *session) close(now moment) {
	s.input(now, func() {
		if !s.isClosing {
			s.isClosing = true
			s.seats.resignAll(now)
		}
	})
}

// finish ends the session at once, without a word to the broker.
func (s *session) finish(now moment, cause error) {
	if s.outcome == nil {
		s.link.stop()
		s.seats.dropAll(now, cause)
		s.deadline, s.giveUpAt, s.outcome = 0, never, cause
	}
}

// learnCluster takes the first id that a broker gives, unless the client has one.
func (s *session) learnCluster(id string) { s.cluster = cmp.Or(s.cluster, id) }

func (s *session) handleTimeout(now moment) {
	s.input(now, func() {
		s.seats.handleTimeout(now)
		if s.isTalking() && s.outbox.handleTimeout(now, s.patience()) {
			s.link.doubt(now)
		}
		s.link.handleTimeout(now, s.hurry())
	})
}

func (s *session) handleResponse(now moment, attempt uint32, response *pb.SessionResponse) {
	s.input(now, func() {
		if speaker := s.link.find(attempt); speaker != nil {
			s.apply(now, speaker, response)
		}
	})
}

// handleEnd is for a stream that has ended, or could not be opened.
func (s *session) handleEnd(now moment, attempt uint32, cause error) {
	s.input(now, func() {
		if s.link.ended(now, attempt, cause, s.hurry()) {
			s.checkRefusals(now)
		}
	})
}

// noteAnswer takes how an address has answered a lookup or an observer, which may show that the store has been replaced.
func (s *session) noteAnswer(now moment, from address, err error) {
	if !isUnserved(err) {
		err = nil
	}
	s.input(now, func() {
		s.link.note(from, err)
		s.checkRefusals(now)
	})
}

// input first looks at the deadline, so that nothing late revives a candidacy (rule 5).
func (s *session) input(now moment, act func()) {
	s.checkDeadline(now)
	act()
	if !s.isClosing || s.outcome != nil || s.seats.holds > 0 {
		return
	}
	s.giveUpAt = min(s.giveUpAt, now+s.lease)
	// A leave after "lost" gets no answer of its own, so only a later renewal shows that it has arrived.
	hasUndelivered := s.link.current != nil && (len(s.seats.leaves) > 0 || s.outbox.inFlight() > 0)
	if s.giveUpAt <= now || (len(s.seats.candidacies) == 0 && !hasUndelivered) {
		s.finish(now, ErrClosed)
	}
}

func (s *session) apply(now moment, speaker *stream, response *pb.SessionResponse) {
	if opened := response.Opened; opened != nil {
		s.learnCluster(opened.ClusterId)
		if opened.ClusterId != s.cluster {
			s.handleEnd(now, speaker.attempt, mismatch(speaker.address.text, opened.ClusterId, "this client", s.cluster))
			return
		}
		s.limits.update(opened.Limits)
	}
	if s.link.heard(speaker) {
		s.outbox = newOutbox()
		s.seats.restart()
	}
	for _, event := range response.Events {
		s.highestToken = max(s.highestToken, event.GetElected().GetToken())
		s.seats.apply(now, event, s.isWithinMargin)
	}
	s.outbox.heard(now, response.Renewed)
	// Rule 3. A stamp from the future or a promise beyond the lease is not believed.
	if renewed := response.Renewed; renewed != nil && renewed.Stamp <= uint64(now) {
		deadline := moment(renewed.Stamp) + min(duration(renewed.ValidFor), s.lease)*99/100
		if deadline > max(now, s.deadline) {
			s.deadline, s.hasHadLease = deadline, true
			s.link.succeeded()
			s.checkDeadline(now)
		}
	}
}

func (s *session) checkDeadline(now moment) {
	if s.deadline != 0 && s.deadline <= now {
		s.deadline = 0
		s.seats.expireAll(now)
	}
	wasWithin := s.isWithinMargin
	s.isWithinMargin = s.deadline != 0 && s.deadline-s.stopMargin <= now
	if s.isWithinMargin && !wasWithin {
		s.seats.stopAll(now)
	}
}

// checkRefusals acts only when all brokers refuse the client and no deadline runs. One stray broker of another cluster
// must not draw the client away, and neither may a store that has never heard of terms that the client still holds.
func (s *session) checkRefusals(now moment) {
	refusals := s.link.refusals()
	if len(refusals) == 0 || s.deadline != 0 {
		return
	}
	isPinned, found := s.pinnedCluster != "", otherCluster(refusals[0])
	allAgree := !slices.ContainsFunc(refusals, func(refusal error) bool { return otherCluster(refusal) != found })
	isReplaced := allAgree && found != ""
	if isReplaced && !isPinned {
		s.cluster = found
		s.link.forgetRefusals()
	} else if isReplaced || (!s.hasHadLease && (isPinned || allAgree)) {
		s.finish(now, refusals[0])
	}
}

// admit says why a seat cannot be taken, if it cannot.
func (s *session) admit(join *pb.Join) error {
	if s.outcome != nil || s.isClosing {
		return cmp.Or(s.outcome, ErrClosed)
	}
	return cmp.Or(
		checkText("group name", join.Group, s.limits.nameBytes),
		checkText("id", join.Id, s.limits.nameBytes),
		checkText("value", join.Value, s.limits.valueBytes),
	)
}

// isTalking is false during a search: a broker that accepts a trial covers only renewals from before that (rule 7).
func (s *session) isTalking() bool { return s.link.current != nil && !s.link.isSearching() }

func (s *session) wishes() wishes {
	return wishes{hasDeadline: s.deadline != 0, wantsReceipt: s.giveUpAt != never}
}

func (s *session) hurry() time.Duration {
	if s.deadline == 0 || len(s.seats.candidacies) == 0 {
		return noHurry
	}
	return s.limits.patience
}

func (s *session) patience() time.Duration {
	return min(s.hurry(), max(s.limits.patience, idlePatience))
}

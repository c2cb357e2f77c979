package tenure

import (
	"container/heap"
	"encoding/binary"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "tenure.example/tenure/tenurev1"
)

const refusalWarningPeriod = 10 * time.Second

// seats keeps the life of each seat, without I/O. A key that is gone is ignored.
//
// Invariant: a term is left only when no work holds it and a latch's stop margin is over, or when the deadline has
// passed (rules 10 and 11, G9).
type seats struct {
	notices             []notice
	stopMargin          time.Duration
	salt                [16]byte // Each secret is this and the candidacy's number.
	byKey               map[uint64]*seat
	candidacies         map[uint64]*seat // Those that have been sent and not been answered with "lost", by number.
	offers              map[uint64]offer // The offers that some of those candidacies answer, by number.
	resumes, leaves     []uint64
	queue               []*seat
	wakeUps             wakeUps
	holds               int // Of all terms together.
	lastKey, lastNumber uint64
	quietUntil          moment
}

func newSeats(s settings) seats {
	return seats{
		stopMargin: s.stopMargin, salt: s.salt, byKey: map[uint64]*seat{}, candidacies: map[uint64]*seat{}, offers: map[uint64]offer{},
	}
}

// grant returns the seat's term, if that has this token.
func (s *seats) grant(key, token uint64) *grant {
	if seat := s.byKey[key]; seat != nil && seat.grant != nil && seat.grant.token == token {
		return seat.grant
	}
	return nil
}

func (s *seats) hasTerm() bool {
	for _, seat := range s.byKey {
		if seat.grant != nil {
			return true
		}
	}
	return false
}

func (s *seats) pollTimeout() moment {
	if len(s.wakeUps) == 0 {
		return never
	}
	return s.wakeUps[0].at
}

// enter takes a seat, which is dismissed at once if there is a refusal.
func (s *seats) enter(now moment, join *pb.Join, mode mode, refusal error) uint64 {
	s.lastKey++
	seat := &seat{key: s.lastKey, join: join, mode: mode}
	s.byKey[seat.key] = seat
	if refusal != nil {
		s.dismiss(seat, refusal)
	}
	s.advance(now, seat)
	return seat.key
}

func (s *seats) publish(key uint64, value string) error {
	seat := s.byKey[key]
	if seat == nil || (seat.isDismissed && seat.grant == nil) {
		return ErrClosed
	}
	seat.join.Value = value
	if seat.liveNumber() != 0 {
		s.enqueue(seat)
	}
	return nil
}

// resign gives the seat up. The user vouches for all work but that which holds the term.
func (s *seats) resign(now moment, key uint64) {
	seat := s.byKey[key]
	if seat == nil {
		return
	}
	s.stop(now, seat, Resigned, 0)
	s.dismiss(seat, ErrClosed)
	if seat.grant != nil {
		seat.grant.marginUntil, seat.grant.listenerUntil = now, now
	} else {
		s.leave(seat)
	}
	s.advance(now, seat)
}

// hold adds a hold to the seat's term, which it must have.
func (s *seats) hold(key uint64) {
	s.byKey[key].grant.holds++
	s.holds++
}

// release says that one piece of work which held this term has returned. A seat of termMode is given up with that.
func (s *seats) release(now moment, key, token uint64) {
	grant := s.grant(key, token)
	if grant == nil || grant.holds == 0 {
		return
	}
	grant.holds--
	s.holds--
	if seat := s.byKey[key]; seat.mode == termMode {
		s.resign(now, key)
	} else {
		s.advance(now, seat)
	}
}

// listenerReturned says that a latch's listener has dealt with the loss of this term.
func (s *seats) listenerReturned(now moment, key, token uint64) {
	if grant := s.grant(key, token); grant != nil && grant.isStopping {
		grant.listenerUntil = now
		s.advance(now, s.byKey[key])
	}
}

func (s *seats) resignAll(now moment) {
	for _, key := range sortedKeys(s.byKey) {
		s.resign(now, key)
	}
}

// stopAll is for when the stop margin before the deadline has begun.
func (s *seats) stopAll(now moment) {
	for _, key := range sortedKeys(s.byKey) {
		s.stop(now, s.byKey[key], Expired, 0)
	}
}

// expireAll is for when the deadline has passed, which ends every candidacy whatever its work does (rule 5).
func (s *seats) expireAll(now moment) {
	for _, key := range sortedKeys(s.byKey) {
		seat := s.byKey[key]
		s.stop(now, seat, Expired, 0)
		s.leave(seat)
		s.advance(now, seat)
	}
}

// dropAll forgets every seat, without a word to the broker.
func (s *seats) dropAll(now moment, cause error) {
	clear(s.candidacies)
	clear(s.offers)
	for _, key := range sortedKeys(s.byKey) {
		seat := s.byKey[key]
		seat.candidacies, seat.shards = 0, nil
		s.stop(now, seat, Expired, 0)
		s.dismiss(seat, cause)
		s.leave(seat)
		s.advance(now, seat)
	}
	s.wakeUps = nil
}

func (s *seats) handleTimeout(now moment) {
	for s.pollTimeout() <= now {
		if seat := s.byKey[heap.Pop(&s.wakeUps).(wakeUp).key]; seat != nil {
			s.advance(now, seat)
		}
	}
}

// restart prepares for a new stream, on which the resumes say what the leaves would have said.
func (s *seats) restart() { s.resumes, s.leaves = sortedKeys(s.candidacies), nil }

func (s *seats) takeResumes(room int) (resumes []*pb.Resume) {
	for len(resumes) < room && len(s.resumes) > 0 {
		number := pop(&s.resumes)
		seat := s.candidacies[number]
		if seat == nil {
			continue
		}
		standing := pb.Standing_STANDING_WAITING
		switch {
		case seat.place.number == number:
		case seat.liveNumber() != number:
			standing = pb.Standing_STANDING_ENDED
		case seat.grant != nil:
			standing = pb.Standing_STANDING_LEADING
		}
		resumes = append(resumes, &pb.Resume{Join: s.joinOf(seat, number), Standing: standing})
	}
	return resumes
}

func (s *seats) takeLeaves(room int) (leaves []*pb.Leave) {
	for len(leaves) < room && len(s.leaves) > 0 {
		number := pop(&s.leaves)
		seat := s.candidacies[number]
		leaves = append(leaves, &pb.Leave{Candidacy: number, Failed: seat != nil && seat.hasFailed})
	}
	return leaves
}

func (s *seats) takeEntries(now moment, room int) (joins []*pb.Join, values []*pb.Publish) {
	for len(joins)+len(values) < room && len(s.queue) > 0 {
		seat := pop(&s.queue)
		seat.isQueued = false
		if seat.liveNumber() != 0 {
			values = append(values, &pb.Publish{Candidacy: seat.number, Value: seat.join.Value})
		} else if seat.wantsToJoin() && seat.retryAt <= now {
			s.lastNumber++
			number, offer := s.lastNumber, seat.offer
			switch seat.offer = nil; {
			case offer != nil:
				seat.number, seat.isTold, s.offers[number] = number, true, *offer
			case seat.join.Membership != nil:
				seat.place = rosterPlace{number: number}
			default:
				seat.number, seat.isTold = number, false
			}
			seat.candidacies++
			s.candidacies[number] = seat
			joins = append(joins, s.joinOf(seat, number))
		}
	}
	return joins, values
}

// apply takes an event. A term that is granted within the stop margin is told to stop at once.
func (s *seats) apply(now moment, event *pb.Event, isWithinMargin bool) {
	seat := s.candidacies[event.Candidacy]
	if seat == nil {
		return
	}
	isLive, isPlace := seat.liveNumber() == event.Candidacy, seat.place.number == event.Candidacy
	switch {
	case event.GetLost() != nil:
		seat.candidacies--
		delete(s.candidacies, event.Candidacy)
		delete(s.offers, event.Candidacy)
		if isLive {
			s.applyLoss(now, seat, event.GetLost())
		} else if isPlace {
			s.losePlace(now, seat, event.GetLost())
		}
		s.advance(now, seat)
		if seat.member != nil {
			s.advance(now, seat.member)
		}
	case isPlace:
		s.applyToPlace(now, seat, event)
	case !isLive:
	case event.GetWaiting() != nil && seat.grant == nil && !seat.isTold:
		seat.isTold, seat.refusal, seat.retryAt = true, nil, 0
		s.tell(seat, notice{kind: waitingNotice})
	case event.GetElected() != nil && seat.grant == nil:
		seat.grant, seat.refusal, seat.retryAt = &grant{token: event.GetElected().Token}, nil, 0
		if seat.mode == termMode {
			s.hold(seat.key)
		}
		if seat.wantsSlot() {
			s.tell(seat, notice{kind: slotNotice, shard: s.offers[event.Candidacy].shard})
		}
		s.tell(seat, notice{kind: electedNotice, token: seat.grant.token})
		if isWithinMargin {
			s.stop(now, seat, Expired, 0)
		}
	case event.GetStop() != nil && seat.grant != nil:
		s.applyStop(now, seat, Reason(event.GetStop().Reason), duration(event.GetStop().Grace))
	}
}

func (s *seats) applyStop(now moment, seat *seat, reason Reason, grace time.Duration) {
	s.stop(now, seat, reason, grace)
	if reason == Evicted {
		s.dismiss(seat, fmt.Errorf("%w from %q", Evicted, seat.join.Group))
	}
}

func (s *seats) applyLoss(now moment, seat *seat, lost *pb.Lost) {
	s.applyStop(now, seat, Reason(lost.Reason), 0)
	s.applyRefusal(now, seat, lost)
	if seat.grant != nil {
		seat.grant.isLost = true
		s.tell(seat, notice{kind: lostNotice})
	} else {
		s.leaveGroup(seat)
	}
}

// applyRefusal keeps the seat out if it was refused. A shard's final refusal ends its member too.
func (s *seats) applyRefusal(now moment, seat *seat, lost *pb.Lost) {
	if Reason(lost.Reason) != Refused {
		return
	}
	refusal := joinRefused(seat.join.Group, codes.Code(lost.Code), lost.Message)
	if lost.RetryAfter != nil {
		s.postpone(now, seat, refusal, now+duration(lost.RetryAfter))
		return
	}
	s.dismiss(seat, refusal)
	if seat.member != nil {
		s.dismiss(seat.member, refusal)
	}
}

// advance takes the seat's next step: it leaves if its work has stopped, and then joins again or is forgotten.
func (s *seats) advance(now moment, seat *seat) {
	if s.byKey[seat.key] == nil {
		return
	}
	mustLeave := seat.isDismissed
	if g := seat.grant; g != nil {
		mustLeave = g.holds == 0 && g.isStopping && max(g.marginUntil, g.listenerUntil) <= now
	}
	if mustLeave {
		s.leave(seat)
		s.resignShards(now, seat)
	}
	if seat.wantsToJoin() {
		s.enqueue(seat)
	} else if seat.number == 0 && seat.isDismissed && seat.candidacies == 0 {
		delete(s.byKey, seat.key)
		if seat.member != nil {
			delete(seat.member.shards, seat.key)
		}
		s.tell(seat, notice{kind: goneNotice})
	}
}

// stop tells the seat's work to stop, if it leads and has not been told.
func (s *seats) stop(now moment, seat *seat, reason Reason, grace time.Duration) {
	g := seat.grant
	if g == nil || g.isStopping {
		return
	}
	g.isStopping = true
	if seat.mode == latchMode {
		g.marginUntil, g.listenerUntil = now+s.stopMargin, now+grace
		heap.Push(&s.wakeUps, wakeUp{g.marginUntil, seat.key})
		heap.Push(&s.wakeUps, wakeUp{max(g.marginUntil, g.listenerUntil), seat.key})
	}
	s.tell(seat, notice{kind: stopNotice, token: g.token, reason: reason})
	// A slot's holder has had its turn. If it stayed on the roster, it would be offered the next slot too.
	s.leaveRoster(seat)
}

// leave gives the seat's places up now. A term must have been told to stop.
func (s *seats) leave(seat *seat) {
	s.leaveRoster(seat)
	s.leaveGroup(seat)
}

func (s *seats) leaveGroup(seat *seat) {
	if seat.number != 0 {
		s.leaves = append(s.leaves, seat.number)
	}
	if seat.grant != nil {
		s.holds -= seat.grant.holds
		if !seat.grant.isLost {
			s.tell(seat, notice{kind: lostNotice})
		}
		if seat.mode == termMode {
			s.dismiss(seat, ErrClosed)
		}
	}
	seat.number, seat.grant = 0, nil
	// An offer is good for one candidacy.
	if seat.member != nil {
		s.dismiss(seat, ErrClosed)
	}
}

func (s *seats) postpone(now moment, seat *seat, refusal error, until moment) {
	if s.quietUntil <= now {
		s.quietUntil = now + refusalWarningPeriod
		s.tell(seat, notice{kind: warnNotice, cause: refusal})
	}
	seat.refusal, seat.retryAt = refusal, until
	heap.Push(&s.wakeUps, wakeUp{until, seat.key})
}

func (s *seats) dismiss(seat *seat, cause error) {
	if !seat.isDismissed {
		seat.isDismissed = true
		s.tell(seat, notice{kind: dismissedNotice, cause: cause})
	}
}

func (s *seats) enqueue(seat *seat) {
	if !seat.isQueued {
		seat.isQueued = true
		s.queue = append(s.queue, seat)
	}
}

func (s *seats) tell(seat *seat, told notice) {
	told.key = seat.key
	s.notices = append(s.notices, told)
}

func (s *seats) joinOf(seat *seat, number uint64) *pb.Join {
	join := proto.CloneOf(seat.join)
	join.Candidacy, join.Secret = number, binary.BigEndian.AppendUint64(s.salt[:], number)
	if offer, answers := s.offers[number]; answers {
		offer.answer(join)
	}
	return join
}

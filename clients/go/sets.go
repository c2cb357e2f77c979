package tenure

// The seats of a set's members join its roster, and then stand for what the broker offers (rules 12 to 14). A member
// of a spread set gets a new seat for each offer. A member that wants a slot stands for it with its own seat.

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "tenure.example/tenure/tenurev1"
)

// How long a member stays out after a broker that knows no sets has elected it on the roster.
const oldBrokerPause = 5 * time.Second

// A rosterPlace is a member's candidacy on the roster. Its number is zero while there is none.
type rosterPlace struct {
	number uint64
	isTold bool
}

type offer struct {
	member uint64 // The number of the candidacy on the roster that got the offer.
	shard  uint32
}

// answer turns a member's join into the join for this shard or slot. A shard's seat has the shard's name already.
func (o offer) answer(join *pb.Join) {
	if join.Membership != nil {
		join.Group = shardName(join.Group, int(o.shard))
	}
	join.Membership, join.Member = nil, o.member
}

func shardName(set string, shard int) string { return fmt.Sprintf("%s/%d", set, shard) }

// fail has a shard's leave say that its task has failed. It must come before the term is released.
func (s *seats) fail(key uint64) {
	if seat := s.byKey[key]; seat != nil && seat.member != nil {
		seat.hasFailed = true
	}
}

// applyToPlace takes an event, other than "lost", of the seat's candidacy on the roster.
func (s *seats) applyToPlace(now moment, member *seat, event *pb.Event) {
	switch {
	case member.grant != nil:
	case event.GetWaiting() != nil && !member.place.isTold:
		member.place.isTold, member.refusal, member.retryAt = true, nil, 0
		s.tell(member, notice{kind: waitingNotice})
	case event.GetOffer() != nil:
		member.refusal, member.retryAt = nil, 0
		s.takeOffer(now, member, offer{member: event.Candidacy, shard: event.GetOffer().Shard})
	case event.GetElected() != nil:
		refusal := joinRefused(member.join.Group, codes.FailedPrecondition, "this broker is too old for sets and slots")
		s.postpone(now, member, refusal, now+oldBrokerPause)
		s.leave(member)
	}
}

func (s *seats) takeOffer(now moment, member *seat, offered offer) {
	if member.wantsSlot() {
		s.leaveGroup(member)
		member.offer = &offered
		s.advance(now, member)
		return
	}
	s.lastKey++
	shard := &seat{key: s.lastKey, join: proto.CloneOf(member.join), mode: termMode, offer: &offered, member: member}
	offered.answer(shard.join)
	if member.shards == nil {
		member.shards = map[uint64]*seat{}
	}
	s.byKey[shard.key], member.shards[shard.key] = shard, shard
	s.tell(member, notice{kind: offeredNotice, offered: shard.key, shard: offered.shard})
	s.advance(now, shard)
}

// losePlace takes the member off the roster. Its terms go on, unless it may not join again.
func (s *seats) losePlace(now moment, member *seat, lost *pb.Lost) {
	s.leaveRoster(member)
	if Reason(lost.Reason) == Evicted {
		s.applyStop(now, member, Evicted, 0)
	}
	s.applyRefusal(now, member, lost)
}

func (s *seats) leaveRoster(member *seat) {
	if member.place.number != 0 {
		s.leaves = append(s.leaves, member.place.number)
	}
	member.place, member.offer = rosterPlace{}, nil
}

// resignShards gives up the seats of a member's shards. The member must have left, or it would be offered them again.
func (s *seats) resignShards(now moment, member *seat) {
	shards := member.shards
	member.shards = nil
	for _, key := range sortedKeys(shards) {
		s.resign(now, key)
	}
}

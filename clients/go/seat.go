package tenure

import pb "tenure.example/tenure/tenurev1"

type mode int

const (
	latchMode mode = iota // It says "no" as soon as it must stop, leaves a stop margin later, and then joins again.
	termMode              // It joins until it has had one term, which is held from the start.
)

type noticeKind int

// Each term brings electedNotice, stopNotice and lostNotice, once each and in that order.
const (
	waitingNotice noticeKind = iota
	offeredNotice            // This member of a spread set stands for a shard with a new seat, whose mode is termMode.
	slotNotice               // The term that the next notice announces is that of this slot.
	electedNotice
	stopNotice      // The work must stop. A latch says "no" from now on, and tells its listener that it has lost.
	lostNotice      // The term is no longer valid.
	warnNotice      // Log the cause: a group refuses the client for now.
	dismissedNotice // The seat will not join again. The cause is ErrClosed if nothing went wrong.
	goneNotice      // No broker holds a place for the seat, as far as the session will ever know. This is the last notice.
)

type notice struct {
	key     uint64
	kind    noticeKind
	token   uint64
	reason  Reason
	cause   error
	shard   uint32 // The shard of offeredNotice, or the slot of slotNotice.
	offered uint64 // The new seat of offeredNotice.
}

// A seat is the user's wish to lead a group. A series of candidacies serves it.
type seat struct {
	key         uint64
	join        *pb.Join // What its joins say, apart from the number and the secret.
	mode        mode
	number      uint64 // That of its present candidacy, or zero while it is out.
	isTold      bool   // The user has heard that this candidacy waits.
	grant       *grant // Set while it leads.
	isDismissed bool
	isQueued    bool  // It is among the seats that have a join or a value to send.
	candidacies int   // How many of the session's candidacies are this seat's, ended ones included.
	refusal     error // Its latest temporary refusal, until it has a place.
	retryAt     moment

	place     rosterPlace      // A member's candidacy on its set's roster. Its number is then that of its candidacy for a slot.
	offer     *offer           // The offer that its next join answers.
	shards    map[uint64]*seat // A member's seats for the shards that it was offered.
	member    *seat            // The member to which this seat's shard was offered.
	hasFailed bool
}

// A grant is a seat's term.
type grant struct {
	token      uint64
	holds      int // How many pieces of work hold it.
	isStopping bool
	// Once it is stopping: when the stop margin ends, and until when the loss listener is waited for.
	marginUntil, listenerUntil moment
	isLost                     bool // The broker has ended it, although its work may still be running.
}

// liveNumber returns the number of the seat's candidacy, or zero if that has ended.
func (s *seat) liveNumber() uint64 {
	if s.grant != nil && s.grant.isLost {
		return 0
	}
	return s.number
}

// wantsToJoin reports whether the seat has a join to send. A member that has its place joins only for a slot.
func (s *seat) wantsToJoin() bool {
	return s.number == 0 && !s.isDismissed && (s.place.number == 0 || s.offer != nil)
}

func (s *seat) wantsSlot() bool { return s.join.GetMembership().GetSlots() }

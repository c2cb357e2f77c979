package tenure

import (
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "tenure.example/tenure/tenurev1"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The README beside the transcripts explains their lines.
func TestTheTranscriptsAgree(t *testing.T) {
	var p *player
	played := map[string]int{}
	for i, line := range strings.Split(strings.TrimSpace(string(must(os.ReadFile("../../tests/suites/transcripts/transcripts.txt")))), "\n") {
		words := strings.Split(line, " ")
		if words[0] == "<" {
			if len(p.outputs) == 0 || p.outputs[0] != line[2:] {
				t.Fatalf("line %d is %q, but the outputs left are %q", i+1, line, p.outputs)
			}
			pop(&p.outputs)
			continue
		}
		if p != nil && len(p.outputs) > 0 {
			t.Fatalf("before line %d, the outputs %q are left", i+1, p.outputs)
		}
		if words[0] != ">" {
			p = newPlayer(words)
			played[words[0]]++
		} else if now := moment(number(words[1])); p.isWatch {
			p.stepWatch(now, words[2], words[3:])
		} else {
			p.stepSession(now, words[2], words[3:])
		}
	}
	equal(t, []bool{len(p.outputs) == 0, played["session"] > 0, played["watch"] > 0}, []bool{true, true, true})
}

type player struct {
	isWatch bool
	session *session
	watch   *watch
	outputs []string
}

func newPlayer(heading []string) *player {
	s := settings{
		entries: int(number(heading[1])), id: heading[2], lease: moment(number(heading[3])), stopMargin: moment(number(heading[4])),
		salt: [16]byte(must(hex.DecodeString(heading[5]))), pinnedCluster: given(heading[6]),
	}
	return &player{isWatch: heading[0] == "watch", session: newSession(s), watch: newWatch(s)}
}

func (p *player) say(words ...any) {
	p.outputs = append(p.outputs, strings.TrimSuffix(fmt.Sprintln(words...), "\n"))
}

func (p *player) stepSession(now moment, input string, args []string) {
	s := p.session
	switch input {
	case "addresses":
		s.link.setAddresses(parseAddresses(args))
	case "start":
		s.start(now)
	case "enter":
		p.say("key", s.enter(now, decode(args[1], &pb.Join{}), map[string]mode{"latch": latchMode, "term": termMode}[args[0]]))
	case "publish":
		if err := s.publish(now, number(args[0]), given(args[1])); err != nil {
			p.say("error", showError(err))
		}
	case "resign":
		s.resign(now, number(args[0]))
	case "hold":
		if token, leads := s.hold(now, number(args[0])); leads {
			p.say("held", token)
		}
	case "release":
		s.release(now, number(args[0]), number(args[1]))
	case "fail":
		s.seats.fail(number(args[0]))
	case "listened":
		s.listenerReturned(now, number(args[0]), number(args[1]))
	case "close":
		s.close(now)
	case "learn":
		s.learnCluster(args[0])
	case "timeout":
		s.handleTimeout(now)
	case "response":
		s.handleResponse(now, uint32(number(args[0])), decode(args[1], &pb.SessionResponse{}))
	case "end":
		s.handleEnd(now, uint32(number(args[0])), parseError(args[1]))
	case "note":
		s.noteAnswer(now, parseAddresses(args[:1])[0], parseError(args[1]))
	case "open":
		p.sayRequest(s.open(now, uint32(number(args[0]))))
	case "poll":
		p.sayRequest(s.pollRequest(now))
	default:
		panic("unknown input " + input)
	}
	p.sayOrders(&s.link)
	for len(s.seats.notices) > 0 {
		told := pop(&s.seats.notices)
		p.say(append([]any{told.key}, map[noticeKind][]any{
			waitingNotice:   {"waiting"},
			offeredNotice:   {"offered", told.offered, told.shard},
			slotNotice:      {"slot", told.shard},
			electedNotice:   {"elected", told.token},
			stopNotice:      {"stop", told.token, told.reason},
			lostNotice:      {"lost"},
			warnNotice:      {"warn", showError(told.cause)},
			dismissedNotice: {"dismissed", showError(told.cause)},
			goneNotice:      {"gone"},
		}[told.kind]...)...)
	}
	p.sayState(now)
}

func (p *player) sayState(now moment) {
	s := p.session
	var refusal error
	var answers []any
	for _, key := range sortedKeys(s.seats.byKey) {
		if seat := s.seats.byKey[key]; refusal == nil && !seat.isDismissed {
			refusal = seat.refusal
		}
		if token, leads := s.token(now, key); leads {
			yeses := 0
			for _, at := range []moment{s.deadline - s.stopMargin - 1, s.deadline - s.stopMargin, s.deadline - 1, s.deadline} {
				if _, leads := s.token(max(at, now), key); leads {
					yeses++
				}
			}
			answers = append(answers, fmt.Sprintf("%d:%d:%d", key, token, yeses))
		}
	}
	state := []any{"state", showTime(s.pollTimeout()), showTime(s.deadline), shown(s.cluster)}
	p.say(slices.Concat(state, []any{showError(s.link.trouble), showError(refusal), showError(s.outcome)}, answers)...)
}

func (p *player) stepWatch(now moment, input string, args []string) {
	w := p.watch
	switch input {
	case "addresses":
		w.link.setAddresses(parseAddresses(args))
	case "subscribe":
		p.say("key", w.subscribe(now, args[1], args[0] == "prefix"))
	case "unsubscribe":
		w.unsubscribe(number(args[0]))
	case "timeout":
		w.handleTimeout(now)
	case "response":
		w.handleResponse(now, uint32(number(args[0])), decode(args[1], &pb.WatchResponse{}))
	case "end":
		w.handleEnd(now, uint32(number(args[0])), parseError(args[1]))
	case "poll":
		p.sayRequest(w.pollRequest())
	default:
		panic("unknown input " + input)
	}
	p.sayOrders(&w.link)
	for len(w.news) > 0 {
		switch told := pop(&w.news); {
		case told.refusal != nil:
			p.say(told.number, "refused", showError(told.refusal))
		case told.overview.Kind == "":
			p.say(told.number, showObservation(told.observation))
		default:
			words := []any{told.number, told.overview.Kind}
			for _, group := range slices.Sorted(maps.Keys(told.overview.Groups)) {
				words = append(words, group+"="+showObservation(told.overview.Groups[group]))
			}
			p.say(words...)
		}
	}
	p.say("state", showTime(w.pollTimeout()))
}

func (p *player) sayRequest(request proto.Message) {
	if request.ProtoReflect().IsValid() {
		p.say("request", shown(hex.EncodeToString(must(proto.Marshal(request)))))
	}
}

func (p *player) sayOrders(l *link) {
	for len(l.orders) > 0 {
		switch order := pop(&l.orders).(type) {
		case connectOrder:
			p.say("connect", order.attempt, fmt.Sprintf("%d=%s", order.address.entry, order.address.text))
		case abandonOrder:
			p.say("abandon", order.attempt)
		case warnOrder:
			p.say("warn", showError(order.cause))
		}
	}
}

func showObservation(seen Observation) string {
	if seen.State == Led {
		return fmt.Sprint("led:", seen.Leader.Token)
	}
	return string(seen.State)
}

func showError(err error) string {
	switch err {
	case nil:
		return "-"
	case ErrClosed:
		return "closed"
	}
	return strconv.Itoa(int(status.Code(err)))
}

func showTime(at moment) string {
	if at == 0 || at == never {
		return "-"
	}
	return fmt.Sprint(int64(at))
}

func shown(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

func given(word string) string {
	if word == "-" {
		return ""
	}
	return word
}

func number(word string) uint64 { return must(strconv.ParseUint(word, 10, 64)) }

func decode[M proto.Message](word string, message M) M {
	return must(message, proto.Unmarshal(must(hex.DecodeString(given(word))), message))
}

func parseAddresses(words []string) (addresses []address) {
	for _, word := range words {
		entry, text, _ := strings.Cut(word, "=")
		addresses = append(addresses, address{int(number(entry)), text})
	}
	return addresses
}

func parseError(word string) error {
	if found, isMismatch := strings.CutPrefix(word, "cluster:"); isMismatch {
		return mismatch("", found, "", "")
	}
	switch word {
	case "-":
		return nil
	case "absent":
		return brokerError{code: codes.Unavailable, isAbsent: true}
	}
	return fromBroker("", codes.Code(number(word)), "")
}

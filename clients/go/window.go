package tenure

import "time"

const maxEntries = 1000

// A window counts one stream's joins, leaves and values, until the answer to a later renewal shows that they arrived.
// A broker applies a stream's messages in order, so only a few may lie between it and a renewal.
type window struct {
	sent, asked, arrived int
	unanswered           []receipt
}

type receipt struct {
	stamp time.Duration
	sent  int
}

// room is how many entries the next message may hold.
func (w *window) room() int { return min(maxEntries, 2*maxEntries-(w.sent-w.arrived)) }

func (w *window) wantsRenewal() bool { return w.sent-w.asked >= maxEntries/2 }

func (w *window) renew(stamp time.Duration) {
	w.asked = w.sent
	w.unanswered = append(w.unanswered, receipt{stamp, w.sent})
}

func (w *window) answer(stamp time.Duration) {
	for len(w.unanswered) > 0 && w.unanswered[0].stamp <= stamp {
		w.arrived, w.unanswered = w.unanswered[0].sent, w.unanswered[1:]
	}
}

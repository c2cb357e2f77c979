package tenure

import "sync"

// A turnstile is a lock at which callers queue outside, so that the session's goroutines, which take inner directly,
// wait behind at most two of them. At a plain mutex a renewal would wait behind thousands of closing latches.
type turnstile struct{ outer, inner sync.Mutex }

func (t *turnstile) Lock() {
	t.outer.Lock()
	defer t.outer.Unlock()
	t.inner.Lock()
}

func (t *turnstile) Unlock() { t.inner.Unlock() }

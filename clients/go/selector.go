package tenure

import (
	"cmp"
	"context"
	"errors"
	"time"

	pb "tenure.example/tenure/tenurev1"
)

// How long a selector stays out after its task has failed. The pause doubles with each failure in a row.
const firstBackoff, longestBackoff = 100 * time.Millisecond, 5 * time.Second

// A Task is the work of one term. Its context is the term's: it must return soon after that is cancelled, and the
// successor starts when it has. Returning the context's error or cause is no failure.
type Task func(ctx context.Context, term *Term) error

// Select runs the task in each term, and queues again after each. After a failure it logs the error and backs off.
// It returns when ctx is done, the client is closed, or the candidate is evicted or refused for good, and says which.
// Each of these only cancels a running task's context: the term is held until the task has returned.
func (c *Client) Select(ctx context.Context, group string, task Task, options ...Option) error {
	return c.selectOne(ctx, c.newJoin(group, options), task, false)
}

// SelectOnce is like [Client.Select], but returns the task's error after one term.
func (c *Client) SelectOnce(ctx context.Context, group string, task Task, options ...Option) error {
	return c.selectOne(ctx, c.newJoin(group, options), task, true)
}

func (c *Client) selectOne(ctx context.Context, join *pb.Join, task Task, once bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.with(func(moment) { c.work++ })
	// All seats share the join, so a published value lasts.
	term := c.queueUp(ctx, join)
	defer func() {
		c.with(func(moment) { c.work-- })
		c.awaitBroker(term.view.gone)
	}()
	for backoff := time.Duration(0); ; term = c.queueUp(ctx, join) {
		ran, failure := term.run(ctx, task)
		if ran && once {
			return cmp.Or(failure, c.selectorsEnd(ctx, term))
		}
		if failure != nil {
			backoff = min(max(2*backoff, firstBackoff), longestBackoff)
			c.logFailure(term, failure)
		} else if ran {
			backoff = 0
		}
		if failure != nil && c.selectorsEnd(ctx, term) == nil {
			select {
			case <-time.After(backoff):
			case <-ctx.Done():
			case <-c.closing.Done():
			}
		}
		if end := c.selectorsEnd(ctx, term); end != nil {
			return end
		}
	}
}

func (c *Client) logFailure(term *Term, failure error) {
	c.config.Logger.Error("tenure: a task failed", "group", term.Group(), "error", failure)
}

// selectorsEnd says why a selector must not queue again after this term, if it must not.
func (c *Client) selectorsEnd(ctx context.Context, term *Term) (dismissal error) {
	c.read(func(moment) { dismissal = term.view.dismissal })
	if dismissal != ErrClosed {
		return dismissal
	}
	return cmp.Or(ctx.Err(), context.Cause(c.closing))
}

// run waits for the term, and releases it when the task has returned or panicked.
func (t *Term) run(ctx context.Context, task Task) (ran bool, failure error) {
	defer t.giveUp()
	defer context.AfterFunc(ctx, t.view.resign)()
	if t.await(ctx) != nil {
		return false, nil
	}
	return t.work(ctx, task)
}

// work runs the task in a term that has begun.
func (t *Term) work(ctx context.Context, task Task) (ran bool, failure error) {
	t.isTasks = true
	// A term can be over before this goroutine hears of it. That was no turn.
	if !t.Valid() || ctx.Err() != nil || t.view.client.closing.Err() != nil {
		return false, nil
	}
	err := task(t.Context(), t)
	if t.ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(t.ctx))) {
		return true, nil
	}
	return true, err
}

package tenure

import (
	"context"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "tenure.example/tenure/tenurev1"
)

const checkpointRetryPause = 100 * time.Millisecond

// lastSave numbers all saves of this process, so that the broker can drop one that a later save has overtaken.
var lastSave atomic.Uint64

// A Checkpoint is a group's one small durable value, which only its leader may write.
type Checkpoint struct {
	Value   string
	Token   uint64 // That of the term which saved it.
	SavedAt time.Time
}

// Checkpoint returns a group's checkpoint as anyone may see it, or nil if it has none. A leader uses [Term.Checkpoint].
func (c *Client) Checkpoint(ctx context.Context, group string) (*Checkpoint, error) {
	return c.getCheckpoint(ctx, group, 0)
}

func (c *Client) getCheckpoint(ctx context.Context, group string, token uint64) (*Checkpoint, error) {
	response, err := ask(ctx, c, pb.LeadershipClient.GetCheckpoint, &pb.GetCheckpointRequest{Group: group, Token: token}, 0)
	found := response.GetCheckpoint()
	if found == nil {
		return nil, err
	}
	return &Checkpoint{Value: found.Value, Token: found.Token, SavedAt: found.SavedAt.AsTime()}, nil
}

// Checkpoint returns the value that was last saved in this group, and whether there is one. No save of an earlier term
// can take effect after it has returned. It fails like [Term.Save].
func (t *Term) Checkpoint() (value string, found bool, err error) {
	err = t.whileValid(func(ctx context.Context) error {
		checkpoint, err := t.view.client.getCheckpoint(ctx, t.Group(), t.token)
		if checkpoint != nil {
			value, found = checkpoint.Value, true
		}
		return err
	})
	return value, found, err
}

// Save replaces the group's checkpoint with up to 4,096 bytes, and returns when they are on the store's disk. It keeps
// trying while no broker is available, and takes no context because it must still work after the term's is cancelled.
//
// The error's code is Aborted if the term is over. A save that has failed may still have taken effect, but never after
// a later save or a successor's read.
func (t *Term) Save(value string) error {
	if !utf8.ValidString(value) {
		return invalid("the checkpoint is not UTF-8")
	}
	request := &pb.SaveCheckpointRequest{Group: t.Group(), Token: t.token, Value: value, Sequence: lastSave.Add(1)}
	return t.whileValid(func(ctx context.Context) error {
		_, err := ask(ctx, t.view.client, pb.LeadershipClient.SaveCheckpoint, request, 0)
		return err
	})
}

// whileValid repeats a call while no broker is available, until the term is over.
func (t *Term) whileValid(call func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		_ = t.view.client.await(ctx, &t.view.changed, func() bool { return !t.isValid(readClock()) })
	}()
	for t.Valid() {
		if err := call(ctx); err == nil || (ctx.Err() == nil && status.Code(err) != codes.Unavailable) {
			return err
		}
		select {
		case <-time.After(checkpointRetryPause):
		case <-ctx.Done():
		}
	}
	return status.Errorf(codes.Aborted, "the term %d of %q is over", t.token, t.Group())
}

package tenure

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "tenure.example/tenure/tenurev1"
)

// ErrClosed is returned by a client or a latch that has been closed. Like all errors of this package, it has a code
// that [status.Code] reads.
var ErrClosed = status.Error(codes.Canceled, "tenure: closed")

// A Reason says why a term ends. It is the [context.Cause] of the term's context.
type Reason int32

// The contract explains each reason.
const (
	Resigned    = Reason(pb.Reason_REASON_RESIGNED)
	Expired     = Reason(pb.Reason_REASON_EXPIRED)
	Removed     = Reason(pb.Reason_REASON_REMOVED)
	Transferred = Reason(pb.Reason_REASON_TRANSFERRED)
	Evicted     = Reason(pb.Reason_REASON_EVICTED)
	Preempted   = Reason(pb.Reason_REASON_PREEMPTED)
	Rebalanced  = Reason(pb.Reason_REASON_REBALANCED)
	Refused     = Reason(pb.Reason_REASON_REFUSED)
)

// Error returns the reason's name, such as "expired".
func (r Reason) Error() string {
	return strings.ToLower(strings.TrimPrefix(pb.Reason(r).String(), "REASON_"))
}

// GRPCStatus gives every reason the code Aborted.
func (r Reason) GRPCStatus() *status.Status { return status.New(codes.Aborted, r.Error()) }

func invalid(format string, arguments ...any) error {
	return status.Errorf(codes.InvalidArgument, format, arguments...)
}

func fromBroker(address string, err error) error {
	failure := status.Convert(err)
	return status.Errorf(failure.Code(), "broker %s: %s", address, failure.Message())
}

func unavailable(why string) error { return status.Error(codes.Unavailable, why) }

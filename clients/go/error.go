package tenure

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "tenure.example/tenure/tenurev1"
)

// ErrClosed is returned by a client or a latch that has been closed. Like all errors of this package, it has a code
// that [status.Code] reads.
var ErrClosed = status.Error(codes.Canceled, "tenure: closed")

// ErrAnotherLeads is returned by [Client.TryLead] when its wait is over.
var ErrAnotherLeads = status.Error(codes.AlreadyExists, "tenure: another candidate leads")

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

// A brokerError is what went wrong with one address.
type brokerError struct {
	code         codes.Code
	message      string
	isAbsent     bool   // Nothing listens there.
	otherCluster string // The broker's cluster id, if that is not the client's.
}

func (e brokerError) Error() string              { return e.message }
func (e brokerError) GRPCStatus() *status.Status { return status.New(e.code, e.message) }

func fromBroker(address string, code codes.Code, message string) error {
	return brokerError{code: code, message: fmt.Sprintf("%s (from the broker at %s)", message, address)}
}

func unreachable(address string, cause any) error {
	return brokerError{code: codes.Unavailable, message: fmt.Sprintf("cannot reach the broker at %s: %v", address, cause)}
}

func joinRefused(group string, code codes.Code, message string) error {
	return brokerError{code: code, message: fmt.Sprintf("cannot join %q: %s", group, message)}
}

func silent(address string) error { return unreachable(address, "it does not answer") }

func mismatch(address, found, witness, expected string) error {
	message := fmt.Sprintf("the broker at %s belongs to cluster %s, but %s belongs to cluster %s", address, found, witness, expected)
	return brokerError{code: codes.FailedPrecondition, message: message, otherCluster: found}
}

func invalid(format string, arguments ...any) error {
	return status.Errorf(codes.InvalidArgument, format, arguments...)
}

// checkText refuses what would end the stream that all candidacies, or all observers, share. The broker judges the rest.
func checkText(name, text string, limit int) error {
	if len(text) > limit {
		return invalid("the %s has %d bytes, and the limit is %d", name, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return invalid("the %s is not UTF-8", name)
	}
	return nil
}

// isRefusal reports whether waiting cannot cure the error.
func isRefusal(err error) bool {
	code := status.Code(err)
	return code == codes.InvalidArgument || code == codes.FailedPrecondition ||
		code == codes.Unauthenticated || code == codes.PermissionDenied
}

// isUnserved reports whether the error is about the broker, which has then done nothing, and not about one call.
func isUnserved(err error) bool {
	return status.Code(err) == codes.Unavailable || otherCluster(err) != ""
}

func otherCluster(err error) string {
	var failure brokerError
	errors.As(err, &failure)
	return failure.otherCluster
}

// weight picks which of several brokers' errors is shown: a verdict says more than a failure, and that more than an absence.
func weight(err error) int {
	var failure brokerError
	switch {
	case errors.As(err, &failure) && failure.isAbsent:
		return 0
	case status.Code(err) == codes.Unavailable:
		return 1
	}
	return 2
}

//go:build !linux

package tenure

import (
	"sync"
	"time"

	pb "tenure.example/tenure/tenurev1"
)

var clock = struct {
	sync.Mutex
	last    time.Time
	elapsed time.Duration
}{last: time.Now()}

// now reads the lease clock. It advances by the larger step of the monotonic clock, which may stop while the machine
// is suspended, and the wall clock, which may step back.
func now() time.Duration {
	clock.Lock()
	defer clock.Unlock()
	reading := time.Now()
	clock.elapsed += max(reading.Sub(clock.last), reading.Round(0).Sub(clock.last.Round(0)))
	clock.last = reading
	return clock.elapsed
}

// Only Linux processes can be tied to a session.
func thisProcess() (*pb.Process, error) { return nil, nil }

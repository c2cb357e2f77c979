package tenure

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	pb "tenure.example/tenure/tenurev1"
)

// now reads the lease clock. Go's own monotonic clock stops while the machine is suspended.
func now() time.Duration {
	var reading unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &reading); err != nil {
		panic("tenure: cannot read CLOCK_BOOTTIME: " + err.Error())
	}
	return time.Duration(reading.Nano())
}

func thisProcess() (*pb.Process, error) {
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if err != nil {
		return nil, err
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, err
	}
	return &pb.Process{Pid: uint32(os.Getpid()), PidNamespace: namespace, BootId: strings.TrimSpace(string(boot))}, nil
}

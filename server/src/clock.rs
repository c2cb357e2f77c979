//! The one clock of all promises. It counts suspend, as ZooKeeper's and the clients' clocks go on meanwhile.

use rustix::time::{ClockId, clock_gettime};
use tenure_core::Time;

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

pub fn now() -> Time {
    clock_gettime(CLOCK).try_into().expect("the clock is past its origin")
}

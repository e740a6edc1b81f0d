//! The clocks that events are timed by.

use std::{path::Path, sync::LazyLock, time::SystemTime};

use tracer_core::model::{event::Clock, time::Nanos};
use tracer_decode::Now;

/// The kernel's own `CLOCK_MONOTONIC`, which stamps the ring's records.
pub fn now() -> u64 {
    static OWN_OFFSET: LazyLock<i64> = LazyLock::new(|| offset_of("/proc/self".as_ref()));
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    (time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64).saturating_sub_signed(*OWN_OFFSET)
}

/// Both clocks at one moment.
pub fn read() -> Now {
    let unix = || Nanos::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).0;
    closest(now, unix)
}

/// The closest of three readings, since the thread may lose its CPU within one.
fn closest(mut monotonic: impl FnMut() -> u64, mut unix: impl FnMut() -> u64) -> Now {
    let readings = [(); 3].map(|()| (monotonic(), unix(), monotonic()));
    let closest = readings.into_iter().min_by_key(|(before, _, after)| after - before);
    let (_, unix, monotonic) = closest.unwrap_or_default();
    Now { unix, monotonic }
}

/// The moment at which a capture begins.
pub fn start() -> Clock {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let Now { unix, monotonic } = read();
    Clock { monotonic_ns: monotonic, unix_ns: unix, boot: boot.trim().into() }
}

/// How many nanoseconds a process's time namespace is ahead of that, by its folder in `/proc`.
pub fn offset_of(process: &Path) -> i64 {
    let offset = || {
        let offsets = std::fs::read_to_string(process.join("timens_offsets")).ok()?;
        let mut fields =
            offsets.strip_prefix("monotonic")?.split_whitespace().map(str::parse::<i64>);
        fields.next()?.ok()?.checked_mul(1_000_000_000)?.checked_add(fields.next()?.ok()?)
    };
    offset().unwrap_or(0)
}

/// The kernel keeps time by the counter only if it is steady, and the same on every CPU.
pub fn trusts_cycle_counter() -> bool {
    let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    std::fs::read_to_string(source).is_ok_and(|name| name.trim() == crate::arch::CYCLE_COUNTER)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_clocks_agree_wherever_the_thread_loses_its_cpu() {
        for stalled in 0..9 {
            let readings = Cell::new(0);
            let time = || {
                let reading = readings.replace(readings.get() + 1);
                reading + if reading > stalled { 5_000_000 } else { 0 }
            };
            let Now { unix, monotonic } = closest(time, time);
            assert_eq!(monotonic - unix, 1, "{stalled}");
        }
    }
}

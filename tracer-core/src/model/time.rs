//! Instants and durations, in nanoseconds. Arithmetic saturates, as a target's clock is not trusted.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Sub, SubAssign},
};

use serde::{Deserialize, Serialize};

/// An instant, counted from the start of the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);

    pub const fn millis(count: u64) -> Self {
        Self(count * 1_000_000)
    }

    pub const fn seconds(count: u64) -> Self {
        Self::millis(count * 1000)
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    /// This much of it: `part` out of `whole`.
    pub fn share(self, part: u64, whole: u64) -> Self {
        let share = u128::from(self.0) * u128::from(part) / u128::from(whole.max(1));
        Self(share.try_into().unwrap_or(u64::MAX))
    }
}

impl From<std::time::Duration> for Nanos {
    fn from(duration: std::time::Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let nanos = self.0 as f64;
        f.pad(&match self.0 {
            ..1_000 => format!("{nanos} ns"),
            1_000..999_950 => format!("{:.1} µs", nanos / 1e3),
            999_950..999_995_000 => format!("{:.2} ms", nanos / 1e6),
            _ => format!("{:.2} s", nanos / 1e9),
        })
    }
}

macro_rules! saturating {
    ($($operator:ident $method:ident $inner:ident: $left:ident, $right:ident => $result:ident;)*) => {$(
        impl $operator<$right> for $left {
            type Output = $result;

            fn $method(self, other: $right) -> $result {
                $result(self.0.$inner(other.0))
            }
        }
    )*};
}

saturating! {
    Add add saturating_add: Time, Nanos => Time;
    Sub sub saturating_sub: Time, Nanos => Time;
    Sub sub saturating_sub: Time, Time => Nanos;
    Add add saturating_add: Nanos, Nanos => Nanos;
    Sub sub saturating_sub: Nanos, Nanos => Nanos;
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Nanos {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_takes_the_unit_that_it_rounds_to() {
        let shown =
            [999, 9_100, 999_949, 999_950, 8_730_000, 999_995_000].map(|n| Nanos(n).to_string());
        assert_eq!(shown, ["999 ns", "9.1 µs", "999.9 µs", "1.00 ms", "8.73 ms", "1.00 s"]);
    }
}

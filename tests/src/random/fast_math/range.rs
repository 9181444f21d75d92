//! Interval arithmetic in `f64`, for values that a kernel holds in `f32`.

pub(super) const TINY: f64 = f32::MIN_POSITIVE as f64;

/// Its ends are NaN if the value may be NaN, and then nothing is known of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range(pub(super) f64, pub(super) f64);

impl Range {
    pub(super) const UNKNOWN: Self = Self(f64::NAN, f64::NAN);

    pub(super) fn point(number: f64) -> Self {
        Self(number, number)
    }

    fn between(a: f64, b: f64) -> Self {
        Self::point(a).hull(Self::point(b))
    }

    pub(super) fn is_known(self) -> bool {
        self.0 <= self.1
    }

    pub(super) fn contains(self, number: f64) -> bool {
        self.0 <= number && number <= self.1
    }

    pub(super) fn magnitude(self) -> f64 {
        self.0.abs().max(self.1.abs())
    }

    pub(super) fn hull(self, other: Self) -> Self {
        match self.is_known() && other.is_known() {
            true => Self(self.0.min(other.0), self.1.max(other.1)),
            false => Self::UNKNOWN,
        }
    }

    /// Applies a monotonic function.
    pub(super) fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self::between(function(self.0), function(self.1))
    }

    /// Applies a function that is monotonic in each operand.
    pub(super) fn zip(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        if !self.is_known() || !other.is_known() {
            return Self::UNKNOWN;
        }
        other.map(|b| function(self.0, b)).hull(other.map(|b| function(self.1, b)))
    }

    pub(super) fn plus(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }

    pub(super) fn times(self, other: Self) -> Self {
        let is_nan = |a: Self, b: Self| a.contains(0.0) && b.magnitude().is_infinite();
        match is_nan(self, other) || is_nan(other, self) {
            true => Self::UNKNOWN,
            false => self.zip(other, |a, b| a * b),
        }
    }

    pub(super) fn over(self, other: Self) -> Self {
        if other.contains(0.0) { Self::UNKNOWN } else { self.zip(other, |a, b| a / b) }
    }

    pub(super) fn abs(self) -> Self {
        if self.contains(0.0) { Self(0.0, self.magnitude()) } else { self.map(f64::abs) }
    }

    pub(super) fn rounded(self) -> Self {
        self.map(|end| f64::from(end as f32))
    }

    /// Allows an error of this size, if it is finite.
    pub(super) fn give_or_take(self, error: f64) -> Self {
        if error.is_finite() { Self(self.0 - error, self.1 + error) } else { self }
    }

    /// Allows an error relative to the value or to `MIN_POSITIVE`, but no change of sign.
    pub(super) fn within(self, error: f64) -> Self {
        let moved = |end: f64, by: f64| match end == 0.0 || !end.is_finite() {
            true => end,
            false => (end.abs() + by * end.signum() * end.abs().max(TINY)).max(0.0).copysign(end),
        };
        Self(moved(self.0, -error), moved(self.1, error))
    }

    /// Allows an error of `MIN_POSITIVE` in a value that is not negative and may be subnormal.
    pub(super) fn or_flushed(self) -> Self {
        if self.0 < TINY { Self(0.0, self.1) } else { self }
    }
}

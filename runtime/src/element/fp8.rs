//! The two 8-bit float formats. They are for storage and `dot`; arithmetic casts them first.

use std::fmt;

/// Where a format keeps its fields.
struct Format {
    mantissa_bits: u32,
    bias: i32,
    /// The bits of the largest finite value. Greater magnitudes are infinite or NaN.
    largest: u8,
    infinity: Option<u8>,
}

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;

impl Format {
    fn decode(&self, bits: u8) -> f32 {
        let magnitude = bits & !SIGN;
        let value = if Some(magnitude) == self.infinity {
            f32::INFINITY
        } else if magnitude > self.largest {
            f32::NAN
        } else {
            let field = i32::from(magnitude >> self.mantissa_bits).max(1);
            let steps = i32::from(magnitude) - ((field - 1) << self.mantissa_bits);
            steps as f32 * self.step(field)
        };
        if bits & SIGN == 0 { value } else { -value }
    }

    fn encode(&self, value: f32) -> u8 {
        if value.is_nan() {
            return NAN;
        }
        let magnitude = value.abs().min(self.decode(self.largest));
        // Subnormals are spaced as the numbers whose exponent field is 1.
        let field = ((magnitude.to_bits() >> 23) as i32 - 127 + self.bias).max(1);
        let steps = (magnitude / self.step(field)).round_ties_even() as i32;
        // A mantissa that rounds up past its end carries into the exponent.
        let bits = (((field - 1) << self.mantissa_bits) + steps) as u8;
        if value.is_sign_negative() { bits | SIGN } else { bits }
    }

    /// The distance between neighbouring values with that exponent field.
    fn step(&self, field: i32) -> f32 {
        f32::from_bits(((field - self.bias - self.mantissa_bits as i32 + 127) as u32) << 23)
    }
}

macro_rules! fp8 {
    ($(#[$doc:meta])* $type:ident = $format:expr) => {
        $(#[$doc])*
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $type(u8);

        impl $type {
            const FORMAT: Format = $format;

            /// The largest finite value.
            pub const MAX: Self = Self(Self::FORMAT.largest);

            /// The most negative finite value.
            pub const MIN: Self = Self(Self::FORMAT.largest | SIGN);

            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The value's bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// Rounds to nearest even. Whatever is too large, infinity included, becomes
            /// [`MAX`](Self::MAX) or [`MIN`](Self::MIN); NaN stays NaN.
            pub fn from_f32(value: f32) -> Self {
                Self(Self::FORMAT.encode(value))
            }

            /// The same value, exactly.
            pub fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0)
            }
        }

        impl From<$type> for f32 {
            fn from(value: $type) -> Self {
                value.to_f32()
            }
        }

        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
}

fp8! {
    /// An 8-bit float with 4 exponent and 3 mantissa bits. It reaches ±448, with no infinity.
    f8e4m3 = Format { mantissa_bits: 3, bias: 7, largest: 0x7e, infinity: None }
}

fp8! {
    /// An 8-bit float with 5 exponent and 2 mantissa bits. It reaches ±57,344.
    f8e5m2 = Format { mantissa_bits: 2, bias: 15, largest: 0x7b, infinity: Some(0x7c) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn e5m2_is_the_high_byte_of_f16() {
        for bits in 0..=u8::MAX {
            let expected = half::f16::from_bits(u16::from(bits) << 8).to_f32();
            let got = f8e5m2::from_bits(bits).to_f32();
            assert!(got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan());
        }
    }

    #[test]
    fn e4m3_has_its_specified_landmarks() {
        let values = [0x01, 0x07, 0x08, 0x38, 0x7e, 0xfe].map(|bits| f8e4m3(bits).to_f32());
        assert_eq!(values, [1.0 / 512.0, 7.0 / 512.0, 1.0 / 64.0, 1.0, 448.0, -448.0]);
        assert!(f8e4m3(0x7f).to_f32().is_nan() && f8e4m3(0xff).to_f32().is_nan());
    }

    #[test]
    fn rounds_to_nearest_even_and_saturates() {
        for format in [f8e4m3::FORMAT, f8e5m2::FORMAT] {
            for low in 0..format.largest {
                let middle = (format.decode(low) + format.decode(low + 1)) / 2.0;
                assert_eq!(format.encode(format.decode(low)), low);
                assert_eq!(format.encode(middle.next_down()), low);
                assert_eq!(format.encode(middle), low.next_multiple_of(2));
                assert_eq!(format.encode(-middle.next_up()), (low + 1) | SIGN);
            }
            assert_eq!(format.encode(1e9), format.largest);
            assert_eq!(format.encode(f32::NEG_INFINITY), format.largest | SIGN);
            assert!(format.decode(format.encode(f32::NAN)).is_nan());
        }
    }
}

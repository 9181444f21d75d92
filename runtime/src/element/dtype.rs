//! Element types as values, for programs that learn theirs at run time.

use std::fmt;
use std::str::FromStr;

use super::{Element, bf16, f8e4m3, f8e5m2, f16};
use crate::error::{Error, ErrorKind, Result, fail};

macro_rules! dtypes {
    ($($variant:ident: $type:ident $($alias:literal)*,)+) => {
        /// An [`Element`] type as a value. [`with_dtype!`](crate::with_dtype) turns it into the type.
        ///
        /// It displays as Rust's name. It parses from that, and from the names that safetensors and
        /// PyTorch use, in any case: `bf16`, `BF16`, `bfloat16` or `torch.bfloat16`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant,)+
        }

        /// Each type's size and names, Rust's first, in the enum's order.
        const TYPES: &[(DType, usize, &[&str])] =
            &[$((DType::$variant, size_of::<$type>(), &[stringify!($type) $(, $alias)*])),+];

        $(impl HasDType for $type {
            const DTYPE: DType = DType::$variant;
        })+
    };
}

dtypes! {
    Bool: bool,
    I8: i8 "int8",
    I16: i16 "int16",
    I32: i32 "int32",
    I64: i64 "int64",
    Isize: isize,
    U8: u8 "uint8",
    U16: u16 "uint16",
    U32: u32 "uint32",
    U64: u64 "uint64",
    Usize: usize,
    F8E4M3: f8e4m3 "f8_e4m3" "float8_e4m3fn",
    F8E5M2: f8e5m2 "f8_e5m2" "float8_e5m2",
    F16: f16 "float16" "fp16" "half",
    BF16: bf16 "bfloat16",
    F32: f32 "float32" "fp32",
    F64: f64 "float64" "fp64" "double",
}

#[doc(hidden)]
pub trait HasDType {
    const DTYPE: DType;
}

impl DType {
    /// The value for `T`.
    pub const fn of<T: Element>() -> Self {
        T::DTYPE
    }

    /// The size of one element, in bytes.
    pub const fn size(self) -> usize {
        TYPES[self as usize].1
    }

    /// The type's name in Rust.
    pub const fn name(self) -> &'static str {
        TYPES[self as usize].2[0]
    }

    /// The error of `with_dtype!`.
    #[doc(hidden)]
    #[cold]
    pub fn unlisted(self, listed: &[Self]) -> Error {
        let message = format!(
            "this code is compiled for {}, and not for `{self}`; \
             convert the data, or add the type to the list in `with_dtype!`",
            names(listed.iter().copied())
        );
        Error::new(ErrorKind::NoVariant, message)
    }
}

fn names(types: impl Iterator<Item = DType>) -> String {
    types.map(|dtype| format!("`{dtype}`")).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let name = lower.strip_prefix("torch.").unwrap_or(&lower);
        match TYPES.iter().find(|(_, _, names)| names.contains(&name)) {
            Some(&(dtype, ..)) => Ok(dtype),
            None => fail!(
                InvalidSetting,
                "{text:?} is no element type; name one of {}",
                names(TYPES.iter().map(|row| row.0))
            ),
        }
    }
}

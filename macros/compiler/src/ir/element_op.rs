//! The table of element-wise operations: one row gives an operation's name, types and CUDA C.

use super::Element;

/// The element types that an operation applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Every type.
    Any,
    /// Every type but fp8.
    Ordered,
    /// Integers and floats.
    Num,
    /// Integers and `bool`.
    Bits,
    /// Integers.
    Int,
    /// `f16`, `bf16`, `f32` and `f64`.
    Float,
}

impl Domain {
    /// Whether `element` is one of them.
    pub fn contains(self, element: Element) -> bool {
        match self {
            Self::Any => true,
            Self::Ordered => !element.is_fp8(),
            Self::Num => element.is_int() || element.is_float(),
            Self::Bits => element.is_int_or_bool(),
            Self::Int => element.is_int(),
            Self::Float => element.is_float(),
        }
    }
}

/// The element type of an operand or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The type that the operation is applied to, from its [`Domain`].
    Subject,
    /// Always this type.
    Fixed(Element),
}

/// One row of the table.
#[derive(Debug)]
pub struct Signature {
    /// The method's name, or the operator.
    pub name: &'static str,
    /// The types that [`Slot::Subject`] may stand for.
    pub domain: Domain,
    /// The receiver, then the arguments.
    pub operands: &'static [Slot],
    /// The result.
    pub result: Slot,
    /// The name in the printed IR.
    pub(crate) mnemonic: &'static str,
    /// The CUDA function or operator. Halves are widened to `f32` round it.
    pub(crate) cuda: &'static str,
}

const T: Slot = Slot::Subject;
const BOOL: Slot = Slot::Fixed(Element::Bool);
const I32: Slot = Slot::Fixed(Element::I32);
const U32: Slot = Slot::Fixed(Element::U32);

macro_rules! table {
    ($($op:ident $name:literal $domain:ident ($($operand:ident),+) -> $result:ident
        = $cuda:literal;)+) => {
        /// An element-wise operation, with the meaning that Rust gives it. Integers wrap, and
        /// shifts take their amount modulo the width.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ElementOp {
            $(#[doc = concat!("`", $name, "`")] $op,)+
        }

        impl ElementOp {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$op),+];
        }

        static SIGNATURES: &[Signature] = &[$(Signature {
            name: $name,
            domain: Domain::$domain,
            operands: &[$($operand),+],
            result: $result,
            mnemonic: stringify!($op),
            cuda: $cuda,
        }),+];
    };
}

table! {
    Add "+" Num (T, T) -> T = "+";
    Sub "-" Num (T, T) -> T = "-";
    Mul "*" Num (T, T) -> T = "*";
    Div "/" Num (T, T) -> T = "tk::div";
    Rem "%" Num (T, T) -> T = "tk::rem";
    Neg "unary -" Num (T) -> T = "tk::neg";
    Not "!" Bits (T) -> T = "tk::invert";
    And "&" Bits (T, T) -> T = "&";
    Or "|" Bits (T, T) -> T = "|";
    Xor "^" Bits (T, T) -> T = "^";
    Shl "<<" Int (T, T) -> T = "tk::shl";
    Shr ">>" Int (T, T) -> T = "tk::shr";
    Eq "==" Ordered (T, T) -> BOOL = "==";
    Ne "!=" Ordered (T, T) -> BOOL = "!=";
    Lt "<" Ordered (T, T) -> BOOL = "<";
    Le "<=" Ordered (T, T) -> BOOL = "<=";
    Gt ">" Ordered (T, T) -> BOOL = ">";
    Ge ">=" Ordered (T, T) -> BOOL = ">=";
    Select "select" Any (BOOL, T, T) -> T = "tk::select";

    Min "min" Num (T, T) -> T = "tk::min";
    Max "max" Num (T, T) -> T = "tk::max";
    Minimum "minimum" Num (T, T) -> T = "tk::minimum";
    Maximum "maximum" Num (T, T) -> T = "tk::maximum";
    Clamp "clamp" Num (T, T, T) -> T = "tk::clamp";
    Abs "abs" Num (T) -> T = "tk::abs";
    Signum "signum" Num (T) -> T = "tk::signum";
    DivEuclid "div_euclid" Num (T, T) -> T = "tk::div_euclid";
    RemEuclid "rem_euclid" Num (T, T) -> T = "tk::rem_euclid";

    DivCeil "div_ceil" Int (T, T) -> T = "tk::div_ceil";
    NextMultipleOf "next_multiple_of" Int (T, T) -> T = "tk::next_multiple_of";
    SaturatingAdd "saturating_add" Int (T, T) -> T = "tk::saturating_add";
    SaturatingSub "saturating_sub" Int (T, T) -> T = "tk::saturating_sub";
    MulHigh "mul_high" Int (T, T) -> T = "tk::mul_high";
    Pow "pow" Int (T, U32) -> T = "tk::int_pow";
    RotateLeft "rotate_left" Int (T, U32) -> T = "tk::rotate_left";
    RotateRight "rotate_right" Int (T, U32) -> T = "tk::rotate_right";
    ReverseBits "reverse_bits" Int (T) -> T = "tk::reverse_bits";
    CountOnes "count_ones" Int (T) -> U32 = "tk::count_ones";
    LeadingZeros "leading_zeros" Int (T) -> U32 = "tk::leading_zeros";
    TrailingZeros "trailing_zeros" Int (T) -> U32 = "tk::trailing_zeros";

    MulAdd "mul_add" Float (T, T, T) -> T = "fma";
    Recip "recip" Float (T) -> T = "tk::recip";
    Sqrt "sqrt" Float (T) -> T = "sqrt";
    Rsqrt "rsqrt" Float (T) -> T = "rsqrt";
    Cbrt "cbrt" Float (T) -> T = "cbrt";
    Hypot "hypot" Float (T, T) -> T = "tk::hypot";
    Powf "powf" Float (T, T) -> T = "pow";
    Powi "powi" Float (T, I32) -> T = "tk::powi";
    Exp "exp" Float (T) -> T = "exp";
    Exp2 "exp2" Float (T) -> T = "exp2";
    ExpM1 "exp_m1" Float (T) -> T = "expm1";
    Ln "ln" Float (T) -> T = "log";
    Log2 "log2" Float (T) -> T = "log2";
    Log10 "log10" Float (T) -> T = "log10";
    Ln1p "ln_1p" Float (T) -> T = "log1p";
    Sin "sin" Float (T) -> T = "sin";
    Cos "cos" Float (T) -> T = "cos";
    Tan "tan" Float (T) -> T = "tan";
    Asin "asin" Float (T) -> T = "asin";
    Acos "acos" Float (T) -> T = "acos";
    Atan "atan" Float (T) -> T = "atan";
    Atan2 "atan2" Float (T, T) -> T = "atan2";
    Sinh "sinh" Float (T) -> T = "sinh";
    Cosh "cosh" Float (T) -> T = "cosh";
    Tanh "tanh" Float (T) -> T = "tanh";
    Asinh "asinh" Float (T) -> T = "asinh";
    Acosh "acosh" Float (T) -> T = "acosh";
    Atanh "atanh" Float (T) -> T = "atanh";
    Sigmoid "sigmoid" Float (T) -> T = "tk::sigmoid";
    Erf "erf" Float (T) -> T = "erf";
    Floor "floor" Float (T) -> T = "floor";
    Ceil "ceil" Float (T) -> T = "ceil";
    Round "round" Float (T) -> T = "round";
    RoundTiesEven "round_ties_even" Float (T) -> T = "rint";
    Trunc "trunc" Float (T) -> T = "trunc";
    Fract "fract" Float (T) -> T = "tk::fract";
    Copysign "copysign" Float (T, T) -> T = "copysign";
    IsNan "is_nan" Float (T) -> BOOL = "tk::is_nan";
    IsInfinite "is_infinite" Float (T) -> BOOL = "tk::is_infinite";
    IsFinite "is_finite" Float (T) -> BOOL = "tk::is_finite";
    IsSignNegative "is_sign_negative" Float (T) -> BOOL = "tk::is_sign_negative";

    // Only the rewrites of `fast_math` make the rest. Their names are no identifiers, so no kernel
    // can call one.
    RareSelect "select, rarely the first" Any (BOOL, T, T) -> T = "tk::select";
    FusibleMul "*, fusible with a reduction" Float (T, T) -> T = "*";
    FastDiv "/, approximate" Float (T, T) -> T = "tk::fast_div";
    FastRecip "recip, approximate" Float (T) -> T = "tk::fast_recip";
    FastSqrt "sqrt, approximate" Float (T) -> T = "tk::fast_sqrt";
    FastExp "exp, approximate" Float (T) -> T = "tk::fast_exp";
    FastExp2 "exp2, approximate" Float (T) -> T = "tk::fast_exp2";
    FlushedExp2 "exp2, with no subnormals" Float (T) -> T = "tk::flushed_exp2";
    FastLn "ln, approximate" Float (T) -> T = "tk::fast_ln";
    FastLog2 "log2, approximate" Float (T) -> T = "tk::fast_log2";
    FastTanh "tanh, approximate" Float (T) -> T = "tk::fast_tanh";
    FastSigmoid "sigmoid, approximate" Float (T) -> T = "tk::fast_sigmoid";
    FastErf "erf, approximate" Float (T) -> T = "tk::fast_erf";
}

impl ElementOp {
    /// The operation of that method name or operator.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|op| op.signature().name == name)
    }

    /// This operation's row.
    pub fn signature(self) -> &'static Signature {
        &SIGNATURES[self as usize]
    }

    /// Whether a zero as the second operand is a fault, on integers.
    pub fn divides(self) -> bool {
        use ElementOp::*;
        matches!(self, Div | Rem | DivEuclid | RemEuclid | DivCeil | NextMultipleOf)
    }

    /// Whether it is one of the approximations, which end the table.
    pub(crate) fn is_approximate(self) -> bool {
        self as usize >= Self::FastDiv as usize
    }

    /// Whether swapping its two operands gives the same bits.
    pub(crate) fn is_commutative(self) -> bool {
        use ElementOp::*;
        matches!(self, Add | Mul | And | Or | Xor | Eq | Ne | Min | Max | Minimum | Maximum)
    }

    /// The type of its result on `subject`.
    pub(crate) fn result(self, subject: Element) -> Element {
        match self.signature().result {
            Slot::Subject => subject,
            Slot::Fixed(element) => element,
        }
    }

    /// The position of the operand whose type is the subject.
    pub(crate) fn subject_operand(self) -> usize {
        usize::from(matches!(self, Self::Select | Self::RareSelect))
    }
}

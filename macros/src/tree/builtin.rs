//! The names of the language's functions, methods and constants, but for the element-wise table.

use tile_kernel_compiler::ir::{Atomic, Domain, ElementOp, Eviction};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Builtin {
    ProgramId,
    NumPrograms,
    Arange,
    Zeros,
    Full,
    Dot,
    DotTf32,
    DotFastAccum,
}

impl Builtin {
    const TABLE: [(&str, &[&str], Self); 8] = [
        ("program_id", &["axis"], Self::ProgramId),
        ("num_programs", &["axis"], Self::NumPrograms),
        ("arange", &["len"], Self::Arange),
        ("zeros", &["shape"], Self::Zeros),
        ("full", &["shape", "value"], Self::Full),
        ("dot", &["a", "b"], Self::Dot),
        ("dot_tf32", &["a", "b"], Self::DotTf32),
        ("dot_fast_accum", &["a", "b"], Self::DotFastAccum),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::TABLE.iter().find(|row| row.0 == name).map(|row| row.2)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::TABLE[self as usize].0
    }

    pub(crate) fn parameters(self) -> &'static [&'static str] {
        Self::TABLE[self as usize].1
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Cast,
    BitCast,
    Len,
    IsEmpty,
    Dim,
    Rank,
    Shape,
    IndexAxis,
    At,
    Tile,
    Mask,
    Clip,
    Evict(Eviction),
    Relaxed,
    Load,
    LoadOr,
    Store,
    Atomic(Atomic),
    Reduce(Reducer),
    ReduceAxis(Reducer),
    Cumulate(ElementOp),
    InsertAxis,
    RemoveAxis,
    Transpose,
    Permute,
    Reshape,
    Broadcast,
    Split,
    Join,
    Concat,
    Gather,
    Flip,
    IsSome,
    IsNone,
    Unwrap,
    UnwrapOr,
}

/// How a built-in reduction combines elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reducer {
    By(ElementOp),
    /// As `By`, on a mask.
    Logical(ElementOp),
    /// The position of the element that wins this comparison against all others.
    Position(ElementOp),
}

impl Method {
    /// Each method's name and parameters.
    pub(crate) const TABLE: &[(&str, &[&str], Self)] = {
        use ElementOp::{Add, And, Gt, Lt, Max, Min, Mul, Or, Xor};
        use Reducer::{By, Logical, Position};
        &[
            ("cast", &[], Self::Cast),
            ("bit_cast", &[], Self::BitCast),
            ("len", &[], Self::Len),
            ("is_empty", &[], Self::IsEmpty),
            ("dim", &["axis"], Self::Dim),
            ("rank", &[], Self::Rank),
            ("shape", &[], Self::Shape),
            ("index_axis", &["axis", "index"], Self::IndexAxis),
            ("at", &["positions"], Self::At),
            ("tile", &["origin", "shape"], Self::Tile),
            ("mask", &["mask"], Self::Mask),
            ("clip", &[], Self::Clip),
            ("evict_first", &[], Self::Evict(Eviction::First)),
            ("evict_last", &[], Self::Evict(Eviction::Last)),
            ("relaxed", &[], Self::Relaxed),
            ("load", &[], Self::Load),
            ("load_or", &["value"], Self::LoadOr),
            ("store", &["value"], Self::Store),
            ("atomic_add", &["value"], Self::Atomic(Atomic::Add)),
            ("atomic_min", &["value"], Self::Atomic(Atomic::Min)),
            ("atomic_max", &["value"], Self::Atomic(Atomic::Max)),
            ("atomic_and", &["value"], Self::Atomic(Atomic::And)),
            ("atomic_or", &["value"], Self::Atomic(Atomic::Or)),
            ("atomic_xor", &["value"], Self::Atomic(Atomic::Xor)),
            ("atomic_swap", &["value"], Self::Atomic(Atomic::Swap)),
            ("atomic_compare_and_swap", &["expected", "new"], Self::Atomic(Atomic::CompareAndSwap)),
            ("reduce_sum", &[], Self::Reduce(By(Add))),
            ("reduce_product", &[], Self::Reduce(By(Mul))),
            ("reduce_max", &[], Self::Reduce(By(Max))),
            ("reduce_min", &[], Self::Reduce(By(Min))),
            ("reduce_argmax", &[], Self::Reduce(Position(Gt))),
            ("reduce_argmin", &[], Self::Reduce(Position(Lt))),
            ("reduce_and", &[], Self::Reduce(By(And))),
            ("reduce_or", &[], Self::Reduce(By(Or))),
            ("reduce_xor", &[], Self::Reduce(By(Xor))),
            ("any", &[], Self::Reduce(Logical(Or))),
            ("all", &[], Self::Reduce(Logical(And))),
            ("sum_axis", &["axis"], Self::ReduceAxis(By(Add))),
            ("product_axis", &["axis"], Self::ReduceAxis(By(Mul))),
            ("max_axis", &["axis"], Self::ReduceAxis(By(Max))),
            ("min_axis", &["axis"], Self::ReduceAxis(By(Min))),
            ("argmax_axis", &["axis"], Self::ReduceAxis(Position(Gt))),
            ("argmin_axis", &["axis"], Self::ReduceAxis(Position(Lt))),
            ("any_axis", &["axis"], Self::ReduceAxis(Logical(Or))),
            ("all_axis", &["axis"], Self::ReduceAxis(Logical(And))),
            ("cumsum", &["axis"], Self::Cumulate(Add)),
            ("cumprod", &["axis"], Self::Cumulate(Mul)),
            ("insert_axis", &["axis"], Self::InsertAxis),
            ("remove_axis", &["axis"], Self::RemoveAxis),
            ("t", &[], Self::Transpose),
            ("permute", &["axes"], Self::Permute),
            ("reshape", &["shape"], Self::Reshape),
            ("broadcast", &["shape"], Self::Broadcast),
            ("split", &[], Self::Split),
            ("join", &["other"], Self::Join),
            ("concat", &["axis", "other"], Self::Concat),
            ("gather", &["axis", "indices"], Self::Gather),
            ("flip", &["axis"], Self::Flip),
            ("is_some", &[], Self::IsSome),
            ("is_none", &[], Self::IsNone),
            ("unwrap", &[], Self::Unwrap),
            ("unwrap_or", &["default"], Self::UnwrapOr),
        ]
    };
}

/// A constant of an element type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Associated {
    Zero,
    One,
    Min,
    Max,
    Bits,
    Precision,
    Infinity,
    NegInfinity,
    Nan,
    Epsilon,
    MinPositive,
}

impl Associated {
    pub(crate) const TABLE: [(&str, Domain, Self); 11] = [
        ("ZERO", Domain::Any, Self::Zero),
        ("ONE", Domain::Num, Self::One),
        ("MIN", Domain::Num, Self::Min),
        ("MAX", Domain::Num, Self::Max),
        ("BITS", Domain::Int, Self::Bits),
        ("PRECISION", Domain::Num, Self::Precision),
        ("INFINITY", Domain::Float, Self::Infinity),
        ("NEG_INFINITY", Domain::Float, Self::NegInfinity),
        ("NAN", Domain::Float, Self::Nan),
        ("EPSILON", Domain::Float, Self::Epsilon),
        ("MIN_POSITIVE", Domain::Float, Self::MinPositive),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::TABLE[self as usize].0
    }

    /// Whether it is a `u32` that counts bits, and not a value of the type.
    pub(crate) fn is_count(self) -> bool {
        matches!(self, Self::Bits | Self::Precision)
    }

    /// The types that have it.
    pub(crate) fn domain(self) -> Domain {
        Self::TABLE[self as usize].1
    }
}

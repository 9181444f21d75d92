//! How each attribute of the IR is spelled. One table drives the printer and the parser, so they
//! cannot disagree, and rustc asks for the row of a new operation.

use std::fmt::Write;
use std::ops::Range;

use super::parse::{Parsed, Tokens};
use super::*;
use crate::layout::{Layout, Swizzle};

/// Something that is printed within a line, and read back.
pub(super) trait Syntax: Sized {
    fn print(&self, out: &mut String);

    fn parse(tokens: &mut Tokens) -> Parsed<Self>;

    /// Prints it as the field `name`.
    fn print_field(&self, name: &str, out: &mut String) {
        out.push(' ');
        out.push_str(name);
        out.push('=');
        self.print(out);
    }

    fn parse_field(name: &str, tokens: &mut Tokens) -> Parsed<Self> {
        tokens.expect_word(name)?;
        tokens.expect("=")?;
        Self::parse(tokens)
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Syntax for $number {
            fn print(&self, out: &mut String) {
                _ = write!(out, "{self}");
            }

            fn parse(tokens: &mut Tokens) -> Parsed<Self> {
                let word = tokens.word();
                word.parse().map_err(|_| format!("expected a number, found `{word}`"))
            }
        }
    )+};
}

numbers!(u32, u64, usize, i128);

/// As a field, a flag is its name or nothing.
impl Syntax for bool {
    fn print(&self, out: &mut String) {
        out.push_str(if *self { "true" } else { "false" });
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        Ok(tokens.eat_word("true") || tokens.expect_word("false").map(|()| false)?)
    }

    fn print_field(&self, name: &str, out: &mut String) {
        if *self {
            out.push(' ');
            out.push_str(name);
        }
    }

    fn parse_field(name: &str, tokens: &mut Tokens) -> Parsed<Self> {
        Ok(tokens.eat_word(name))
    }
}

/// As a field, `None` is left out.
impl<T: Syntax> Syntax for Option<T> {
    fn print(&self, out: &mut String) {
        match self {
            Some(item) => item.print(out),
            None => out.push('_'),
        }
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        if tokens.eat_word("_") { Ok(None) } else { T::parse(tokens).map(Some) }
    }

    fn print_field(&self, name: &str, out: &mut String) {
        if let Some(item) = self {
            item.print_field(name, out);
        }
    }

    fn parse_field(name: &str, tokens: &mut Tokens) -> Parsed<Self> {
        (tokens.peek_word() == name).then(|| T::parse_field(name, tokens)).transpose()
    }
}

impl<T: Syntax> Syntax for Vec<T> {
    fn print(&self, out: &mut String) {
        out.push('[');
        for (position, item) in self.iter().enumerate() {
            if position > 0 {
                out.push_str(", ");
            }
            item.print(out);
        }
        out.push(']');
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        tokens.expect("[")?;
        let mut items = Vec::new();
        while !tokens.eat("]") {
            if !items.is_empty() {
                tokens.expect(",")?;
            }
            items.push(T::parse(tokens)?);
        }
        Ok(items)
    }
}

impl Syntax for String {
    fn print(&self, out: &mut String) {
        out.push('"');
        for character in self.chars() {
            match character {
                '"' | '\\' => out.extend(['\\', character]),
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                _ => out.push(character),
            }
        }
        out.push('"');
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        tokens.string()
    }
}

impl Syntax for Range<u32> {
    fn print(&self, out: &mut String) {
        _ = write!(out, "{self:?}");
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        let start = u32::parse(tokens)?;
        tokens.expect("..")?;
        Ok(start..u32::parse(tokens)?)
    }
}

impl Syntax for Interval {
    fn print(&self, out: &mut String) {
        _ = write!(out, "{}..={}", self.min, self.max);
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        let min = i128::parse(tokens)?;
        tokens.expect("..=")?;
        Ok(Self::new(min, i128::parse(tokens)?))
    }
}

impl Syntax for Label {
    fn print(&self, out: &mut String) {
        _ = write!(out, "^{}", self.0);
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        tokens.expect("^")?;
        u32::parse(tokens).map(Self)
    }
}

impl Syntax for Value {
    fn print(&self, out: &mut String) {
        _ = write!(out, "%{}", self.index());
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        tokens.expect("%")?;
        u32::parse(tokens).map(Self::numbered)
    }
}

impl Syntax for Element {
    fn print(&self, out: &mut String) {
        out.push_str(self.name());
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        let word = tokens.word();
        let element = Self::ALL.into_iter().find(|element| element.name() == word);
        element.ok_or_else(|| format!("`{word}` is no element type"))
    }
}

impl Syntax for ElementOp {
    fn print(&self, out: &mut String) {
        out.push_str(self.signature().mnemonic);
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        let word = tokens.word();
        let op = Self::ALL.iter().find(|op| op.signature().mnemonic == word);
        op.copied().ok_or_else(|| format!("`{word}` is no element-wise operation"))
    }
}

impl Syntax for Shape {
    fn print(&self, out: &mut String) {
        self.sides().print(out);
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        let sides = Vec::parse(tokens)?;
        Self::new(&sides).ok_or_else(|| format!("no tile has the shape {sides:?}"))
    }
}

impl Syntax for Type {
    fn print(&self, out: &mut String) {
        self.element.print(out);
        if !self.shape.is_scalar() {
            self.shape.print(out);
        }
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        let element = Element::parse(tokens)?;
        let shape = if tokens.is_at("[") { Shape::parse(tokens)? } else { Shape::SCALAR };
        Ok(Self { element, shape })
    }
}

/// The element bit that each bit of a thread's number sets, from the lowest; `_` for none.
impl Syntax for Layout {
    fn print(&self, out: &mut String) {
        self.element_bits().print(out);
    }

    fn parse(tokens: &mut Tokens) -> Parsed<Self> {
        Vec::parse(tokens).map(Self::new)
    }
}

/// A struct is its fields, by name and in order.
macro_rules! structs {
    ($($name:ident { $($field:ident),+ })+) => {$(
        impl Syntax for $name {
            fn print(&self, out: &mut String) {
                let Self { $($field),+ } = self;
                let start = out.len();
                $($field.print_field(stringify!($field), out);)+
                out.replace_range(start..out.len().min(start + 1), "(");
                out.push(')');
            }

            fn parse(tokens: &mut Tokens) -> Parsed<Self> {
                tokens.expect("(")?;
                $(let $field = Syntax::parse_field(stringify!($field), tokens)?;)+
                tokens.expect(")")?;
                Ok(Self { $($field),+ })
            }
        }
    )+};
}

/// A variant is its word, and then its fields.
macro_rules! enums {
    ($($name:ident {
        $($word:literal $variant:ident $(($($item:ident),+))? $({ $($field:ident),+ })?,)+
    })+) => {$(
        impl Syntax for $name {
            fn print(&self, out: &mut String) {
                match self {$(
                    Self::$variant $(($($item),+))? $({ $($field),+ })? => {
                        out.push_str($word);
                        $($(out.push(' '); $item.print(out);)+)?
                        $($($field.print_field(stringify!($field), out);)+)?
                    }
                )+}
            }

            fn parse(tokens: &mut Tokens) -> Parsed<Self> {
                match tokens.word() {
                    $($word => {
                        $($(let $item = Syntax::parse(tokens)?;)+)?
                        $($(let $field = Syntax::parse_field(stringify!($field), tokens)?;)+)?
                        Ok(Self::$variant $(($($item),+))? $({ $($field),+ })?)
                    })+
                    word => Err(format!("`{word}` is no {}", stringify!($name))),
                }
            }
        }
    )+};
}

structs! {
    Options { warps, stages, fast_math, min_arch }
    Argument { name, element, kind, optional }
    Access {
        argument, action, eviction, shape, is_checked, is_injective, only_adds, is_rotated, sweeps,
        whole
    }
    Buffer { holds, slots, swizzle, kind, is_tf32, part, host, offset, mbarriers }
    BoxPart { ring, start, own_panel_bytes, panel_bytes, panels }
    Occupancy {
        resident_blocks, producer_threads, registers, max_accumulators, consumer_registers,
        can_multicast
    }
    RegisterSplit { producer, consumer }
    Swizzle { columns, element_bytes }
    TensorMap { argument, axes, sides, swizzle_bytes, clipped, purpose }
}

enums! {
    ArgumentKind {
        "scalar" Scalar,
        "slice" Slice { writable },
        "tensor" Tensor { rank, writable },
    }
    Exit {
        "yield" Yield,
        "continue" Continue(label),
        "break" Break(label),
        "return" Return,
    }
    Bounds {
        "clip" Clip,
        "check" Check,
        "proven" Proven,
    }
    Eviction {
        "normal" Normal,
        "first" First,
        "last" Last,
    }
    Atomic {
        "add" Add,
        "min" Min,
        "max" Max,
        "and" And,
        "or" Or,
        "xor" Xor,
        "swap" Swap,
        "compare_and_swap" CompareAndSwap,
    }
    Precision {
        "full" Full,
        "tf32" Tf32,
        "fast_accum" FastAccum,
    }
    Piece {
        "text" Text(text),
        "value" Value { precision, hex, corner },
    }
    Fault {
        "out_of_bounds" OutOfBounds(argument),
        "gather_out_of_bounds" GatherOutOfBounds,
        "division_by_zero" DivisionByZero,
        "assertion" Assertion(text),
    }
    Action {
        "load" Load,
        "store" Store,
        "atomic" Atomic { op, acquires, releases },
        "cp_async" CpAsync(buffer),
    }
    Part {
        "whole" Whole,
        "piece" Piece,
        "within_threads" WithinThreads,
        "across_threads" AcrossThreads,
    }
    BufferKind {
        "plain" Plain,
        "cp_async_ring" CpAsyncRing,
        "tma_ring" TmaRing,
        "copy_ring" CopyRing { channel },
        "tma_staging" TmaStaging,
    }
    Purpose {
        "load" Load,
        "load_as_tf32" LoadAsTf32,
        "prefetch" Prefetch,
        "store" Store,
        "add" Add(element),
    }
    Space {
        "registers" Registers,
        "shared" Shared(buffer),
        "in_flight" InFlight,
    }
    Stage {
        "tile" Tile,
        "memory" Memory,
        "staged" Staged,
        "pipelined" Pipelined,
        "distributed" Distributed,
        "scheduled" Scheduled,
        "allocated" Allocated,
        "final" Final,
    }
    OpKind {
        "const" Constant(bits),
        "argument" Argument(argument),
        "is_present" IsPresent(argument),
        "dim" Dim { argument, axis },
        "program_id" ProgramId(axis),
        "num_programs" NumPrograms(axis),
        "arange" Arange,
        "map" Map(op),
        "cast" Cast,
        "bit_cast" BitCast,
        "between" Between,
        "inline_ptx" InlinePtx(text),
        "broadcast" Broadcast,
        "reshape" Reshape,
        "reflow" Reflow,
        "permute" Permute(axes),
        "split" Split,
        "join" Join,
        "slice" Slice { axis, start },
        "concat" Concat { axis },
        "gather" Gather { axis },
        "reduce" Reduce { axis, part },
        "scan" Scan { axis, reverse },
        "dot" Dot { precision, uses_wgmma },
        "place" Place(access, bounds),
        "assert" Assert(fault),
        "print" Print(pieces),
        "if" If,
        "for" For(label),
        "loop" Loop(label),
        "scope" Scope(label),
        "butterfly" Butterfly { flip },
        "stride" Stride { argument, axis },
        "misalignment" Misalignment(argument),
        "memory" Memory(access),
        "tma_load" TmaLoad { argument, axes, clipped, whole },
        "tma_store" TmaStore { argument, axes, clipped, adds },
        "upcoming" Upcoming { argument, axes },
        "prefetch_row" PrefetchRow { argument, eviction },
        "shared_tile" SharedTile(buffer),
        "store_shared" StoreShared(buffer),
        "load_shared" LoadShared,
        "convert" Convert { from_owners },
        "cp_async_commit" CpAsyncCommit,
        "cp_async_wait" CpAsyncWait(pending),
        "strips" Strips { bits },
        "barrier" Barrier,
        "tma_issue" TmaIssue { ring, map, axes },
        "tma_prefetch" TmaPrefetch { map, axes },
        "producer_acquire" ProducerAcquire(ring),
        "producer_commit" ProducerCommit(ring),
        "producer_done" ProducerDone,
        "consumer_wait" ConsumerWait(ring),
        "consumer_peek" ConsumerPeek(ring),
        "consumer_release" ConsumerRelease(ring),
        "tma_store_staged" TmaStoreStaged { staging, map, axes },
        "proxy_fence" ProxyFence,
        "wgmma" Wgmma { precision, widens },
        "wgmma_wait" WgmmaWait { pending, reads },
        "ping_pong_wait" PingPongWait,
        "ping_pong_arrive" PingPongArrive,
        "mma_sync" MmaSync { precision, prefetches, copies },
        "fma_dot" FmaDot,
    }
}

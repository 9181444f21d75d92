//! The layouts that tensor cores fix.

use std::ops::Range;

use super::{LANE_BITS, Layout};
use crate::types::Element;

/// The bits of a thread's number within a warpgroup.
pub(crate) const GROUP_BITS: u32 = 7;
/// The bits of M that one `wgmma` takes.
pub(crate) const GROUP_ROW_BITS: u32 = 6;

/// The sides of a dot, in bits.
#[derive(Clone, Copy)]
pub(crate) struct DotShape {
    pub(crate) batch: u32,
    pub(crate) m: u32,
    pub(crate) n: u32,
    pub(crate) k: u32,
    pub(crate) element: Element,
    /// If not, it is a loop of fused multiply-adds.
    pub(crate) uses_tensor_cores: bool,
    /// Whether four warps multiply 64 rows together.
    pub(crate) uses_wgmma: bool,
    /// Whether tensor cores sum it in pieces, each of which is then added in `f32`. Their sums of
    /// fp8 products keep only 14 bits.
    pub(crate) is_promoted: bool,
}

impl DotShape {
    /// The bits of K within one 32-bit word.
    pub(crate) fn word_bits(self) -> u32 {
        2 - self.element.bytes().ilog2().min(2)
    }

    /// The bits of K that one instruction takes.
    pub(crate) fn step_bits(self) -> u32 {
        self.word_bits() + 3
    }

    /// The result's layout. With `whole_rows`, warps share rows only if there are too few.
    pub(crate) fn accumulator(self, thread_bits: u32, whole_rows: bool) -> Layout {
        let Self { batch, m, n, .. } = self;
        let column = |bit: u32| (bit < n).then_some(bit);
        let row = |bit: u32| (bit < m).then_some(n + bit);
        let (mut bits, rows_taken, columns_taken) = if self.uses_tensor_cores {
            (vec![column(1), column(2), row(0), row(1), row(2)], 4, 3)
        } else {
            // Four neighbouring columns to a thread, so that it reads and writes vectors.
            let own = 2.min((m + n + batch).saturating_sub(thread_bits)).min(n);
            let across = (n - own).min(3.max(LANE_BITS.saturating_sub(m)));
            let lanes = (own..own + across).map(column).chain((0..).map(row));
            (lanes.take(LANE_BITS as usize).collect(), LANE_BITS - across, own + across)
        };
        let mut batches = n + m..n + m + batch;
        let (mut rows, mut columns): (Range<u32>, Range<u32>) = (rows_taken..m, columns_taken..n);
        for _ in LANE_BITS..thread_bits {
            let is_tall =
                whole_rows || self.uses_wgmma || rows.len() as u32 + rows_taken >= columns.end;
            bits.push(batches.next().or_else(|| {
                match is_tall && !rows.is_empty() || columns.is_empty() {
                    true => rows.next().and_then(row),
                    false => columns.next_back(),
                }
            }));
        }
        Layout::new(bits)
    }

    /// Whether `wgmma` can read from shared memory an operand whose other side has `side` bits,
    /// of which a warpgroup takes `own`.
    pub(crate) fn can_describe(self, is_k_major: bool, side: u32, own: u32) -> bool {
        const PANEL_BITS: u32 = 6;
        if is_k_major {
            own >= 3
        } else {
            self.element.bytes() == 2 && side >= 4 && own >= side.min(PANEL_BITS)
        }
    }

    /// Whether `wgmma` can do it, given the right operand's order.
    pub(crate) fn suits_warpgroups(self, thread_bits: u32, is_right_k_major: bool) -> bool {
        let Some(group_bits) = thread_bits.checked_sub(GROUP_BITS) else { return false };
        let Some(row_groups) = self.m.checked_sub(GROUP_ROW_BITS) else { return false };
        let own = self.n.saturating_sub(group_bits.saturating_sub(row_groups));
        self.uses_tensor_cores
            && self.batch == 0
            && self.k >= self.step_bits()
            && self.can_describe(is_right_k_major, self.n, own)
    }

    /// The layout of a left operand that is in registers.
    pub(crate) fn left_operand(self, accumulator: Layout, thread_bits: u32) -> Layout {
        let along_k = (0..2).map(|lane| Some(self.word_bits() + lane).filter(|&bit| bit < self.k));
        let row =
            |thread_bit| Some(accumulator.element_bit(thread_bit)?.checked_sub(self.n)? + self.k);
        Layout::new(along_k.chain((2..thread_bits).map(row)))
    }
}

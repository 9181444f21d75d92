//! What the caller says of an attention, and its checks.

use tile_kernel::{Error, View};

use super::scoring::Scoring;
use crate::check::{require, shapes};

/// Kernels count positions in `i32`, with room for a window on each side.
const MAX_POSITIONS: usize = (1 << 29) - 1;
const MAX_FEATURES: usize = 256;

/// Where the tokens of each sequence lie in a tensor of `[batch, position, head, feature]`.
///
/// Lengths, offsets and pages are read on the device, so a graph follows their changes. One that
/// lies outside its tensor is a fault.
#[derive(Clone, Copy, Debug, Default)]
pub enum Sequences<'a> {
    /// Each item of the batch is one whole sequence.
    #[default]
    Full,
    /// Sequence `s` is the start of item `s`. What follows is never used, and its results are zeros.
    Padded {
        /// The tokens of each sequence.
        lengths: View<'a, u32>,
    },
    /// The batch has one item, which holds the sequences end to end.
    Packed {
        /// Sequence `s` has the positions `offsets[s]..offsets[s + 1]`.
        offsets: View<'a, u32>,
        /// No sequence is longer than this.
        longest: usize,
    },
    /// For keys and values alone: each item is a page of a cache, of any one length.
    Paged {
        /// Row `s` lists the pages of sequence `s` in order, and then any numbers.
        pages: View<'a, u32, 2>,
        /// The tokens of each sequence.
        lengths: View<'a, u32>,
    },
}

impl<'a> Sequences<'a> {
    pub(super) fn offsets(self) -> Option<View<'a, u32>> {
        if let Self::Packed { offsets, .. } = self { Some(offsets) } else { None }
    }

    pub(super) fn lengths(self) -> Option<View<'a, u32>> {
        match self {
            Self::Padded { lengths } | Self::Paged { lengths, .. } => Some(lengths),
            Self::Full | Self::Packed { .. } => None,
        }
    }

    /// How many sequences a tensor of this shape holds, and the most tokens that one may have.
    fn measure(self, function: &str, name: &str, shape: [usize; 4]) -> Result<[usize; 2], Error> {
        let [batch, positions, ..] = shape;
        let [count, longest] = match self {
            Self::Full | Self::Padded { .. } => [batch, positions],
            Self::Packed { offsets, longest } => {
                require!(
                    function,
                    batch == 1 && !offsets.is_empty(),
                    "takes packed {name} as a batch of 1, with one offset more than there are \
                     sequences, but has a batch of {batch} and {} offsets",
                    offsets.len()
                );
                [offsets.len() - 1, longest.min(positions)]
            }
            Self::Paged { pages, .. } => [pages.dim(0), pages.dim(1).saturating_mul(positions)],
        };
        if let Some(lengths) = self.lengths() {
            shapes(function, [count], &[("lengths", lengths.shape())])?;
        }
        require!(
            function,
            longest.max(positions) <= MAX_POSITIONS,
            "takes at most {MAX_POSITIONS} positions, but has {} {name}; split them",
            longest.max(positions)
        );
        Ok([count, longest])
    }
}

/// Everything about an attention but its tensors. By default each query sees every key.
///
/// A sequence's queries are its last tokens: of `m` queries and `n` keys, query `i` is at the
/// position of key `i + n - m`.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOptions<'a> {
    /// The factor of `q · k`; by default `1 / √features`.
    pub scale: Option<f32>,
    /// A query sees no key after its own position.
    pub causal: bool,
    /// A query sees only the keys that are fewer than this many positions away.
    pub window: Option<usize>,
    /// A score `s` becomes `cap · tanh(s / cap)`.
    pub soft_cap: Option<f32>,
    /// Where the queries and the results lie.
    pub queries: Sequences<'a>,
    /// Where the keys and the values lie.
    pub keys: Sequences<'a>,
    /// The backward pass of packed sequences adds in a fixed order, so that its bits repeat, as all others do.
    pub deterministic: bool,
}

/// What a call's shapes and options come to.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) scoring: Scoring,
    pub(super) sequences: usize,
    pub(super) longest_queries: usize,
    pub(super) longest_keys: usize,
    /// The query heads that share a key head.
    pub(super) group: usize,
}

impl AttentionOptions<'_> {
    pub(super) fn plan(&self, function: &str, [q, k, v]: [[usize; 4]; 3]) -> Result<Plan, Error> {
        let ([.., heads, features], key_heads) = (q, k[2]);
        shapes(function, [k[0], k[1], key_heads, features], &[("k", k), ("v", v)])?;
        require!(
            function,
            (1..=MAX_FEATURES).contains(&features),
            "takes heads of 1 to {MAX_FEATURES} features, not {features}; the axes are \
             [batch, position, head, feature]"
        );
        require!(
            function,
            key_heads > 0 && heads.is_multiple_of(key_heads),
            "needs a number of key heads that divides the {heads} query heads, not {key_heads}; \
             the axes are [batch, position, head, feature]"
        );
        require!(
            function,
            !matches!(self.queries, Sequences::Paged { .. }),
            "takes only keys and values in pages; pack or pad the queries"
        );
        let [sequences, longest_queries] = self.queries.measure(function, "queries", q)?;
        let [key_sequences, longest_keys] = self.keys.measure(function, "keys", k)?;
        require!(
            function,
            sequences == key_sequences,
            "needs as many sequences of keys as of queries, but has {key_sequences} and {sequences}"
        );
        let group = heads / key_heads;
        require!(
            function,
            longest_queries.saturating_mul(group) <= MAX_POSITIONS,
            "takes at most {MAX_POSITIONS} queries of a sequence to each key head; split them"
        );

        let Self { causal, soft_cap, .. } = *self;
        let scale = self.scale.unwrap_or((features as f32).sqrt().recip());
        require!(function, scale.is_finite(), "needs a finite `scale`, not {scale}");
        require!(
            function,
            soft_cap.is_none_or(|cap| cap.is_normal() && cap > 0.0),
            "needs a `soft_cap` that is finite and above 0; for no cap, pass `None`"
        );
        require!(
            function,
            self.window != Some(0),
            "needs a `window` of at least 1, the query's own position; for no window, pass `None`"
        );
        let window = self.window.map(|window| window.min(MAX_POSITIONS) as i32);
        let scoring = Scoring { scale, soft_cap, causal, window };
        Ok(Plan { scoring, sequences, longest_queries, longest_keys, group })
    }
}

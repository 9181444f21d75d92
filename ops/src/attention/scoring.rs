//! Which keys a query sees, and how it scores them.

use tile_kernel::prelude::*;

use crate::activation::tanh_for;

#[tile_type]
#[derive(Clone, Copy)]
pub(crate) struct Scoring {
    pub(crate) scale: f32,
    pub(crate) soft_cap: Option<f32>,
    pub(crate) causal: bool,
    pub(crate) window: Option<i32>,
}

#[tile_impl]
impl Scoring {
    /// The scores, from `q · kᵀ` of elements of type `T`.
    pub(crate) fn scores<T: Float>(&self, products: Tile<f32>) -> Tile<f32> {
        match self.soft_cap {
            Some(cap) => tanh_for::<T>(products * self.scale * cap.recip()) * cap,
            None => products * self.scale,
        }
    }

    /// The first key that each query sees, and the end of its range.
    pub(crate) fn keys_of(
        &self,
        rows: Tile<i32>,
        queries: usize,
        keys: usize,
    ) -> (Tile<i32>, Tile<i32>) {
        let own = rows + (keys as i32 - queries as i32);
        let (first, end) = match self.window {
            Some(window) => (own + 1 - window, own + window),
            None => (rows * 0, rows * 0 + (1 << 30)),
        };
        (first, self.causal.select(own + 1, end))
    }

    /// The first key that any query sees.
    pub(crate) fn oldest_key(&self, queries: usize, keys: usize) -> usize {
        self.keys_of(full([1], 0), queries, keys).0[0].max(0) as usize
    }

    /// The first query that sees each key, and the end of its range.
    #[allow(dead_code, reason = "only the backward pass calls it")]
    pub(crate) fn queries_of(
        &self,
        cols: Tile<i32>,
        queries: usize,
        keys: usize,
    ) -> (Tile<i32>, Tile<i32>) {
        let own = cols + (queries as i32 - keys as i32);
        let (first, end) = match self.window {
            Some(window) => (own + 1 - window, own + window),
            None => (cols * 0, cols * 0 + (1 << 30)),
        };
        (self.causal.select(own, first), end)
    }
}

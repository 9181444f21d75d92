//! The two loops of attention's backward pass. Both compute the weights again from the scores.

use tile_kernel::prelude::*;

use crate::activation::tanh_for;
use crate::attention::scoring::Scoring;
use crate::attention::span::Span;

/// One sequence. The first four are `[position, head, feature]`, and the others `[head, position]`.
#[tile_type]
pub(crate) struct Sequence<'a, T: Float> {
    pub(crate) q: &'a Tensor<T, 3>,
    pub(crate) k: &'a Tensor<T, 3>,
    pub(crate) v: &'a Tensor<T, 3>,
    pub(crate) d_out: &'a Tensor<T, 3>,
    /// Each query's log-sum-exp, to base 2.
    pub(crate) logs: &'a Tensor<f32, 2>,
    /// The dot product of each result with its gradient.
    pub(crate) deltas: &'a Tensor<f32, 2>,
}

/// The weights of a tile of `q · kᵀ`, and the slopes of the scores by the scaled products.
#[tile_fn]
fn weigh<T: Float>(
    products: Tile<f32>,
    logs: Tile<f32>,
    scoring: Scoring,
    is_capped: bool,
) -> (Tile<f32>, Tile<f32>) {
    const LOG2_E: f32 = std::f32::consts::LOG2_E;
    if is_capped {
        let cap = scoring.soft_cap.unwrap_or(1.0);
        let squashed = tanh_for::<T>(products * scoring.scale * cap.recip());
        let has_cap = scoring.soft_cap.is_some();
        let scores = has_cap.select(squashed * cap, products * scoring.scale);
        (
            weights(scores.mul_add(LOG2_E, -logs)),
            has_cap.select(squashed.mul_add(-squashed, 1.0), 1.0),
        )
    } else {
        (weights(products.mul_add(scoring.scale * LOG2_E, -logs)), full([1, 1], 1.0))
    }
}

/// `2ˣ`, or 0 if that is subnormal, as a forward softmax's weights are. The compiler cannot see that
/// these add up to 1, and would keep subnormals at twice the cost.
#[tile_fn]
fn weights(x: Tile<f32>) -> Tile<f32> {
    // SAFETY: the instruction only computes its result.
    unsafe { x.map_ptx("ex2.approx.ftz.f32 %0, %1;", |x: f32| -> f32 { x.exp2() }) }
}

/// The gradients of the `width` keys from `start` on, and of their values, from all the heads that
/// share them. `on_scores` gets each head, first query and tile of the scores' gradient, as
/// `[key, query]`, and the keys.
#[tile_fn]
pub(crate) fn key_gradients<T: Float>(
    sequence: Sequence<T>,
    [start, key_head]: [usize; 2],
    [height, width, depth]: [usize; 3],
    (scoring, is_capped): (Scoring, bool),
    on_scores: impl Fn(usize, usize, Tile<T>, Tile<T>),
) -> (Tile<T>, Tile<T>) {
    let Sequence { q, k, v, d_out, logs, deltas } = sequence;
    let (len, group) = (q.dim(0) as i32, q.dim(1) / k.dim(1));
    let keys = k.index_axis(1, key_head).tile([start, 0], [width, depth]).load();
    let values = v.index_axis(1, key_head).tile([start, 0], [width, depth]).load();
    let range_of = |col: usize| {
        let (first, end) = scoring.queries_of(full([1], col as i32), q.dim(0), k.dim(0));
        (first[0].min(len).max(0) as usize, end[0].min(len).max(0) as usize)
    };
    let (left, right) = (range_of(start), range_of(start + width - 1));
    let cols = start as i32 + arange(width).cast::<i32>().insert_axis(1);
    let (first, end) = scoring.queries_of(cols, q.dim(0), k.dim(0));
    let end = (cols < k.dim(0) as i32).select(end, 0);
    let is_ragged = start + width > k.dim(0);
    let last = if start < k.dim(0) { right.1 } else { 0 };

    let (mut dk, mut dv) = (zeros::<f32>([width, depth]), zeros::<f32>([width, depth]));
    for head in key_head * group..(key_head + 1) * group {
        for at in (left.0 / height * height..last).step_by(height) {
            let queries = q.index_axis(1, head).tile([at, 0], [height, depth]).load();
            let grads = d_out.index_axis(1, head).tile([at, 0], [height, depth]).load();
            let log = logs.index_axis(0, head).tile([at], [height]).load();
            let delta = deltas.index_axis(0, head).tile([at], [height]).load();
            let (products, dp) = (dot(keys, queries.t()), dot(values, grads.t()));
            let (mut p, slope) = weigh::<T>(products, log, scoring, is_capped);
            if (at < right.0) | (at + height > left.1) | is_ragged {
                let offsets = arange(height).cast::<i32>();
                p = ((offsets >= first - at as i32) & (offsets < end - at as i32)).select(p, 0.0);
            }
            let ds = (p * slope * (dp - delta)).cast::<T>();
            dv += dot(p.cast::<T>(), grads);
            on_scores(head, at, ds, keys);
            dk += dot(ds, queries);
        }
    }
    ((dk * scoring.scale).cast::<T>(), dv.cast::<T>())
}

/// The gradient of the `height` queries from `start` on.
#[tile_fn]
pub(crate) fn query_gradients<T: Float>(
    sequence: Sequence<T>,
    [start, head]: [usize; 2],
    [height, width, depth]: [usize; 3],
    (scoring, is_capped): (Scoring, bool),
) -> Tile<T> {
    let Sequence { q, k, v, d_out, logs, deltas } = sequence;
    let (len, key_head) = (k.dim(0) as i32, head / (q.dim(1) / k.dim(1)));
    let queries = q.index_axis(1, head).tile([start, 0], [height, depth]).load();
    let grads = d_out.index_axis(1, head).tile([start, 0], [height, depth]).load();
    let log = logs.index_axis(0, head).tile([start], [height]).load().insert_axis(1);
    let delta = deltas.index_axis(0, head).tile([start], [height]).load().insert_axis(1);
    let range_of = |row: usize| {
        let (first, end) = scoring.keys_of(full([1], row as i32), q.dim(0), k.dim(0));
        (first[0].min(len).max(0) as usize, end[0].min(len).max(0) as usize)
    };
    let (top, bottom) = (range_of(start), range_of(start + height - 1));
    let rows = start as i32 + arange(height).cast::<i32>().insert_axis(1);
    let (first, end) = scoring.keys_of(rows, q.dim(0), k.dim(0));
    let last = if start < q.dim(0) { bottom.1 } else { 0 };

    let mut dq = zeros::<f32>([height, depth]);
    for at in (top.0 / width * width..last).step_by(width) {
        let keys = k.index_axis(1, key_head).tile([at, 0], [width, depth]).load();
        let values = v.index_axis(1, key_head).tile([at, 0], [width, depth]).load();
        let (mut p, slope) = weigh::<T>(dot(queries, keys.t()), log, scoring, is_capped);
        if (at < bottom.0) | (at + width > top.1) {
            let offsets = arange(width).cast::<i32>();
            let is_seen = (offsets >= first - at as i32) & (offsets < end.min(len) - at as i32);
            p = is_seen.select(p, 0.0);
        }
        dq += dot((p * slope * (dot(grads, values.t()) - delta)).cast::<T>(), keys);
    }
    (dq * scoring.scale).cast::<T>()
}

/// The part of `whole` that has these queries and keys.
#[tile_fn]
pub(crate) fn sliced<'a, T: Float>(
    whole: Sequence<'a, T>,
    own: Span,
    keys: Span,
) -> Sequence<'a, T> {
    let (end, keys_end) = (own.start + own.len, keys.start + keys.len);
    Sequence {
        q: whole.q.slice_axis(0, own.start..end),
        k: whole.k.slice_axis(0, keys.start..keys_end),
        v: whole.v.slice_axis(0, keys.start..keys_end),
        d_out: whole.d_out.slice_axis(0, own.start..end),
        logs: whole.logs.slice_axis(1, own.start..end),
        deltas: whole.deltas.slice_axis(1, own.start..end),
    }
}

use tile_kernel::prelude::*;

/// Flash attention over `[batch, head, position, feature]`: `softmax(score(q · kᵀ)) · v`.
///
/// `sides` are a tile's queries, keys and features; the last must hold a head. The grid is
/// `(queries.div_ceil(sides[0]), heads, batches)`. `k` and `v` may have fewer heads than `q`, each
/// shared by a group of neighbours. There are fewer than 2³⁰ queries, and as few keys.
///
/// - `score` gets a tile of products, a column of query positions and a row of key positions. It
///   applies the scale and any bias, and may hide any keys with −∞. The last tile's key positions may
///   lie past the last key, so `clip()` a load by them.
/// - `mask` gets a column of query positions, and gives the first key that each sees and the end
///   of its range. Neither may fall from one query to the next. Tiles of keys that no query sees
///   are skipped, and those that all see are not masked.
///
/// A query whose range is empty gives zeros.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::bodies::attend;
///
/// /// Each query sees its own key and the one before.
/// #[tile_kernel(fast_math, warps = 8, stages = 2)]
/// fn window(qk: &Tensor<f16, 4>, v: &Tensor<f16, 4>, out: &mut Tensor<f16, 4>) {
///     attend(qk, qk, v, out, [128, 64, 64], |s, _, _| s * 0.125, |rows| (rows - 1, rows + 1));
/// }
///
/// let (device, shape) = (Device::auto()?, [1, 1, 3, 1]);
/// let (qk, v) = (device.zeros(3)?, device.upload(&[2.0, 4.0, 8.0].map(f16::from_f32))?);
/// let mut out = device.zeros(3)?;
/// window(qk.view(shape)?, v.view(shape)?, out.view_mut(shape)?).launch(&device, (1, 1, 1))?;
/// assert_eq!(out.to_vec()?, [2.0, 3.0, 6.0].map(f16::from_f32));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
#[tile_fn]
pub fn attend<T: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &mut Tensor<T, 4>,
    sides: [usize; 3],
    score: impl Fn(Tile<f32>, Tile<i32>, Tile<i32>) -> Tile<f32>,
    mask: impl Fn(Tile<i32>) -> (Tile<i32>, Tile<i32>),
) {
    let mut agree = (q.dim(0) == k.dim(0)) & (q.dim(3) == k.dim(3)) & (v.dim(3) == out.dim(3));
    #[unroll]
    for axis in 0..3 {
        agree &= (q.dim(axis) == out.dim(axis)) & (k.dim(axis) == v.dim(axis));
    }
    let group = q.dim(1) / k.dim(1);
    assert!(
        agree & (q.dim(1) == k.dim(1) * group),
        "attention's shapes disagree; give `q` and `out` the same batches, heads and positions, \
         and `k` and `v` too, with a number of heads that divides that of `q`"
    );
    assert!(q.dim(3).max(v.dim(3)) <= sides[2], "a head is wider than its tile; raise `sides[2]`");
    assert!(q.dim(2).max(k.dim(2)) < 1 << 30, "attention takes fewer than 2^30 positions");

    // Rows past the last query repeat it, so that the closures see only real queries.
    let (last, keys) = (q.dim(2).saturating_sub(1) as i32, k.dim(2) as i32);
    let range = |rows: Tile<i32>| {
        let (first, end) = mask(rows.min(last));
        (first.min(keys).max(0), end.min(keys).max(0))
    };
    let rows = first_query(sides[0]) as i32 + arange(sides[0]).cast::<i32>().insert_axis(1);
    let ((first, end), (next_first, next_end)) = (range(rows), range(rows + 1));
    assert!(
        (first <= next_first) & (end <= next_end),
        "a mask's range moves back; give one that holds it, and hide the rest in `score`"
    );
    attend_unchecked(
        (q, k, v, out),
        group,
        sides,
        |s, rows, cols| score(s, rows.min(last), cols),
        range,
    );
}

/// [`attend`] for a caller that has seen to its conditions. `group` heads share each key head. The
/// closures must take rows past the last query, and `mask` must give numbers within ±2³⁰.
#[tile_fn]
pub(crate) fn attend_unchecked<T: Float>(
    (q, k, v, out): (&Tensor<T, 4>, &Tensor<T, 4>, &Tensor<T, 4>, &mut Tensor<T, 4>),
    group: usize,
    [height, width, depth]: [usize; 3],
    score: impl Fn(Tile<f32>, Tile<i32>, Tile<i32>) -> Tile<f32>,
    mask: impl Fn(Tile<i32>) -> (Tile<i32>, Tile<i32>),
) {
    let (start, head, batch) = (first_query(height), program_id(1), program_id(2));
    let query = q.index_axis(0, batch).index_axis(0, head).tile([start, 0], [height, depth]).load();
    let k = k.index_axis(0, batch).index_axis(0, head / group);
    let v = v.index_axis(0, batch).index_axis(0, head / group);
    let load = |at: usize| {
        (k.tile([at, 0], [width, depth]).load(), v.tile([at, 0], [width, depth]).load())
    };
    let attended = attend_rows(query, start, [k.dim(0), width], load, score, mask);
    let result = attended.result().cast::<T>();
    out.index_axis(0, batch).index_axis(0, head).tile([start, 0], [height, depth]).store(result);
}

/// A tile of queries, once it has seen its keys.
#[tile_type]
pub(crate) struct Attended {
    /// The values, each times the exponential of its score less `peak`.
    pub(crate) sums: Tile<f32>,
    pub(crate) peak: Tile<f32>,
    /// The sum of those exponentials.
    pub(crate) total: Tile<f32>,
    /// A column.
    pub(crate) sees_keys: Tile<bool>,
}

#[tile_impl]
impl Attended {
    pub(crate) fn result(&self) -> Tile<f32> {
        self.sums * self.sees_keys.select(self.total.recip().insert_axis(1), 0.0)
    }
}

/// The loop of flash attention, for the queries from row `start` on. `load` gives the keys and values of
/// `width` positions, with zeros past the last of the `keys`.
#[tile_fn]
pub(crate) fn attend_rows<T: Float>(
    query: Tile<T>,
    start: usize,
    [keys, width]: [usize; 2],
    load: impl Fn(usize) -> (Tile<T>, Tile<T>),
    score: impl Fn(Tile<f32>, Tile<i32>, Tile<i32>) -> Tile<f32>,
    mask: impl Fn(Tile<i32>) -> (Tile<i32>, Tile<i32>),
) -> Attended {
    let (height, keys) = (query.dim(0), keys as i32);
    let range_of = |row: usize| {
        let (first, end) = mask(full([1, 1], (start + row) as i32));
        (first[[0, 0]].min(keys).max(0) as usize, end[[0, 0]].min(keys).max(0) as usize)
    };
    let rows = start as i32 + arange(height).cast::<i32>().insert_axis(1);
    let ((first, end), top, bottom) = (mask(rows), range_of(0), range_of(height - 1));

    // Finite, since a mask can hide the whole of the first tile from a query.
    let mut peak = full([height], f32::MIN);
    let mut total = zeros::<f32>([height]);
    let mut acc = zeros::<f32>(query.shape());
    for at in (top.0 / width * width..bottom.1).step_by(width) {
        let offsets = arange(width).insert_axis(0).cast::<i32>();
        let (key, value) = load(at);
        let products = dot(query, key.t());
        let mut scores = score(products, rows, at as i32 + offsets);
        let room = keys - at as i32;
        let within = |bound: Tile<i32>| (bound - at as i32).min(room).min(width as i32).max(0);
        if at + width > top.1 {
            scores = (offsets < within(end)).select(scores, f32::NEG_INFINITY);
        }
        if at < bottom.0 {
            scores = (offsets < within(first)).select(f32::NEG_INFINITY, scores);
        }
        let raised = peak.max(scores.max_axis(1));
        let weights = (scores - raised.insert_axis(1)).exp();
        let decay = (peak - raised).exp();
        total = total * decay + weights.sum_axis(1);
        acc *= decay.insert_axis(1);
        acc += dot(weights.cast::<T>(), value);
        peak = raised;
    }
    Attended { sums: acc, peak, total, sees_keys: first.max(0) < end.min(keys) }
}

/// The mask of [`attend`] by which query `i` sees keys `0..=i`.
#[tile_fn]
pub fn causal(rows: Tile<i32>) -> (Tile<i32>, Tile<i32>) {
    (rows * 0, rows + 1)
}

/// The mask of [`attend`] by which every query sees every key.
#[tile_fn]
pub fn unmasked(rows: Tile<i32>) -> (Tile<i32>, Tile<i32>) {
    (rows * 0, rows * 0 + i32::MAX)
}

/// The last queries see the most keys, so they start first.
#[tile_fn]
pub(crate) fn first_query(height: usize) -> usize {
    (num_programs(0) - 1 - program_id(0)) * height
}

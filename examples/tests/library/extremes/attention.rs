//! The attentions, on unequal lengths too.

use std::ops::Range;

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind, View};
use tile_kernel_ops::kernels;
use tile_kernel_tests::on_every_device;

use super::{Data, Kind, Wanted, blank, check, softmax_of};

const D: usize = 64;
const SCALE: f32 = 0.125;

/// The kinds of `q`, `k` and `v`.
const CASES: [[Kind; 3]; 9] = {
    use Kind::*;
    [
        [Huge, Ordinary, Ordinary],
        [Ordinary, Ordinary, Huge],
        [Tiny, Tiny, Tiny],
        [Constant, Constant, Constant],
        [Huge, Constant, Ordinary],
        [Huge, Tiny, Ordinary],
        [Zero, Masked, Ordinary],
        [WithNan, Ordinary, Ordinary],
        [Ordinary, WithNan, Ordinary],
    ]
};

/// Queries and keys.
const LENGTHS: [[usize; 2]; 6] = [[2, 5], [4, 2], [70, 200], [140, 66], [3, 0], [0, 3]];

struct Operands {
    q: Data<bf16>,
    k: Data<bf16>,
    v: Data<bf16>,
}

impl Operands {
    fn new(
        device: &Device,
        [q, k, v]: [Kind; 3],
        [queries, keys]: [usize; 2],
    ) -> Result<Self, Error> {
        let (q, k) = (q.on(device, queries * D, 1)?, k.on(device, keys * D, 2)?);
        Ok(Self { q, k, v: v.on(device, keys * D, 3)? })
    }

    fn views(&self) -> [View<'_, bf16, 4>; 3] {
        [&self.q, &self.k, &self.v].map(|data| data.view([1, 1, data.values.len() / D, D]))
    }

    /// `visible` gives the keys that a query sees.
    fn wanted(&self, cap: Option<f32>, visible: impl Fn(usize) -> Range<usize>) -> Vec<Wanted> {
        let of_query = |(query, q): (usize, &[f64])| {
            let score = |key| {
                q.iter().zip(self.k.row(key, D)).map(|(q, k)| q * k).sum::<f64>() * f64::from(SCALE)
            };
            let capped =
                |score: f64| cap.map(f64::from).map_or(score, |cap| cap * (score / cap).tanh());
            let keys = visible(query);
            let weights = softmax_of(&keys.clone().map(score).map(capped).collect::<Vec<_>>()).0;
            (0..D).map(move |d| {
                keys.clone().zip(&weights).map(|(key, weight)| weight * self.v.row(key, D)[d]).sum()
            })
        };
        self.q.values.chunks(D).enumerate().flat_map(of_query).collect()
    }
}

fn cases() -> impl Iterator<Item = ([Kind; 3], [usize; 2])> {
    let lengths = LENGTHS.map(|lengths| ([Kind::Ordinary; 3], lengths));
    CASES.map(|kinds| (kinds, [16, 80])).into_iter().chain(lengths)
}

/// Paged attention and its merge, for queries that share one sequence of `len` tokens.
fn decode(device: &Device, of: &Operands, len: u32, splits: usize) -> Result<Buffer<bf16>, Error> {
    let (queries, count) = (of.q.values.len() / D, of.k.values.len() / D / 16);
    let (pages, lengths) =
        (device.upload(&(0..count as u32).collect::<Vec<_>>())?, device.upload(&[len])?);
    let (mut parts, mut logs) =
        (device.upload(&vec![f32::NAN; splits * queries * D])?, blank(device, splits * queries)?);
    let [k, v] = [&of.k, &of.v].map(|data| data.view([count, 16, 1, D]));
    let shares =
        (parts.view_mut([splits, 1, 1, queries, D])?, logs.view_mut([splits, 1, 1, queries])?);
    kernels::paged_attention(
        of.views()[0],
        k,
        v,
        pages.view([1, count])?,
        &lengths,
        shares.0,
        shares.1,
        SCALE,
    )
    .run(device)?;
    let mut out = blank(device, queries * D)?;
    kernels::merge_attention(
        parts.view([splits, queries, D])?,
        logs.view([splits, queries])?,
        out.view_mut([queries, D])?,
    )
    .run(device)?;
    Ok(out)
}

on_every_device! {
    fn attention(device: &Device) -> Result<(), Error> {
        for ((kinds, lengths @ [queries, keys]), causal) in cases().flat_map(|case| [(case, false), (case, true)]) {
            let (of, mut out) = (Operands::new(device, kinds, lengths)?, blank(device, queries * D)?);
            let [q, k, v] = of.views();
            kernels::attention(q, k, v, out.view_mut([1, 1, queries, D])?, SCALE, causal).run(&device.with_tuning(false))?;
            let wanted = of.wanted(None, |query| 0..if causal { keys.min(query + 1) } else { keys });
            check(&out, (kinds, lengths, causal), |i| wanted[i]);
        }
        Ok(())
    }

    fn decoder_attention(device: &Device) -> Result<(), Error> {
        let changes = [(None, Some(usize::MAX)), (None, Some(67)), (None, Some(0)), (Some(3.0), None)];
        for ((kinds, lengths @ [queries, keys]), (cap, window)) in cases().flat_map(|case| changes.map(|change| (case, change))) {
            let (of, mut out) = (Operands::new(device, kinds, lengths)?, blank(device, queries * D)?);
            let [q, k, v] = of.views();
            kernels::decoder_attention(q, k, v, out.view_mut([1, 1, queries, D])?, SCALE, cap, window).run(&device.with_tuning(false))?;
            let wanted = of.wanted(cap, |query| {
                let end = (query + 1 + keys).saturating_sub(queries);
                end.saturating_sub(window.unwrap_or(end))..end
            });
            check(&out, (kinds, lengths, cap, window), |i| wanted[i]);
        }
        Ok(())
    }

    fn paged_attention(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        for kinds in CASES {
            let of = Operands::new(device, kinds, [4, 80])?;
            for (len, splits) in [(0, 2), (70, 1), (70, 2)] {
                let out = decode(device, &of, len, splits);
                // Huge scores leave a logarithm no bits for the number of tokens in its part.
                if kinds[0] == Kind::Huge && kinds[1] != Kind::Tiny && (len, splits) == (70, 2) {
                    let error = out.and_then(|out| out.to_vec()).unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Assertion, "{error}");
                    continue;
                }
                let wanted = of.wanted(None, |_| 0..len as usize);
                check(&out?, (kinds, len, splits), |i| wanted[i]);
            }
        }
        Ok(())
    }

    fn merge_attention(device: &Device) -> Result<(), Error> {
        let logs = [[f32::MIN; 2], [f32::MAX, f32::MIN], [-1e35, -2e35], [f32::NAN, 0.0], [0.0, 1.0]];
        let most = bf16::MAX.to_f32();
        let (parts, on_device) = (device.upload(&[most, most / 2.0].repeat(5))?, device.upload(logs.as_flattened())?);
        let mut out = blank::<bf16>(device, 5)?;
        let parts = parts.view([5, 2, 1])?.permute([1, 0, 2])?;
        kernels::merge_attention(parts, on_device.view([5, 2])?.t(), out.view_mut([5, 1])?).run(device)?;
        check(&out, "merge_attention", |i| {
            let weights = softmax_of(&logs[i].map(f64::from)).0;
            f64::from(most) * (weights[0] + weights[1] / 2.0)
        });
        Ok(())
    }
}

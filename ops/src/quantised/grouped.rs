//! Weights of 4 bits with a scale and a zero point for each group, as GPTQ and AWQ store them.

use tile_kernel::{Device, Error, ModelFloat};

use super::QuantisedMatrix;
use super::layout::{BLOCK, GROUPS_32, GROUPS_128};
use crate::check::require;

/// The tensors of one layer of a GPTQ or an AWQ checkpoint, with `k` inputs and `n` outputs.
/// A weight is `(code − zero) · scale`.
#[derive(Clone, Copy, Debug)]
pub struct Int4Weights<'a, S> {
    /// The codes, eight to a word: `[k / 8, n]` for GPTQ, and `[k, n / 8]` for AWQ.
    pub qweight: &'a [i32],
    /// The zero points, eight to a word: `[groups, n / 8]`.
    pub qzeros: &'a [i32],
    /// `[groups, n]`. Those of `f32` keep 20 bits.
    pub scales: &'a [S],
    /// The inputs that share a scale: 32, 64, a multiple of 128, or all of them.
    pub group_size: usize,
    /// How the words are packed.
    pub layout: Int4Layout<'a>,
}

/// The packing of [`Int4Weights`].
#[derive(Clone, Copy, Debug)]
pub enum Int4Layout<'a> {
    /// GPTQ's.
    Gptq {
        /// The group of each input, if the checkpoint has it. With `desc_act` they are in no order.
        g_idx: Option<&'a [i32]>,
        /// The `checkpoint_format` is `gptq_v2`. The usual `gptq` stores each zero point less 1.
        is_v2: bool,
    },
    /// That of AWQ's `gemm` version.
    Awq,
}

const NAME: &str = "QuantisedMatrix::from_int4";

impl QuantisedMatrix {
    /// The `[n, k]` matrix of a layer with `k` inputs and `n` outputs.
    pub fn from_int4<S: ModelFloat>(
        device: &Device,
        weights: Int4Weights<'_, S>,
        shape: [usize; 2],
    ) -> Result<Self, Error> {
        let (Int4Weights { qweight, qzeros, scales, group_size, layout }, [n, k]) =
            (weights, shape);
        let format = match group_size {
            32 | 64 => GROUPS_32 + group_size / 64,
            _ => GROUPS_128,
        };
        let run = 32 << format;
        require!(
            NAME,
            group_size > 0 && (group_size.is_multiple_of(run) || group_size >= k),
            "takes groups of 32, 64, a multiple of 128, or a whole row, not of {group_size}"
        );
        require!(
            NAME,
            n.is_multiple_of(8) && k.is_multiple_of(8),
            "needs sides that are multiples of 8, not {shape:?}"
        );
        let groups = k.div_ceil(group_size);
        for (name, len, rows, cols) in [
            ("qweight", qweight.len(), k, n / 8),
            ("qzeros", qzeros.len(), groups, n / 8),
            ("scales", scales.len(), groups, n),
        ] {
            require!(
                NAME,
                rows.checked_mul(cols) == Some(len),
                "needs {rows} × {cols} elements in `{name}` for {shape:?} in groups of {group_size}, but has {len}"
            );
        }

        let (order, zero_step, is_awq) = match layout {
            Int4Layout::Gptq { g_idx, is_v2 } => {
                (by_group(g_idx, k, group_size)?, i32::from(!is_v2), false)
            }
            Int4Layout::Awq => (None, 0, true),
        };
        // AWQ puts the even columns in a word's low half.
        let of_column = |words: &[i32], row: usize, col: usize| {
            let nibble = if is_awq { col % 2 * 4 + col % 8 / 2 } else { col % 8 };
            words[row * (n / 8) + col / 8] >> (4 * nibble)
        };
        let mut matrix = Self::build(NAME, device, format, shape, |col, at, block| {
            let inputs = at * BLOCK..k.min((at + 1) * BLOCK);
            for (code, input) in block.codes.iter_mut().zip(inputs.clone()) {
                let input = order.as_ref().map_or(input, |order| order[input] as usize);
                let word = match is_awq {
                    true => of_column(qweight, input, col),
                    false => qweight[input / 8 * n + col] >> (input % 8 * 4),
                };
                *code = word as u8 & 15;
            }
            for (word, input) in inputs.step_by(run).enumerate() {
                let group = input / group_size;
                let scale = scales[group * n + col].cast::<f32>();
                let zero = of_column(qzeros, group, col).wrapping_add(zero_step) as u32 & 15;
                block.scales[word] = scale.to_bits() & !15 | zero;
                block.may_reach(scale * zero.max(15 - zero) as f32);
            }
        })?;
        if let Some(order) = order {
            let mut places = vec![0; k];
            (0..).zip(&order).for_each(|(place, &input)| places[input as usize] = place);
            matrix.order = Some([device.upload(&order)?, device.upload(&places)?]);
        }
        Ok(matrix)
    }
}

/// The inputs in the order of their groups, unless they are so already.
fn by_group(g_idx: Option<&[i32]>, k: usize, group_size: usize) -> Result<Option<Vec<u32>>, Error> {
    let Some(groups) = g_idx else { return Ok(None) };
    require!(NAME, groups.len() == k, "needs a `g_idx` of {k} elements, not of {}", groups.len());
    require!(NAME, k <= i32::MAX as usize, "takes a `g_idx` of fewer than 2^31 elements");
    let mut order: Vec<u32> = (0..k as u32).collect();
    order.sort_by_key(|&input| groups[input as usize]);
    let is_even = (0..k).all(|place| groups[order[place] as usize] == (place / group_size) as i32);
    require!(
        NAME,
        is_even,
        "needs a `g_idx` that gives each group {group_size} inputs; check `group_size`"
    );
    Ok((!groups.is_sorted()).then_some(order))
}

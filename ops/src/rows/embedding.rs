//! Rows picked from a table.

use tile_kernel::prelude::*;
use tile_kernel::{Error, IntoView, ModelFloat, View, ViewMut};

use crate::check::shapes;

/// `out[i] = table[ids[i]]`. An id past the table is a fault.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let device = Device::auto()?;
/// let (table, ids) = (device.upload(&[1.0f32, 2.0, 3.0, 4.0])?, device.upload(&[1])?);
/// let mut out = device.zeros(2)?;
/// tile_kernel_ops::embedding(&device, table.view([2, 2])?, &ids, out.view_mut([1, 2])?)?;
/// assert_eq!(out.to_vec()?, [3.0, 4.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn embedding<'a, T: ModelFloat>(
    device: &Device,
    table: View<'_, T, 2>,
    ids: impl IntoView<'a, u32, 1>,
    out: ViewMut<'_, T, 2>,
) -> Result<(), Error> {
    let ids = ids.into_view();
    shapes("embedding", [ids.len(), table.dim(1)], &[("out", out.shape())])?;
    pick_rows(table, ids, out).run(device)
}

#[tile_kernel(T = [f32, f16, bf16], BLOCK = 1024, grid = (width.div_ceil(BLOCK), tokens))]
pub(crate) fn pick_rows<T: Element, const BLOCK: usize>(
    #[shape(entries, width)] table: &Tensor<T, 2>,
    #[shape(tokens)] ids: &[u32],
    out: &mut Tensor<T, 2>,
) {
    let (col, token) = (program_id(0) * BLOCK, program_id(1));
    let id = ids[token] as usize;
    assert!(id < entries, "an id is past the end of the embedding's table");
    out.tile([token, col], [1, BLOCK]).store(table.tile([id, col], [1, BLOCK]).load());
}

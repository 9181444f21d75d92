//! How TMA sees a tensor argument.

use std::fmt;

use tile_kernel_compiler::ir::Element;
use tile_kernel_compiler::{Purpose, TensorMap};

use super::Argument;
use crate::cuda::{DataType, Geometry};

const CHUNK_BYTES: u64 = 16;
const MAX_DIM: u64 = 1 << 30;
const STRIDE_LIMIT_BYTES: u64 = 1 << 40;
/// [`MAX_DIM`] steps of this size wrap an address round to where it was.
const WRAP_BYTES: u64 = 1 << 34;

/// Why TMA cannot see some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unmappable {
    Address,
    Length {
        axis: usize,
        dim: u64,
    },
    NotContiguous {
        axis: usize,
    },
    Stride {
        axis: usize,
        bytes: u64,
    },
    /// A store would write the rest of the row's last chunk.
    RaggedRows {
        axis: usize,
    },
}

/// What a launch does with a lowering's map.
pub(crate) trait Mapping {
    /// `None` for an argument that is `None`.
    fn over(&self, arguments: &[Argument<'_>]) -> Result<Option<Geometry>, Unmappable>;

    /// A sentence on why this map cannot be made, given the names of the arguments.
    fn explain(&self, names: &[&str], why: Unmappable) -> String;
}

impl Mapping for TensorMap {
    #[inline]
    fn over(&self, arguments: &[Argument<'_>]) -> Result<Option<Geometry>, Unmappable> {
        let memory = &arguments[self.argument];
        if !memory.is_some() {
            return Ok(None);
        }
        let element_bytes = memory.element_bytes();
        let mut geometry = Geometry {
            address: memory.address(),
            element_bytes: element_bytes as u32,
            rank: self.axes.len() as u32,
            swizzle_bytes: self.swizzle_bytes,
            data_type: data_type(self.purpose, element_bytes),
            ..Geometry::default()
        };
        let dims = self.axes.iter().map(|&axis| (axis, memory.dims()[axis]));
        if let Some((axis, dim)) = dims.clone().find(|(_, dim)| !(1..=MAX_DIM).contains(dim)) {
            return Err(Unmappable::Length { axis, dim });
        }
        for (position, (axis, dim)) in dims.enumerate() {
            let bytes = memory.strides()[axis] * element_bytes;
            let is_valid =
                bytes.is_multiple_of(CHUNK_BYTES) && (1..STRIDE_LIMIT_BYTES).contains(&bytes);
            geometry.stride_bytes[position] = match (position, dim) {
                (0, 2..) if bytes != element_bytes => {
                    return Err(Unmappable::NotContiguous { axis });
                }
                (0, _)
                    if self.purpose.writes()
                        && !(dim * element_bytes).is_multiple_of(CHUNK_BYTES) =>
                {
                    return Err(Unmappable::RaggedRows { axis });
                }
                (0, _) => element_bytes,
                (_, 1) => CHUNK_BYTES,
                _ if is_valid => bytes,
                _ => return Err(Unmappable::Stride { axis, bytes }),
            };
            geometry.dims[position] = dim as u32;
            geometry.sides[position] = self.sides[position];
        }
        if !geometry.address.is_multiple_of(CHUNK_BYTES) {
            return Err(Unmappable::Address);
        }
        if let Some(position) = self.axes.iter().position(|&axis| Some(axis) == self.clipped) {
            let (last, stride) = (self.axes.len(), geometry.stride_bytes[position]);
            let (end, far) = (geometry.dims[position] + 1, MAX_DIM as u32);
            geometry.dims[position] = far;
            geometry.dims[last..last + 2].copy_from_slice(&[end, far + 1]);
            geometry.sides[last..last + 2].fill(1);
            geometry.stride_bytes[last] = stride;
            geometry.stride_bytes[last + 1] = WRAP_BYTES - stride % WRAP_BYTES;
            geometry.rank += 2;
        }
        Ok(Some(geometry))
    }

    fn explain(&self, names: &[&str], why: Unmappable) -> String {
        let verb = if self.purpose.writes() { "store to" } else { "load" };
        format!("TMA cannot {verb} `{}`: {why}", names[self.argument])
    }
}

fn data_type(purpose: Purpose, element_bytes: u64) -> DataType {
    match (purpose, element_bytes) {
        (Purpose::LoadAsTf32, _) => DataType::Tf32,
        (Purpose::Add(Element::F32), _) => DataType::F32,
        (Purpose::Add(Element::F16), _) => DataType::F16,
        (Purpose::Add(Element::BF16), _) => DataType::BF16,
        (_, 1) => DataType::U8,
        (_, 2) => DataType::U16,
        (_, 4) => DataType::U32,
        _ => DataType::U64,
    }
}

impl Geometry {
    /// Whether some rows of a box lie across two lines of the cache, which slows TMA.
    pub(crate) fn straddles_lines(&self) -> bool {
        let axes = self.stride_bytes.iter().zip(self.dims).skip(1);
        let starts =
            axes.filter(|&(_, dim)| dim > 1).fold(self.address, |all, (stride, _)| all | stride);
        !starts.is_multiple_of(self.swizzle_bytes.into())
    }
}

impl fmt::Display for Unmappable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address => write!(f, "it does not start at a multiple of 16 bytes"),
            Self::Length { axis, dim } => write!(f, "axis {axis} has length {dim}, not 1 to 2^30"),
            Self::NotContiguous { axis } => write!(f, "the stride of axis {axis} is not 1"),
            Self::Stride { axis, bytes } => write!(
                f,
                "axis {axis} has a stride of {bytes} bytes, not a positive multiple of 16 below 2^40"
            ),
            Self::RaggedRows { axis } => write!(f, "axis {axis} is no multiple of 16 bytes long"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, f16};

    #[test]
    fn a_map_is_made_only_within_the_engines_limits() -> Result<(), crate::Error> {
        let buffer = Device::cpu().zeros::<f16>(4096)?;
        let over = |is_for_stores, start: usize, shape, strides| {
            let (axes, sides) = (vec![1, 2, 0], vec![64, 8, 1]);
            let map = TensorMap {
                argument: 0,
                axes,
                sides,
                swizzle_bytes: 128,
                clipped: None,
                purpose: if is_for_stores { Purpose::Store } else { Purpose::Load },
            };
            let view = buffer.slice(start..).unwrap().strided::<3>(shape, strides).unwrap();
            map.over(&[Argument::tensor(view)]).map(|made| made.map(|g| (g.dims, g.stride_bytes)))
        };
        let made = Ok(Some(([13, 5, 1, 0, 0], [2, 48, 16, 0, 0])));
        assert_eq!(over(false, 8, [1, 13, 5], [7, 1, 24]), made);
        assert!(over(true, 8, [2, 16, 5], [120, 1, 24]).is_ok());
        assert_eq!(over(true, 8, [1, 13, 5], [7, 1, 24]), Err(Unmappable::RaggedRows { axis: 1 }));
        assert_eq!(over(false, 4, [1, 13, 5], [7, 1, 24]), Err(Unmappable::Address));
        assert_eq!(
            over(false, 0, [1, 13, 5], [7, 2, 32]),
            Err(Unmappable::NotContiguous { axis: 1 })
        );
        assert_eq!(
            over(false, 0, [1, 13, 5], [7, 1, 13]),
            Err(Unmappable::Stride { axis: 2, bytes: 26 })
        );
        assert_eq!(
            over(false, 0, [2, 13, 5], [0, 1, 24]),
            Err(Unmappable::Stride { axis: 0, bytes: 0 })
        );
        assert_eq!(
            over(false, 0, [0, 13, 5], [8, 1, 24]),
            Err(Unmappable::Length { axis: 0, dim: 0 })
        );
        Ok(())
    }

    #[test]
    fn rows_straddle_lines_unless_each_starts_on_a_multiple_of_its_width() {
        let straddles = |address, rows, stride, swizzle_bytes| {
            let (dims, stride_bytes) = ([64, rows, 0, 0, 0], [2, stride, 0, 0, 0]);
            Geometry { address, dims, stride_bytes, swizzle_bytes, ..Geometry::default() }
                .straddles_lines()
        };
        assert!(
            straddles(256, 8, 8144, 128)
                && straddles(272, 8, 8192, 128)
                && straddles(256, 8, 192, 128)
        );
        assert!(
            !straddles(256, 8, 8192, 128)
                && !straddles(256, 8, 192, 64)
                && !straddles(256, 1, 16, 128)
        );
    }
}

//! `CUtensorMap`.

use super::driver;
use crate::error::Result;

const MAX_AXES: usize = 5;

/// `CUtensorMapDataType`. Plain copies need only the size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum DataType {
    #[default]
    U8 = 0,
    U16 = 1,
    U32 = 2,
    U64 = 4,
    F16 = 6,
    F32 = 7,
    BF16 = 9,
    Tf32 = 11,
}

/// A map over one launch's memory, in the map's order of axes. An emulator gets it as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Geometry {
    pub(crate) address: u64,
    pub(crate) element_bytes: u32,
    pub(crate) rank: u32,
    pub(crate) swizzle_bytes: u32,
    pub(crate) data_type: DataType,
    pub(crate) dims: [u32; MAX_AXES],
    pub(crate) sides: [u32; MAX_AXES],
    pub(crate) stride_bytes: [u64; MAX_AXES],
}

/// `CU_TENSOR_MAP_L2_PROMOTION_L2_128B`.
const L2_PROMOTION: u32 = 2;
const NOT_INTERLEAVED: u32 = 0;
const FILL_WITH_ZEROS: u32 = 0;

/// A map as a kernel takes it.
#[repr(C, align(128))]
pub(crate) struct EncodedMap([u64; 16]);

impl EncodedMap {
    /// What stands in for a map that was not made.
    pub(crate) const ABSENT: Self = Self([0; 16]);

    /// A context must be current.
    pub(crate) fn new(geometry: &Geometry) -> Result<Self> {
        let swizzle = (geometry.swizzle_bytes / 16).ilog2();
        let (dims, steps) = (geometry.dims.map(u64::from), geometry.sides.map(|_| 1));
        let (encode, mut map) = (driver::hopper_calls()?.encode_map, Self::ABSENT);
        // SAFETY: the map is aligned, and each array has an entry for every axis that it describes.
        let code = unsafe {
            encode(
                &mut map,
                geometry.data_type as u32,
                geometry.rank,
                geometry.address,
                dims.as_ptr(),
                geometry.stride_bytes[1..].as_ptr(),
                geometry.sides.as_ptr(),
                steps.as_ptr(),
                NOT_INTERLEAVED,
                swizzle,
                L2_PROMOTION,
                FILL_WITH_ZEROS,
            )
        };
        code.result()?;
        Ok(map)
    }

    /// The geometry itself, since the driver's encoding is secret.
    pub(crate) fn emulated(geometry: &Geometry) -> Self {
        let mut map = Self::ABSENT;
        const { assert!(size_of::<Geometry>() == 104) };
        // SAFETY: a geometry is smaller, less aligned, and at that size has no padding.
        unsafe { map.0.as_mut_ptr().cast::<Geometry>().write(*geometry) };
        map
    }
}

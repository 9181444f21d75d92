//! The tensors of `model.safetensors`, or of its shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use tile_kernel::{DType, Device, Element, ModelFloat, ViewMut, bf16, f16};

use crate::Files;

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const MISMATCH: &str = "take all the files from one model";

/// A model's weights, mapped into memory.
pub struct Tensors {
    /// The file that lists them.
    listing: &'static str,
    shards: Vec<Shard>,
}

struct Shard {
    name: String,
    bytes: Mmap,
    header_len: usize,
    header: Metadata,
}

#[derive(Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
}

/// One tensor, as it lies in its file.
#[derive(Clone, Copy)]
pub struct StoredTensor<'a> {
    dtype: DType,
    bytes: &'a [u8],
}

impl Tensors {
    /// Opens `model.safetensors`, or else each shard that its index lists.
    pub fn open(files: &Files) -> Result<Self> {
        let (listing, names) = if !files.has(WHOLE)? && files.has(INDEX)? {
            (INDEX, files.json::<Index>(INDEX)?.weight_map.into_values().collect())
        } else {
            (WHOLE, BTreeSet::from([WHOLE.to_owned()]))
        };
        let shards = names.into_iter().map(|name| Shard::open(files, name));
        Ok(Self { listing, shards: shards.collect::<Result<_>>()? })
    }

    /// The tensor of this name, which must have this shape and hold floats.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<StoredTensor<'_>> {
        let found = self.shards.iter().find_map(|shard| Some((shard, shard.header.info(name)?)));
        let Some((shard, TensorInfo { dtype, shape: stored, data_offsets })) = found else {
            bail!("{} lacks `{name}`, which config.json calls for; {MISMATCH}", self.listing);
        };
        ensure!(
            stored == shape,
            "`{name}` is {stored:?} in {}, but {shape:?} by config.json; {MISMATCH}",
            shard.name
        );
        let dtype = match dtype {
            Dtype::F32 => DType::F32,
            Dtype::F16 => DType::F16,
            Dtype::BF16 => DType::BF16,
            other => bail!("`{name}` is stored as {other}; save the model in F32, F16 or BF16"),
        };
        let data = &shard.bytes[size_of::<u64>() + shard.header_len..];
        Ok(StoredTensor { dtype, bytes: &data[data_offsets.0..data_offsets.1] })
    }
}

impl Shard {
    fn open(files: &Files, name: String) -> Result<Self> {
        ensure!(
            Path::new(&name).file_name() == Some(name.as_ref()),
            "{INDEX} lists `{name}`, which is not a file beside it; save the model again"
        );
        let damaged = || format!("{name} is damaged; download or save the model again");
        // SAFETY: as for every reader of safetensors, nothing may rewrite the file while it is loaded.
        let bytes = unsafe { Mmap::map(&files.file(&name)?) }.with_context(damaged)?;
        let (header_len, header) = SafeTensors::read_metadata(&bytes).with_context(damaged)?;
        Ok(Self { name, bytes, header_len, header })
    }
}

impl StoredTensor<'_> {
    /// `f32`, `f16` or `bf16`.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// How many elements it has.
    pub fn elements(self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// Its elements, rounded to `T`.
    pub fn to_vec<T: ModelFloat>(self) -> Vec<T> {
        match self.dtype {
            DType::F32 => decode(self.bytes, f32::from_le_bytes),
            DType::F16 => decode(self.bytes, f16::from_le_bytes),
            _ => decode(self.bytes, bf16::from_le_bytes),
        }
    }

    /// Writes it to a device: straight from the file, if it is stored as `T`.
    pub fn write<T: ModelFloat>(self, device: &Device, to: ViewMut<'_, T>) -> Result<()> {
        if self.dtype == DType::of::<T>() {
            Ok(device.write_bytes(to, self.bytes)?)
        } else {
            Ok(device.write(to, &self.to_vec())?)
        }
    }
}

fn decode<S: Element, T: Element, const BYTES: usize>(
    data: &[u8],
    element: impl Fn([u8; BYTES]) -> S,
) -> Vec<T> {
    data.as_chunks().0.iter().map(|&bytes| element(bytes).cast()).collect()
}

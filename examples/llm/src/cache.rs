//! The keys and values of earlier tokens, in pages that sequences take and give back.

use tile_kernel::{Buffer, Device, Error, ModelFloat, ViewMut};

use crate::Config;

/// The tokens of a page.
pub(crate) const PAGE: usize = 64;

pub(crate) struct Cache<T> {
    /// Each is `[page, head, position, feature]`, so that a head's part of a page is one run of memory.
    shape: [usize; 4],
    /// The keys and the values of each layer.
    layers: Vec<[Buffer<T>; 2]>,
    free: Vec<u32>,
}

impl<T: ModelFloat> Cache<T> {
    pub fn new(device: &Device, config: &Config, pages: usize) -> Result<Self, Error> {
        let shape = [pages, config.key_heads, PAGE, config.head_width];
        let zeros = || device.zeros(shape.into_iter().fold(1, usize::saturating_mul));
        let layers =
            (0..config.layers).map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_, Error>>()?;
        Ok(Self { shape, layers, free: (0..pages as u32).collect() })
    }

    /// Pages for this many tokens, if enough are free.
    pub fn take(&mut self, tokens: usize) -> Option<Vec<u32>> {
        let left = self.free.len().checked_sub(tokens.div_ceil(PAGE))?;
        Some(self.free.split_off(left))
    }

    pub fn give_back(&mut self, pages: Vec<u32>) {
        self.free.extend(pages);
    }

    /// A layer's keys and values, as `[page, position, head, feature]`.
    pub fn layer(&mut self, index: usize) -> Result<[ViewMut<'_, T, 4>; 2], Error> {
        let [keys, values] = self.layers[index]
            .each_mut()
            .map(|half| half.view_mut(self.shape).and_then(|half| half.permute([0, 2, 1, 3])));
        Ok([keys?, values?])
    }
}

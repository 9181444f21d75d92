//! An optional number for each element of a page, in as few bits as the numbers' range needs.

use super::pages::PAGE;

/// It takes no memory while it holds no number.
#[derive(Default)]
pub(super) struct Packed(Option<Box<Fields>>);

/// A field is 0 for no number, and else 1 more than the number's distance from `least`.
struct Fields {
    least: usize,
    width: usize,
    filled: usize,
    words: Box<[u64]>,
}

impl Packed {
    #[inline(always)]
    pub(super) fn get(&self, position: usize) -> Option<usize> {
        match &self.0 {
            Some(fields) => fields.get(position),
            None => None,
        }
    }

    pub(super) fn set(&mut self, position: usize, number: Option<usize>) {
        if let Some(number) = number {
            let fields = self.0.get_or_insert_with(|| Box::new(Fields::new(number, 1)));
            if number < fields.least || number - fields.least >= fields.mask() as usize {
                **fields = fields.widened_for(number);
            }
        }
        let Some(fields) = &mut self.0 else { return };
        fields.set(position, number);
        if fields.filled == 0 {
            self.0 = None;
        }
    }
}

impl Fields {
    fn new(least: usize, width: usize) -> Self {
        Self { least, width, filled: 0, words: vec![0; PAGE * width / 64].into() }
    }

    #[inline(always)]
    fn mask(&self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    /// The range only grows, and `least` falls at most once, so a page is packed few times.
    #[cold]
    fn widened_for(&self, number: usize) -> Self {
        let least = if number < self.least { 0 } else { self.least };
        let greatest = number.max(self.least + self.mask() as usize - 1);
        let mut wider = Self::new(least, (greatest - least + 1).ilog2() as usize + 1);
        for position in 0..PAGE {
            if let Some(number) = self.get(position) {
                wider.set(position, Some(number));
            }
        }
        wider
    }

    #[inline(always)]
    fn field(&self, position: usize) -> u64 {
        let (word, shift) = (position * self.width / 64, position * self.width % 64);
        let rest = if shift + self.width > 64 { self.words[word + 1] << (64 - shift) } else { 0 };
        (self.words[word] >> shift | rest) & self.mask()
    }

    fn get(&self, position: usize) -> Option<usize> {
        match self.field(position) {
            0 => None,
            field => Some(self.least + field as usize - 1),
        }
    }

    fn set(&mut self, position: usize, number: Option<usize>) {
        let old = self.field(position);
        let new = number.map_or(0, |number| (number - self.least + 1) as u64);
        self.filled = self.filled + usize::from(new != 0) - usize::from(old != 0);
        let (word, shift) = (position * self.width / 64, position * self.width % 64);
        self.words[word] ^= (old ^ new) << shift;
        if shift + self.width > 64 {
            self.words[word + 1] ^= (old ^ new) >> (64 - shift);
        }
    }
}

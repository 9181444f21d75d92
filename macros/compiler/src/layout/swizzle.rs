//! How a tile lies in shared memory.

use super::{LANE_BITS, Layout, VECTOR_BYTES};
use crate::types::Type;

/// The address bits that choose a byte within one row of banks.
const BANK_ROW_BITS: u32 = 7;

/// A tile's byte offsets: each set bit of an element's number XORs in one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Swizzle {
    /// Zero for a bit that is not stored.
    pub(crate) columns: Vec<u32>,
    pub(crate) element_bytes: u32,
}

impl Swizzle {
    /// Unswizzled, with the bits in `order` from the fastest.
    fn in_order(order: &[u32], ty: Type) -> Self {
        let mut columns = vec![0; ty.shape.bits() as usize];
        for (position, &bit) in order.iter().enumerate() {
            columns[bit as usize] = ty.element.bytes() << position;
        }
        Self { columns, element_bytes: ty.element.bytes() }
    }

    pub(crate) fn row_major(ty: Type) -> Self {
        Self::in_order(&(0..ty.shape.bits()).collect::<Vec<_>>(), ty)
    }

    /// The form that TMA writes and tensor cores read without bank conflicts: panels
    /// of all the `rows` by up to 128 bytes of the `contiguous` bits, whose 16-byte chunks are
    /// XORed with the number of their 128-byte line.
    pub(crate) fn panels(ty: Type, contiguous: &[u32], rows: &[u32]) -> Self {
        let size_bits = ty.element.bytes().ilog2();
        let (across, beyond) =
            contiguous.split_at(contiguous.len().min((BANK_ROW_BITS - size_bits) as usize));
        let mut order = [across, rows, beyond].concat();
        let outer: Vec<u32> = (0..ty.shape.bits()).filter(|bit| !order.contains(bit)).collect();
        order.extend(outer);
        let mut swizzle = Self::in_order(&order, ty);
        let chunks = ((1 << (across.len() as u32 + size_bits)) - 1) & !(VECTOR_BYTES - 1);
        swizzle.columns.iter_mut().for_each(|column| *column ^= *column >> 3 & chunks);
        swizzle
    }

    /// Holds the bits in `stored` so that neither `writer` nor `reader` has bank conflicts when
    /// it moves the bits of `vector` at once.
    pub(crate) fn between(
        ty: Type,
        stored: &[u32],
        vector: &[u32],
        writer: Layout,
        reader: Layout,
    ) -> Self {
        let access_bits = ty.element.bytes().ilog2() + vector.len() as u32;
        // Wide accesses are served a half or a quarter of a warp at a time.
        let together = LANE_BITS.min(BANK_ROW_BITS - access_bits);
        let lanes = |layout: Layout| -> Vec<u32> {
            (0..together)
                .filter_map(|lane| layout.element_bit(lane))
                .filter(|bit| stored.contains(bit))
                .collect()
        };
        let mut order = [vector, &lanes(writer)].concat();
        let others: Vec<u32> = stored.iter().copied().filter(|bit| !order.contains(bit)).collect();
        order.extend(others);
        let mut swizzle = Self::in_order(&order, ty);

        let read: Vec<usize> = lanes(reader).into_iter().map(|bit| bit as usize).collect();
        let taken = read.iter().fold(0, |taken, &bit| taken | swizzle.columns[bit]);
        let mut free_banks =
            (access_bits.max(2)..BANK_ROW_BITS).filter(|bank| taken >> bank & 1 == 0);
        for bit in read {
            if swizzle.columns[bit] >> BANK_ROW_BITS != 0 {
                swizzle.columns[bit] |= free_banks.next().map_or(0, |bank| 1 << bank);
            }
        }
        swizzle
    }

    /// The bits in the order in which they are stored, from the fastest.
    pub(crate) fn order(&self) -> Vec<u32> {
        let mut bits: Vec<u32> =
            (0..self.columns.len() as u32).filter(|&bit| self.columns[bit as usize] != 0).collect();
        bits.sort_by_key(|&bit| self.columns[bit as usize]);
        bits
    }

    pub(crate) fn bytes(&self) -> u32 {
        let mut bytes = self.element_bytes;
        for &column in self.columns.as_slice() {
            bytes <<= (column != 0) as u32;
        }
        bytes
    }

    /// The bits, from the fastest, whose elements can move as one access.
    pub(crate) fn vector(&self) -> Vec<u32> {
        let sizes =
            (0..).map(|bit| self.element_bytes << bit).take_while(|&size| size < VECTOR_BYTES);
        let only_bit_of = |size: u32| {
            let mut touching = (0..).zip(&self.columns).filter(|&(_, column)| column & size != 0);
            touching.next().filter(|&(_, &column)| column == size && touching.next().is_none())
        };
        sizes.map_while(|size| Some(only_bit_of(size)?.0)).collect()
    }

    /// Those of them that one thread holds under `layout`.
    pub(crate) fn vector_under(&self, layout: Layout) -> Vec<u32> {
        layout.within_thread(&self.vector()).to_vec()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::types::{Element, Shape};

    fn offset(swizzle: &Swizzle, element: u32) -> u32 {
        crate::layout::bits_of(element)
            .iter()
            .fold(0, |sum, &bit| sum ^ swizzle.columns[bit as usize])
    }

    #[test]
    fn a_transpose_has_no_bank_conflicts() {
        for element in [Element::U8, Element::F16, Element::F32, Element::F64] {
            let ty = Type { element, shape: Shape::from_bits([6, 6]) };
            let by_rows = Layout::blocked(&(0..12).collect::<Vec<_>>(), 2, 7);
            let by_columns = Layout::blocked(&(6..12).chain(0..6).collect::<Vec<_>>(), 2, 7);
            let swizzle =
                Swizzle::between(ty, &(0..12).collect::<Vec<_>>(), &[], by_rows, by_columns);
            assert_eq!((0..4096).map(|e| offset(&swizzle, e)).collect::<HashSet<_>>().len(), 4096);
            for layout in [by_rows, by_columns] {
                let element_of = |lane: u32| {
                    (0..5).map(|bit| (lane >> bit & 1) << layout.element_bit(bit).unwrap()).sum()
                };
                let lanes = 0..(128 / element.bytes()).min(32);
                let words: HashSet<u32> =
                    lanes.map(|lane| offset(&swizzle, element_of(lane)) / 4).collect();
                let banks: HashSet<u32> = words.iter().map(|word| word % 32).collect();
                assert_eq!(banks.len(), words.len(), "{element:?} {layout:?}");
            }
        }
    }

    #[test]
    fn panels_match_tma() {
        let ty = Type { element: Element::F16, shape: Shape::from_bits([4, 7]) };
        let swizzle = Swizzle::panels(ty, &[0, 1, 2, 3, 4, 5, 6], &[7, 8, 9, 10]);
        for (row, column) in (0..16).flat_map(|row| (0..128).map(move |column| (row, column))) {
            let chunk = (column % 64 / 8) ^ (row % 8);
            let expected = column / 64 * 2048 + row * 128 + chunk * 16 + column % 8 * 2;
            assert_eq!(offset(&swizzle, row * 128 + column), expected);
        }
    }
}

//! The places of `tile`, whose runs follow from their corners, with no index for each element.

use super::{Axis, Run, Shape, Tile};

/// Consecutive indices on one axis of a view.
#[derive(Clone, Copy)]
struct Edge {
    /// The first index, read as signed.
    start: usize,
    len: usize,
    stride: usize,
}

/// A box of elements. Its shape has an axis for each edge, or none if it is one element.
#[derive(Clone)]
pub(in crate::lang) struct Block {
    pub(super) shape: Shape,
    edges: Vec<Edge>,
}

impl Block {
    pub(in crate::lang) fn new(
        shape: Shape,
        origin: &[usize],
        dims: &[usize],
        strides: &[usize],
    ) -> Self {
        let edge = |axis| Edge { start: origin[axis], len: dims[axis], stride: strides[axis] };
        Self { shape, edges: (0..origin.len()).map(edge).collect() }
    }

    /// The elements that are within the view, in row-major order.
    ///
    /// Gives `None` for an axis so long that indices could leave it and wrap back into it.
    pub(super) fn runs(&self) -> Option<Vec<Run>> {
        let mut runs = vec![Run { number: 0, offset: 0, len: 1 }];
        // The elements in one position of the axis.
        let mut inner = 1;
        for (distance, &Edge { start, len, stride }) in self.edges.iter().rev().enumerate() {
            isize::try_from(len).ok()?;
            let side = self.shape.side_from_end(distance);
            let (skipped, first) =
                if (start as isize) < 0 { (start.wrapping_neg(), 0) } else { (0, start) };
            if skipped >= side || first >= len {
                return Some(Vec::new());
            }
            let count = (side - skipped).min(len - first);
            let moved = |run: Run, numbers: usize, indices: usize| Run {
                number: run.number + numbers * inner,
                offset: run.offset.wrapping_add(indices.wrapping_mul(stride)),
                len: run.len,
            };
            runs.iter_mut().for_each(|run| *run = moved(*run, skipped, first));
            if runs[0].len == inner && stride == inner {
                // Each position is one run, which ends where the next begins.
                runs[0].len *= count;
            } else {
                let each = runs.len();
                runs.reserve_exact(each * (count - 1));
                while runs.len() < each * count {
                    runs.push(moved(runs[runs.len() - each], 1, 1));
                }
            }
            inner *= side;
        }
        Some(runs)
    }

    /// The same indices as tiles, each with every other side 1.
    pub(super) fn axes(&self) -> Vec<Axis> {
        let axis = |(axis, &Edge { start, len, stride }): (usize, &Edge)| {
            let sides = self.shape.sides().iter().enumerate();
            let sides = Vec::from_iter(sides.map(|(i, &side)| if i == axis { side } else { 1 }));
            let shape = Shape::new(&sides).unwrap_or(Shape::SCALAR);
            Axis { positions: Tile::from_fn(shape, |i| start.wrapping_add(i)), len, stride }
        };
        self.edges.iter().enumerate().map(axis).collect()
    }
}

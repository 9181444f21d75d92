//! The methods that take several tiles at once.

use super::tile::Tile;
use crate::element::Element;

/// A tuple of two to four tiles. They broadcast to one shape.
pub trait Tiles: Sized {
    /// One element of each tile.
    type Scalars: Copy + Default;

    /// The tile of tuples.
    #[doc(hidden)]
    #[track_caller]
    fn zipped(self) -> Tile<Self::Scalars>;

    /// The tuple of tiles.
    #[doc(hidden)]
    fn unzipped(tuples: Tile<Self::Scalars>) -> Self;

    /// Folds all the elements into one tuple of scalars, in any order: `combine` must be
    /// associative and commutative.
    #[track_caller]
    fn reduce(
        self,
        combine: impl FnMut(Self::Scalars, Self::Scalars) -> Self::Scalars,
    ) -> Self::Scalars {
        self.zipped().reduce(combine)
    }

    /// Folds along `axis`, which the results lack, in any order: `combine` must be associative and
    /// commutative.
    #[track_caller]
    fn reduce_axis(
        self,
        axis: usize,
        combine: impl FnMut(Self::Scalars, Self::Scalars) -> Self::Scalars,
    ) -> Self {
        Self::unzipped(self.zipped().reduce_axis(axis, combine))
    }

    /// The inclusive running fold along `axis`. `combine` takes the earlier values first, and must
    /// be associative.
    #[track_caller]
    fn scan(
        self,
        axis: usize,
        combine: impl FnMut(Self::Scalars, Self::Scalars) -> Self::Scalars,
    ) -> Self {
        Self::unzipped(self.zipped().scan(axis, combine))
    }

    /// [`scan`](Self::scan) from the far end of `axis`, where the earlier values then are.
    #[track_caller]
    fn scan_rev(
        self,
        axis: usize,
        combine: impl FnMut(Self::Scalars, Self::Scalars) -> Self::Scalars,
    ) -> Self {
        Self::unzipped(self.zipped().scan_rev(axis, combine))
    }

    /// Runs PTX on each position: `%0` is the result, and `%1` on are the tiles' elements. The CPU
    /// device calls `on_cpu` instead, which is any Rust, takes one argument for each tile, and also
    /// declares the types.
    ///
    /// # Safety
    ///
    /// The PTX must compute its result from its operands alone, with no other effect.
    #[track_caller]
    unsafe fn map_ptx<U: Element>(
        self,
        ptx: &str,
        mut on_cpu: impl TakesEach<Self::Scalars, U>,
    ) -> Tile<U> {
        let _ = ptx;
        self.zipped().map(|scalars| on_cpu.call_with(scalars))
    }
}

/// A closure with one argument for each member of the tuple `Scalars`.
pub trait TakesEach<Scalars, U> {
    fn call_with(&mut self, scalars: Scalars) -> U;
}

macro_rules! tuples {
    ($(($($type:ident $member:tt),+))+) => {$(
        impl<$($type: Element),+> Tiles for ($(Tile<$type>,)+) {
            type Scalars = ($($type,)+);

            fn zipped(self) -> Tile<Self::Scalars> {
                let shape = self.0.shape;
                $(let Some(shape) = shape.common(&self.$member.shape) else {
                    return Tile::default();
                };)+
                let tiles = ($(self.$member.spread(shape),)+);
                let elements = ($(tiles.$member.elements(),)+);
                Tile::from_fn(shape, |i| ($(elements.$member[i],)+))
            }

            fn unzipped(tuples: Tile<Self::Scalars>) -> Self {
                ($(tuples.clone().map(|tuple| tuple.$member),)+)
            }
        }

        impl<$($type,)+ U, F: FnMut($($type),+) -> U> TakesEach<($($type,)+), U> for F {
            fn call_with(&mut self, scalars: ($($type,)+)) -> U {
                self($(scalars.$member),+)
            }
        }
    )+};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

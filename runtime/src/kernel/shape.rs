//! What the host sees of a memory argument.

/// The lengths of a memory argument's axes, as a grid lambda and the attribute see them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape<const RANK: usize>(pub(super) [usize; RANK]);

impl<const RANK: usize> Shape<RANK> {
    /// The length of one axis.
    ///
    /// # Panics
    /// If there is no such axis.
    #[track_caller]
    pub fn dim(&self, axis: usize) -> usize {
        self.0[axis]
    }

    /// The length of every axis.
    pub fn shape(&self) -> [usize; RANK] {
        self.0
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.contains(&0)
    }
}

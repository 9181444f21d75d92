//! What `#[tile_type]` implements, and how a struct or an enum becomes a launch's arguments.

use crate::element::Element;

/// The number that the macro gave a struct or an enum, with a tuple of its element types.
pub struct Identity<const ID: u64, Elements>(Elements);

/// A marked struct or enum, or an `Option` of one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the `#[tile_type]` that the kernel means",
    label = "if it is hiding a marked type of its name, mark it too, or rename it"
)]
pub trait TileType {
    /// Its [`Identity`].
    type Identity;
}

#[diagnostic::do_not_recommend]
impl<T: TileType> TileType for Option<T> {
    type Identity = T::Identity;
}

/// Compiles if the type that the user named is the one whose source the macro read.
pub fn is_tile_type<Read, Named: TileType<Identity = Read>>() {}

/// What the CPU device needs of a struct or an enum.
pub trait Record {
    /// Any value, for a function to return after a fault.
    fn placeholder() -> Self;

    /// Every value is `Copy` in a kernel, whatever its type derives.
    fn copy(&self) -> Self;
}

/// A value that takes one word for each scalar in it, and a flag for each `Option` and variant.
///
/// The launcher gives each word its type, so no implementation can make a launch unsound.
pub trait Scalars {
    /// Writes the first of `words`, which start as zeros.
    fn spread(&self, words: &mut [u64]);

    /// Reads them back.
    fn gather(words: &[u64]) -> Self;
}

/// The `N` words of a kernel's parameter.
#[inline]
pub fn spread<Read, const N: usize>(
    value: &(impl TileType<Identity = Read> + Scalars),
) -> [u64; N] {
    let mut words = [0; N];
    value.spread(&mut words);
    words
}

impl<T: Element> Scalars for T {
    #[inline]
    fn spread(&self, words: &mut [u64]) {
        words[0] = self.to_word();
    }

    fn gather(words: &[u64]) -> Self {
        T::from_word(words[0])
    }
}

impl<T: Scalars> Scalars for Option<T> {
    #[inline]
    fn spread(&self, words: &mut [u64]) {
        if let Some(payload) = self {
            words[0] = 1;
            payload.spread(&mut words[1..]);
        }
    }

    fn gather(words: &[u64]) -> Self {
        (words[0] != 0).then(|| T::gather(&words[1..]))
    }
}

//! The macro knows the language's names by their spelling. These have rustc confirm that the
//! user's module means the same by them, so that the CPU and the GPU cannot differ.

/// Holds only between a type and itself.
#[diagnostic::on_unimplemented(
    message = "in a kernel this name must mean tile-kernel's own, but here it means something else",
    label = "rename what hides it"
)]
pub trait Same<T> {}

#[diagnostic::do_not_recommend]
impl<T> Same<T> for T {}

/// `ours`, if the function that the user named is the same.
pub fn built_in<Ours, Named: Same<Ours>>(ours: Ours, _named: Named) -> Ours {
    ours
}

/// Compiles if the type that the user named is `Ours`.
pub fn built_in_type<Ours, Named: Same<Ours>>() {}

//! Each file in `ui/` makes one mistake, and the `.stderr` beside it is all that the user is told.
//!
//! `TRYBUILD=overwrite cargo test --test compile_fail` rewrites those.

#[test]
fn mistakes_are_explained() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}

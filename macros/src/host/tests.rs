//! What the attribute and the signature refuse, and the words that they use.

use super::*;

const KERNEL: &str =
    "fn k<T: Float, const M: usize, const N: usize>(x: &Tensor<T, 2>, n: usize) {}";

fn declare(attribute: &str, item: &str) -> syn::Result<Declaration> {
    Declaration::parse(
        attribute.parse().unwrap(),
        &syn::parse_str(item).unwrap(),
        &Constants::default(),
    )
}

#[track_caller]
fn assert_refused(result: syn::Result<Declaration>, input: &str, phrase: &str) {
    let message = result.err().map(|error| error.to_string());
    assert!(
        message.as_ref().is_some_and(|message| message.contains(phrase)),
        "{input}: {message:?}"
    );
}

#[test]
fn a_bad_attribute_is_explained() {
    for (entries, phrase) in [
        ("M = 1", "give `N` a value in the attribute"),
        ("M = 1, M = 2", "`M` is given twice"),
        ("M", "give `M` a value"),
        ("M: 1", "expected `=`"),
        ("M = N", "to derive one of the kernel's constants"),
        ("M = 1.5", "a whole number"),
        ("M = 1 - 2", "does not give a `usize`"),
        ("M = 1 << 64", "does not give a `usize`"),
        ("M = 1 / 0", "does not give a `usize`"),
        ("M = [1, 2]", "say who chooses"),
        ("M = tune(1, 2)", "`tune([64, 128])`"),
        ("M = tune([])", "at least one value"),
        ("M = tune([2, 1 + 1])", "in the list already"),
        ("M = tune(pow2(5..8))", "no power of two"),
        ("M = tune(pow2(64..))", "both ends"),
        ("M = at_least(x.dim(2), [1])", "the last axis of `x` is 1"),
        ("M = exactly(N * 2, [1])", "not the constants"),
        ("M = 1, N = 1, key = n", "nothing is tuned"),
        ("warps = tune([4, 6])", "not 6"),
        ("stages = 0", "from 1 to 16"),
        ("num_warps = 4", "called `warps`"),
        ("min_arch = 75", "from 80 on"),
        ("fast_math = 1", "`true` or `false`"),
        ("M = 1, N = 1, grid = n", "a tuple of one to three"),
        ("M = 1, N = 1, grid = (n,), grid = (n,)", "given twice"),
        ("M = 1, N = 1, requires", "give `requires` a value"),
        ("M = 1, N = 1, requires = matches!(n, M)", "cannot be a pattern"),
        ("configs = []", "a list of rows"),
        ("configs = (M = 1)", "a list of rows"),
        ("configs = [(M = 1, N = 1), (M = 2)]", "a value for `N` too"),
        ("configs = [(M = 1, N = 2), (N = 2, M = 1)]", "repeats an earlier one"),
        ("configs = [(M = 1)], M = 2", "also given outside"),
        ("configs = [(fast_math)]", "a row holds"),
        ("configs = [(T = f32, M = 1, N = 1)]", "no row of `configs` is for `T = f16`"),
        ("configs = [(T = [bf16], M = 1, N = 1)]", "take it from the types"),
        ("M = exactly(n, [1, 2]), configs = [(M = [1], N = 1)]", "is for `T = f32, M = 2`"),
        ("M = exactly(n, [1, 2]), configs = [(M = [3], N = 1)]", "values of `M`"),
        ("configs = [(M = [1, 2], N = 1)]", "write a row for each value"),
        (
            "M = tune(pow2(1..1 << 40)), N = tune(pow2(1..1 << 20))",
            "1600 variants (2 for `T` × 40 for `M` × 20 for `N`)",
        ),
    ] {
        assert_refused(declare(&format!("T = [f32, f16], {entries}"), KERNEL), entries, phrase);
    }
    for (entries, phrase) in [
        ("M = 1, N = 1", "list the types that `T` may be"),
        ("T = [f32, i32]", "`i32` does not meet `T: Float`"),
        ("T = [String]", "not an element type"),
    ] {
        assert_refused(declare(entries, KERNEL), entries, phrase);
    }
}

#[test]
fn a_bad_signature_is_explained() {
    let many = |count, ty| {
        format!("fn k({})", (0..count).map(|i| format!("a{i}: {ty}, ")).collect::<String>())
    };
    for (signature, phrase) in [
        ("async fn k()", "a plain `fn`"),
        ("unsafe fn k()", "always safe"),
        ("fn k() -> f32", "returns nothing"),
        ("fn k<'a>()", "no lifetimes"),
        ("fn k<T>()", "say what `T` is"),
        ("fn k<const CAUSAL: bool>()", "make `CAUSAL` an ordinary argument"),
        ("fn k(&self)", "free function"),
        ("fn k((a, b): (u8, u8))", "a plain name"),
        ("fn k(a: u8, a: u8)", "is taken"),
        ("fn k(x: Tensor<f32, 2>)", "by reference"),
        ("fn k(x: &Tensor<f32>)", "an element type and a rank"),
        ("fn k(x: &Tensor<f32, 9>)", "from 1 to 8"),
        ("fn k(x: &[u128])", "not an element type"),
        ("fn k(x: Option<Option<u8>>)", "a kernel's argument is"),
        (&many(257, "u8"), "257 arguments"),
        (&many(65, "Option<bool>"), "130 flags"),
        (&many(250, "&Tensor<u8, 8>"), "34000 bytes of parameters"),
    ] {
        assert_refused(declare("", &format!("{signature} {{}}")), signature, phrase);
    }
    assert!(declare("T = f32", "fn k<T>(x: Option<&mut [T]>) where T: Num {}").is_ok());
}

#[test]
fn an_override_replaces_only_what_it_names() {
    let specialized = |overrides: &str| {
        let original = declare("T = [f32], configs = [(M = 1, N = 2), (M = 3, N = 2)]", KERNEL)?;
        let head = original.head.clone();
        let declaration = original.specialized(
            head,
            syn::parse_quote!(k),
            overrides.parse()?,
            &Constants::default(),
        )?;
        let constants = |variant: &Variant| [variant.constants[0].1, variant.constants[1].1];
        let variants: Vec<_> = declaration.variants.iter().map(constants).collect();
        syn::Result::Ok((variants, declaration.space.is_tuned()))
    };
    assert_eq!(specialized("N = 8").unwrap(), (vec![[1, 8], [3, 8]], true));
    assert_eq!(specialized("M = 8").unwrap(), (vec![[8, 2]], true));
    assert_eq!(specialized("M = 8, N = 4").unwrap(), (vec![[8, 4]], false));
    assert_eq!(specialized("configs = [(M = 5, N = 6)]").unwrap(), (vec![[5, 6]], true));
    assert!(specialized("configs = [(M = 5)]").is_err());
}

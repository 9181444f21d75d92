//! The front end on hostile input. What it makes of ordinary kernels is tested in `tests/`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::quote;
use tile_kernel_compiler::ir;

use crate::host::Declaration;
use crate::link::{Mark, Unit};
use crate::program::Program;
use crate::resolve::{Resolved, damaged};
use crate::tree::{Halt, Role, Wanted};
use crate::{cpu, host, limits, lower, parse};

/// Adds an item, with all that it names as the macros would fetch it: a type by its name, and any
/// function as the last unit.
fn link(units: &mut Vec<Unit>, mark: Mark, item: &TokenStream) -> syn::Result<Resolved> {
    limits::check_nesting(item)?;
    let (own, unmarked) = (units.len(), || syn::Error::new(Span::call_site(), "it is not marked"));
    units.push(Unit::new(mark, TokenStream::new(), item.clone()));
    loop {
        let wanted = match Resolved::new(units) {
            Ok(resolved) => return Ok(resolved),
            Err(Halt::Error(error)) => return Err(error),
            Err(Halt::Wants(wanted)) => wanted,
            Err(Halt::Receiver(..)) => panic!("`resolve` settles the receivers"),
        };
        for want in wanted {
            let Wanted::Item(path) = want.source else { return Err(unmarked()) };
            let is_it = |unit: &&Unit| match syn::parse2::<syn::DeriveInput>(unit.item.clone()) {
                Ok(declared) => path.is_ident(&declared.ident),
                Err(_) => unit.mark != Mark::Impl && !parse::is_type_path(&path),
            };
            let id = units[..own].iter().rev().find(is_it).ok_or_else(unmarked)?.id;
            units[own].names.push((parse::path_text(&path), id));
        }
    }
}

/// Takes a kernel to its IR. It may use `items`, and each of those the later ones.
fn build(kernel: TokenStream, items: &[TokenStream]) -> syn::Result<ir::Kernel> {
    let mut units = Vec::new();
    for item in items.iter().rev() {
        let code = match syn::parse2(item.clone())? {
            syn::Item::Fn(_) => {
                link(&mut units, Mark::Function(Role::Helper), item).map(|_| None)?
            }
            syn::Item::Impl(parsed) => {
                let all = link(&mut units, Mark::Impl, item)?;
                all.methods
                    .get(&units[units.len() - 1].names[0].1)
                    .map(|own| cpu::tile_impl(&parsed, own))
            }
            parsed => {
                let all = link(&mut units, Mark::Type, item)?;
                Some(cpu::tile_type(&parsed, Some(&all.types[&units[units.len() - 1].id])))
            }
        };
        syn::parse2::<syn::File>(code.unwrap_or_default()).expect("the CPU's items are Rust");
    }
    link(&mut units, Mark::Function(Role::Kernel), &kernel)?;
    let (item, program) = (syn::parse2(kernel)?, Program::new(&units).map_err(|_| damaged())?);
    let declaration = Declaration::parse(quote!(T = [f16], N = 16), &item, &Default::default())?;
    syn::parse2::<syn::ItemFn>(cpu::kernel(&program.root, &item, &Default::default()))
        .expect("the CPU body is Rust");
    lower::lower(&program, "kernel", &declaration.arguments, &declaration.variants[0])
}

fn kernel(body: &str) -> TokenStream {
    let signature = "fn kernel<T: Float, const N: usize>(#[shape(m, k)] x: &Tensor<T, 2>, \
                     #[shape(k / 2)] bias: Option<&[T]>, #[shape(len)] out: &mut [f32], n: usize, \
                     flag: bool)";
    format!("{signature} {{ {body} }}").parse().unwrap()
}

/// The error, if any, on the least stack that rustc or rust-analyzer gives a macro.
fn refusal(body: String, helpers: Vec<String>) -> Option<String> {
    let run = move || {
        let helpers: Vec<_> = helpers.iter().map(|helper| helper.parse().unwrap()).collect();
        build(kernel(&body), &helpers).err().map(|error| error.to_string())
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(run).unwrap().join().unwrap()
}

#[test]
fn any_nesting_is_lowered_or_refused() {
    let forms = [
        ("(", "n", ")"),
        ("{", "n", "}"),
        ("[", "n", "]"),
        ("(", "n", ",)"),
        ("!", "n", ""),
        ("&", "x", ""),
        ("n + ", "n", ""),
        ("", "n", ".max(1)"),
        ("", "n", " as usize"),
        ("", "n", ".next_power_of_two()"),
        ("return ", "", ""),
        ("|a, b| ", "n", ""),
        ("n = ", "n", ""),
        ("if flag { 1 } else ", "{ 0 }", ""),
        ("if flag {", "", "}"),
        ("if ", "flag", " { true } else { false }"),
        ("match ", "n", " { _ => 1 }"),
        ("for _ in 0..n {", "", "}"),
        ("for S {} in ", "0..n", " {}"),
        ("assert!(", "flag", ")"),
        ("n as Option<u8, ", "u8", ">"),
        ("flag && ", "out[0] > 0.0", ""),
    ];
    for (before, core, after) in forms {
        for depth in [10, 40, 60, 80, 95, 130, 190, 340, 680, 3000] {
            let nest = format!("{}{core}{}", before.repeat(depth), after.repeat(depth));
            let refusal = refusal(format!("let _ = {nest};"), Vec::new());
            if depth == 3000 {
                assert_eq!(refusal.as_deref(), Some(limits::TOO_DEEP), "{before}{core}{after}");
            }
        }
    }
}

#[test]
fn real_kernels_are_well_within_the_limits() {
    let horner = format!("out[0] = {}1.0{};", "0.5 + out[1] * (".repeat(30), ")".repeat(30));
    let branches = "if n == 1 { out[0] = 1.0; } else ".repeat(60) + "{}";
    let arms: String = (0..90).map(|i| format!("{i} | {} => n << {i},", i + 100)).collect();
    let table = "-1.5, ".repeat(1000);
    let statements = "if flag { out[0] += 1.0; }".repeat(2000);
    for body in [
        horner,
        branches,
        format!("let _ = match n {{ {arms} _ => 0 }};"),
        format!("out[0] = [{table}][7];"),
        statements,
    ] {
        assert_eq!(refusal(body.clone(), Vec::new()), None, "{body}");
    }
}

#[test]
fn growth_without_bound_is_refused() {
    let chain = |depth: usize, body: &str| {
        let mut helpers = vec![format!("fn link(n: usize) -> usize {{ {body} }}"); depth];
        helpers.push("fn last(n: usize) -> usize { n }".to_owned());
        refusal("let _ = next(n);".to_owned(), helpers)
    };
    assert_eq!(chain(30, "next(n) + 1"), None);
    let alone = |body: String| refusal(body, Vec::new());
    let closures = |count: usize, body: &str| {
        format!("let f = |a| a; {} f(n);", format!("let f = |a| {body};").repeat(count))
    };
    let cases = [
        (chain(40, "next(n)"), "helpers may call helpers 32 deep"),
        (chain(30, "next(n) + next(n)"), "past 200000 expressions"),
        (chain(30, &format!("next(n){}", " + 1".repeat(150))), "nested too deeply"),
        (chain(30, "if n > 0 { if n > 1 { if n > 2 { if n > 3 { next(n); } } } } n"), "nest 100"),
        (alone(format!("let a = n; {}", "let a = (a, a);".repeat(64))), "at most 1024 values"),
        (alone(format!("let a = n; {}", "let a = (a,);".repeat(5000))), "8 deep"),
        (alone(closures(20, "f(a) + f(a)")), "past 200000 expressions"),
        (alone(closures(3000, "f(a)")), "nested too deeply"),
        (alone("let a: [[[u8; 1000]; 1000]; 1000] = return;".into()), "at most 1024 values"),
        (alone("let a: Option<[[u8; 1000]; 1000]> = None;".into()), "at most 1024 values"),
        (alone("#[unroll] for _ in 0..999 { #[unroll] for _ in 0..999 {} }".into()), "past 200000"),
        (alone("#[unroll] for _ in 0..200 { let mut a = None; for _ in 0..n { a = Some(arange(2)); } }".into()), "unroll less"),
    ];
    for (refusal, expected) in cases {
        assert!(refusal.as_ref().is_some_and(|text| text.contains(expected)), "{refusal:?}");
    }
}

const SEEDS: [&str; 5] = [
    "let (late, mut other);
     let scaled = move |v, k: f32| -> f32 { v * k };
     let load = |at| { if flag { return zeros([N]); } out.tile([at], [N]).load() };
     if n > 1 { late = load(n); other = 1; } else { (late, other) = (zeros([N]), 2); }
     other += 1;
     out[other] = scaled(late.reduce(scaled), 2.0);",
    "let (row, shape) = (program_id(0), [N, 2]);
     let v = x.index_axis(0, row).slice_axis(0, 1..=n).tile([0], [N]).load_or(T::MIN).cast::<f32>();
     let (a, b) = v.insert_axis(1).broadcast(shape).flip(0).split();
     let w = dot(a.join(b), zeros::<f32>([2, N])).t().max_axis(1).gather(0, arange(N) >> 1);
     out.at(row + arange(N)).mask(w > 0.5).relaxed().atomic_add(helper(w, 2).0 * v.cumsum(0));",
    "let (mut best, mut pair) = (None, (0, [1.0, 2.0]));
     'outer: for i in (0..n).step_by(N).rev() {
         let Some(bias) = bias else { break 'outer };
         while flag && bias[i] > T::ZERO { if i == 3 { continue 'outer; } pair.1[0] += 1.0; }
         best = match i % 4 { 0 | 1 => Some(i), 2..4 if flag => return, _ => None };
     }
     out[best.unwrap_or(pair.0)] -= loop { if !flag { break pair.1[1]; } };",
    "const HALF: usize = N / 2;
     const { assert!(HALF.is_power_of_two(), \"even\") };
     let mut t = x.at((arange(HALF).insert_axis(1), arange(2))).clip().load().reshape([N]);
     #[unroll] for k in 0..3 { if k == 2 { break; } t = helper(t, k).0.scan(0, |a, b| a + b); }
     let (top, at) = (t, arange(N)).reduce(|p, q| if p.0 > q.0 { p } else { q });
     println!(\"{top:.2} {} {at:x}\", t.reduce_argmin());",
    "let mut view = &out[1..];
     for step in [1, 2] { view = if flag { &view[step..] } else { view }; }
     let v: Tile<f32> = 'found: { if view.is_empty() { break 'found full([N], -1.0); } zeros([N]) };
     let w = unsafe { v.map_ptx(\"mov.b32 %0, %1;\", |v: f32| -> f32 { v }) };
     assert_eq!(w.bit_cast::<u32>().reduce_or() as usize, w.permute([0]).dim(0));",
];

const HELPER: &str = "fn helper<T: Num>(mut v: Tile<T>, n: usize) -> (Tile<T>, bool) {
    if n == 0 { return (v, false); }
    v += full(v.shape(), 1);
    (v, true)
}";

/// xorshift64.
fn random(state: &mut u64, below: usize) -> usize {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    (*state % below as u64) as usize
}

fn flatten(tokens: TokenStream, all: &mut Vec<TokenTree>) {
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            flatten(group.stream(), all);
        }
        all.push(token);
    }
}

/// Gives the token that `countdown` reaches to `change`.
fn mutate(
    tokens: TokenStream,
    countdown: &mut usize,
    change: &mut dyn FnMut(TokenTree) -> Option<TokenTree>,
) -> TokenStream {
    let mutated = tokens.into_iter().filter_map(|mut token| {
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), mutate(group.stream(), countdown, change)).into();
        }
        *countdown = countdown.wrapping_sub(1);
        if *countdown == 0 { change(token) } else { Some(token) }
    });
    mutated.collect()
}

/// Deletes a token of `item`, or puts one of `pool` in its place.
fn mutant(item: &TokenStream, pool: &[TokenTree], state: &mut u64) -> TokenStream {
    let mut tokens = Vec::new();
    flatten(item.clone(), &mut tokens);
    mutate(item.clone(), &mut (1 + random(state, tokens.len())), &mut |old| {
        // A token of the same kind mostly parses, and so reaches the later stages.
        let mut picks = (0..6).map(|_| &pool[random(state, pool.len())]);
        picks.find(|new| std::mem::discriminant(*new) == std::mem::discriminant(&old)).cloned()
    })
}

/// The tokens of `items`, and a few that are often at the edge of what is allowed.
fn token_pool(items: impl IntoIterator<Item = TokenStream>) -> Vec<TokenTree> {
    let edges = "0 1 9 1024 18446744073709551615 () [] {} _ len rank unwrap".parse().unwrap();
    let mut pool = Vec::new();
    [edges].into_iter().chain(items).for_each(|item| flatten(item, &mut pool));
    pool
}

/// `TILE_KERNEL_MUTATIONS` makes for a longer run.
fn mutations() -> usize {
    std::env::var("TILE_KERNEL_MUTATIONS").map_or(3000, |n| n.parse().unwrap())
}

/// Whether a mutant is valid. It must not make the front end panic, or the back end fail.
fn is_accepted(items: Vec<TokenStream>) -> bool {
    let source = quote!(#(#items)*).to_string();
    let compile =
        || build(items[0].clone(), &items[1..]).map(|ir| tile_kernel_compiler::compile(&ir));
    match catch_unwind(AssertUnwindSafe(compile)).expect(&source) {
        // The back end may refuse what the front end accepts only for its size.
        Ok(Err(error)) if !error.does_not_fit => panic!("{}: {source}", error.message),
        outcome => matches!(outcome, Ok(Ok(_))),
    }
}

#[test]
fn mutated_kernels_are_compiled_or_refused() {
    let helper: TokenStream = HELPER.parse().unwrap();
    for seed in SEEDS {
        build(kernel(seed), std::slice::from_ref(&helper)).expect(seed);
    }
    let (pool, rounds) = (token_pool(SEEDS.map(kernel)), mutations());
    let (mut state, mut accepted) = (0x9e37_79b9_7f4a_7c15, 0);
    for round in 0..rounds {
        let mut items = vec![kernel(SEEDS[round % SEEDS.len()]), helper.clone()];
        let item = &mut items[usize::from(round % 7 == 0)];
        *item = mutant(item, &pool, &mut state);
        accepted += usize::from(is_accepted(items));
    }
    assert!(accepted > rounds / 50, "only {accepted} mutants were valid");
}

#[test]
fn mutated_records_are_compiled_or_refused() {
    let body = "type Wide = f32;
        let (mut sum, mut last) = (Sum::<Wide>::new(out, N), Step::Skip);
        for at in 0..n {
            sum.add(&last, |v| v * 2.0);
            last = if flag { Step::By(at, Some(1.0)) } else { Step::Whole { v: sum.total } };
            sum = Sum { rest: if at > m { &out[at..] } else { sum.rest }, ..sum };
        }
        let Sum { total, counts: [a, _], .. } = sum;
        out[a] = total.reduce_sum();";
    let items = [
        "impl<'a, T: Float> Sum<'a, T> {
            fn new(rest: &'a [T], n: usize) -> Self { Self { rest, total: zeros([n]), counts: [0; 2] } }
            fn len(&self) -> usize { self.counts[1] }
            fn add(&mut self, step: &Step<T>, f: impl Fn(Tile<T>) -> Tile<T>) {
                match step {
                    Step::By(.., None) | Step::Skip => return,
                    Step::By(at, Some(k)) => self.total += self.rest[*at + self.len()] * k,
                    Step::Whole { v } => *self = Self { total: f(*v), ..*self },
                }
                self.counts[1] += 1;
            }
        }",
        "struct Sum<'a, T: Float> { rest: &'a [T], total: Tile<T>, counts: [usize; 2] }",
        "enum Step<T: Float> { Skip, By(usize, Option<T>), Whole { v: Tile<T> } }",
    ];
    let items = items.iter().map(|item| item.parse().unwrap());
    let items: Vec<TokenStream> = std::iter::once(kernel(body)).chain(items).collect();
    build(items[0].clone(), &items[1..]).unwrap();
    let (pool, rounds) = (token_pool(items.clone()), mutations() / 5);
    let (mut state, mut accepted) = (0x1234_5678_9abc_def1, 0);
    for round in 0..rounds {
        let (mut items, changed) = (items.clone(), [0, 1, 0, 1, 2, 3][round % 6]);
        items[changed] = mutant(&items[changed], &pool, &mut state);
        accepted += usize::from(is_accepted(items));
    }
    assert!(accepted > rounds / 50, "only {accepted} mutants were valid");
}

#[test]
fn mutated_attributes_give_a_launcher_or_are_refused() {
    let attributes = [
        quote!(T = [f32, f16], N = at_least(x.dim(1), pow2(16..=64)), warps = 4, fast_math),
        quote!(
            T = bf16,
            N = tune([16, 2 * 16, 1 << 6]),
            stages = tune(pow2(1..4)),
            key = (n, flag)
        ),
        quote!(T = [f64], configs = [(N = 16, warps = 1), (N = 32, warps = 8)], min_arch = 90),
        quote!(T = [f32], N = exactly(out.len() + n, [8, 128]), keep_ir),
        quote!(
            T = [f32],
            N = 8,
            requires = len % N == 0 && matches!(k as u8, 1),
            grid = (m - 1, n)
        ),
    ];
    let item = kernel("");
    let pool = token_pool(attributes.iter().chain([&item]).cloned());
    let (mut state, mut accepted, rounds) = (0x2545_f491_4f6c_dd1d, 0, mutations());
    for round in 0..rounds {
        let mut items = [attributes[round % attributes.len()].clone(), item.clone()];
        let changed = &mut items[usize::from(round % 3 == 0)];
        *changed = mutant(changed, &pool, &mut state);
        let [attribute, item] = items;
        let source = format!("{attribute} {item}");
        let Ok(item) = syn::parse2(item) else { continue };
        let entries = attribute.clone();
        let launcher = catch_unwind(AssertUnwindSafe(|| {
            match Declaration::parse(attribute, &item, &Default::default()) {
                Ok(declaration) => {
                    accepted += 1;
                    let mut lower = |_: &_| Err(syn::Error::new(Span::call_site(), "not lowered"));
                    host::expand(&declaration, &mut lower, &[], None)
                }
                Err(_) => host::fallback(&entries, &item),
            }
        }));
        syn::parse2::<syn::File>(launcher.expect(&source)).expect(&source);
    }
    assert!(accepted > rounds / 50, "only {accepted} mutants were valid");
}

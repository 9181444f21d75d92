//! Lowers and compiles every variant, and makes one error of their failures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use proc_macro2::Span;
use tile_kernel_compiler::output::{MAX_SHARED_BYTES, PORTABLE_SHARED_BYTES};
use tile_kernel_compiler::{Error, Lowering, compile_observed, ir};

use super::Declaration;
use crate::declaration::Variant;

/// What rustc gives the thread that runs macros, since passes recurse as deeply as the front end.
const STACK_BYTES: usize = 16 << 20;

pub(super) struct Compiled<'a> {
    pub(super) variant: &'a Variant,
    pub(super) lines: Vec<ir::SourceLine>,
    pub(super) output: Output,
    /// The tuner's other choices that no GPU can run, each with the reason.
    pub(super) left_out: Vec<String>,
}

pub(super) struct Output {
    pub(super) lowerings: Vec<Lowering>,
    /// The name and text of each stage, under `keep_ir`.
    pub(super) stages: Vec<(String, String)>,
}

/// The tuner's candidates for each choice that the arguments can make.
pub(super) fn compile<'a>(
    declaration: &'a Declaration,
    lower: &mut dyn FnMut(&Variant) -> syn::Result<ir::Kernel>,
    locate: &dyn Fn(ir::Location) -> Span,
) -> syn::Result<Vec<Vec<Compiled<'a>>>> {
    let variants = &declaration.variants;
    let kernels: Vec<_> = variants.iter().map(lower).collect();
    first_failure(variants, kernels.iter().map(|kernel| kernel.as_ref().err().cloned()).collect())?;
    let kernels: Vec<ir::Kernel> = kernels.into_iter().flatten().collect();
    let results = compile_on_threads(&kernels, declaration.space.keep_ir);

    let candidates = declaration.space.candidates();
    let mut failures = Vec::new();
    for group in results.chunks(candidates) {
        let misfit = |result: &Result<Output, Error>| match result {
            Ok(output) => over_budget(declaration, &output.lowerings),
            Err(error) => Some(syn::Error::new(locate(error.at), &error.message)),
        };
        let any_fits = group.iter().any(|result| misfit(result).is_none());
        failures.extend(group.iter().map(|result| match result {
            Ok(_) | Err(Error { does_not_fit: true, .. }) if any_fits => None,
            _ => misfit(result),
        }));
    }
    first_failure(variants, failures)?;
    check_each_choice_fits(declaration, &results, locate)?;

    let reason = |(variant, result): (&Variant, &Result<Output, Error>)| {
        Some(format!("{}: {}", values(variant).join(", "), result.as_ref().err()?.message))
    };
    let left_out: Vec<Vec<String>> = (variants.chunks(candidates).zip(results.chunks(candidates)))
        .map(|(variants, results)| variants.iter().zip(results).filter_map(reason).collect())
        .collect();
    let mut groups: Vec<Vec<_>> = variants.chunks(candidates).map(|_| Vec::new()).collect();
    for (index, (kernel, result)) in kernels.into_iter().zip(results).enumerate() {
        if let Ok(output) = result {
            let (variant, group) = (&variants[index], index / candidates);
            let left_out = left_out[group].clone();
            groups[group].push(Compiled { variant, lines: kernel.lines, output, left_out });
        }
    }
    Ok(groups)
}

/// Refuses a row of `configs` or a value of `tune` that fits no GPU, whatever else is chosen.
fn check_each_choice_fits(
    Declaration { variants, space, .. }: &Declaration,
    results: &[Result<Output, Error>],
    locate: &dyn Fn(ir::Location) -> Span,
) -> syn::Result<()> {
    if results.iter().all(Result::is_ok) {
        return Ok(());
    }
    let values: Vec<_> = variants.iter().map(values).collect();
    for choice in space.tuned_choices() {
        let choice: Vec<_> = choice.iter().map(|(name, n)| format!("{name} = {n}")).collect();
        let is_made = |values: &Vec<String>| choice.iter().all(|value| values.contains(value));
        let mut results = values.iter().zip(results).filter(|(values, _)| is_made(values));
        if let Some((_, Err(error))) = results.next()
            && results.all(|(_, result)| result.is_err())
        {
            let message = format!(
                "`{}` fits no GPU, so remove it from the attribute: {}",
                choice.join(", "),
                error.message
            );
            return Err(syn::Error::new(locate(error.at), message));
        }
    }
    Ok(())
}

fn compile_on_threads(kernels: &[ir::Kernel], keep_ir: bool) -> Vec<Result<Output, Error>> {
    let results: Vec<_> = kernels.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(kernel) = kernels.get(index) else { break };
            results[index].get_or_init(|| compile_one(kernel, keep_ir));
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(kernels.len());
    thread::scope(|scope| {
        for _ in 1..threads {
            // This thread does the work of any that cannot start.
            let _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        }
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn compile_one(kernel: &ir::Kernel, keep_ir: bool) -> Result<Output, Error> {
    let mut stages = Vec::new();
    let lowerings = catch_unwind(AssertUnwindSafe(|| {
        if keep_ir {
            compile_observed(kernel, &mut |name, text| stages.push((name.into(), text.into())))
        } else {
            tile_kernel_compiler::compile(kernel)
        }
    }));
    let lowerings = lowerings.unwrap_or_else(|panic| {
        let cause = (panic.downcast_ref::<String>().map(String::as_str))
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error {
            at: ir::Location::default(),
            message: format!(
                "tile-kernel has a bug that this kernel reaches ({}); please report it",
                cause.unwrap_or("a panic")
            ),
            does_not_fit: false,
        })
    })?;
    Ok(Output { lowerings, stages })
}

/// Refuses a variant that cannot take every argument on the oldest card that it claims.
fn over_budget(declaration: &Declaration, lowerings: &[Lowering]) -> Option<syn::Error> {
    let (least, most) = (PORTABLE_SHARED_BYTES >> 10, MAX_SHARED_BYTES >> 10);
    let (limit, cards) = match declaration.space.options.min_arch {
        None => (least, "some GPUs have only".to_owned()),
        Some(arch) => {
            let limit = match arch {
                80 | 87 => 163,
                90..120 => most,
                _ => least,
            };
            (limit, format!("`sm_{arch}` has"))
        }
    };
    let general = lowerings.last().filter(|general| general.shared_bytes > limit * 1024)?;
    let larger_card =
        if limit < most { ", or ask for a larger GPU with `min_arch = 90`" } else { "" };
    let message = format!(
        "this kernel needs {} KiB of shared memory for {}, and {cards} {limit} KiB; \
         use smaller tiles or fewer `stages`{larger_card}",
        general.shared_bytes.div_ceil(1024),
        general.shared_users,
    );
    Some(syn::Error::new(declaration.head.name.span(), message))
}

/// The first failure, with as few of its variant's values as tell it from those that differ.
fn first_failure(variants: &[Variant], failures: Vec<Option<syn::Error>>) -> syn::Result<()> {
    let Some((index, error)) =
        failures.iter().enumerate().find_map(|(i, e)| Some((i, e.as_ref()?)))
    else {
        return Ok(());
    };
    let message = error.to_string();
    let others: Vec<Vec<String>> = (variants.iter().zip(&failures))
        .filter(|(_, failure)| failure.as_ref().is_none_or(|other| other.to_string() != message))
        .map(|(variant, _)| values(variant))
        .collect();
    let mut cause = values(&variants[index]);
    for position in (0..cause.len()).rev() {
        let dropped = cause.remove(position);
        if others.iter().any(|other| cause.iter().all(|value| other.contains(value))) {
            cause.insert(position, dropped);
        }
    }
    if cause.is_empty() {
        return Err(error.clone());
    }
    // The tokens of a `compile_error!` start and end where the error does.
    let first = error.into_iter().next().map(syn::Error::into_compile_error);
    Err(syn::Error::new_spanned(first, format!("when {}: {message}", cause.join(", "))))
}

fn values(variant: &Variant) -> Vec<String> {
    let types = variant.types.iter().map(|(name, ty)| format!("{name} = {}", ty.name()));
    let constants = variant.constants.iter().map(|(name, value)| format!("{name} = {value}"));
    let options = [("warps", variant.options.warps), ("stages", variant.options.stages)];
    let options =
        options.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?)));
    types.chain(constants).chain(options).collect()
}

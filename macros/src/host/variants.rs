//! Lowers and compiles every variant, and makes one error of their failures.

use proc_macro2::Span;
use tile_kernel_compiler::output::{MAX_SHARED_BYTES, PORTABLE_SHARED_BYTES, shared_bytes_on};
use tile_kernel_compiler::source::{SourceLine, resolve};
use tile_kernel_compiler::{Error, ir};

use super::Declaration;
use super::archive::{Footprint, Packed, Stages, pack};
use crate::declaration::Variant;
use crate::program::line_of;

#[derive(Default)]
pub(super) struct Variants<'a> {
    /// The tuner's candidates for each choice that the arguments can make.
    pub(super) groups: Vec<Vec<Compiled<'a>>>,
    /// It has a record for each of them, in order, from 1 on.
    pub(super) archive: Vec<u8>,
}

pub(super) struct Compiled<'a> {
    pub(super) variant: &'a Variant,
    pub(super) stages: Stages,
    /// The tuner's other choices that no GPU can run, each with the reason.
    pub(super) left_out: Vec<String>,
}

pub(super) fn compile<'a>(
    declaration: &'a Declaration,
    lower: &mut dyn FnMut(&Variant) -> syn::Result<ir::Kernel>,
    spans: &[Span],
) -> syn::Result<Variants<'a>> {
    let variants = &declaration.variants;
    let kernels: Vec<_> = variants.iter().map(lower).collect();
    first_failure(variants, kernels.iter().map(|kernel| kernel.as_ref().err().cloned()).collect())?;
    let kernels: Vec<ir::Kernel> = kernels.into_iter().flatten().collect();
    let Packed { archive, outcomes: mut results, stages } =
        pack(&kernels, declaration.space.keep_ir);
    let locate =
        &|at: ir::Location| *spans.get(at.0 as usize).unwrap_or(&declaration.head.name.span());
    for result in &mut results {
        let (Ok((_, text)) | Err(Error { message: text, .. })) = result;
        *text = resolve(text, |at| SourceLine { file: "", line: line_of(locate(at)) });
    }

    let mut rest = &results[..];
    let mut grouped = Vec::new();
    for candidates in variants.chunk_by(|a, b| a.group == b.group) {
        grouped.extend(rest.split_off(..candidates.len()).map(|results| (candidates, results)));
    }
    let mut failures = Vec::new();
    for (_, group) in &grouped {
        let misfit = |result: &Result<Footprint, Error>| match result {
            Ok(footprint) => over_budget(declaration, footprint),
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

    let reason = |(variant, result): (&Variant, &Result<Footprint, Error>)| {
        Some(format!("{}: {}", values(variant).join(", "), result.as_ref().err()?.message))
    };
    let left_out: Vec<Vec<String>> = (grouped.into_iter())
        .map(|(variants, results)| variants.iter().zip(results).filter_map(reason).collect())
        .collect();
    let mut groups: Vec<Vec<_>> = left_out.iter().map(|_| Vec::new()).collect();
    let mut stages = stages.into_iter();
    for (variant, result) in variants.iter().zip(results) {
        let (group, stages) = (variant.group, stages.next().unwrap_or_default());
        if result.is_ok() {
            groups[group].push(Compiled { variant, stages, left_out: left_out[group].clone() });
        }
    }
    Ok(Variants { groups, archive })
}

/// Refuses a row of `configs` or a value of `tune` that fits no GPU, whatever else is chosen.
fn check_each_choice_fits(
    Declaration { variants, space, .. }: &Declaration,
    results: &[Result<Footprint, Error>],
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

/// Refuses a variant that cannot take every argument on the oldest card that it claims.
fn over_budget(declaration: &Declaration, (bytes, users): &Footprint) -> Option<syn::Error> {
    let (least, most) = (PORTABLE_SHARED_BYTES >> 10, MAX_SHARED_BYTES >> 10);
    let (limit, cards) = match declaration.space.options.min_arch {
        None => (least, "some GPUs have only".to_owned()),
        Some(arch) => (shared_bytes_on(arch) >> 10, format!("`sm_{arch}` has")),
    };
    if *bytes <= limit * 1024 {
        return None;
    }
    let larger_card =
        if limit < most { ", or ask for a larger GPU with `min_arch = 90`" } else { "" };
    let message = format!(
        "this kernel needs {} KiB of shared memory for {users}, and {cards} {limit} KiB; \
         use smaller tiles or fewer `stages`{larger_card}",
        bytes.div_ceil(1024),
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

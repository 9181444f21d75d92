//! Runs the cases in `filetests/`. `docs/internals/README.md` lists their directives.

use std::fs;
use std::path::{Path, PathBuf};

use super::passes::*;
use super::plans::row_major;
use crate::ir::{Block, Kernel, Op, OpKind};
use crate::output::{Need, Tier};
use crate::plan::{Plan, Vectors};
use crate::source::{SourceLine, resolve};
use crate::target::Target;
use crate::verify::{verify, verify_structure};

/// The name and the text of a line such as `// check: barrier`.
type Directive<'a> = (&'a str, &'a str);

fn files() -> Vec<PathBuf> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "ir")).collect()
}

fn directive(line: &str) -> Option<Directive<'_>> {
    let (name, text) = line.strip_prefix("// ")?.split_once(": ")?;
    name.bytes().all(|byte| byte.is_ascii_lowercase()).then_some((name, text))
}

/// A file's kernel, on the lines where it was.
fn code(text: &str) -> String {
    text.lines().flat_map(|line| [if line.starts_with("//") { "" } else { line }, "\n"]).collect()
}

#[test]
fn every_case_passes() {
    let mut failures = Vec::new();
    for path in files() {
        let text = fs::read_to_string(&path).unwrap();
        let directives: Vec<Directive> = text.lines().filter_map(directive).collect();
        assert!(!directives.is_empty(), "{} has no case", path.display());
        for case in directives.chunk_by(|_, next| !matches!(next.0, "run" | "compile")) {
            if let Err(failure) = judge(&path, &text, case) {
                failures.push(format!("{} {:?}: {failure}", path.display(), case[0]));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Text that has lost any one word is refused, or is still a kernel. Neither is a panic.
#[test]
fn damaged_text_is_an_error() {
    let mut refusals = 0;
    for path in files()
        .iter()
        .filter(|path| path.ends_with("verify_hopper.ir") || path.ends_with("layouts.ir"))
    {
        let code = code(&fs::read_to_string(path).unwrap());
        let words: Vec<&str> = code.split_inclusive(' ').collect();
        for lost in (0..words.len()).filter(|&lost| words[lost] != " ") {
            let damaged = [&words[..lost], &words[lost + 1..]].concat().concat();
            let is_kernel =
                damaged.parse().is_ok_and(|kernel| verify_structure(&kernel, None).is_ok());
            refusals += usize::from(!is_kernel);
        }
    }
    assert!(refusals > 100);
}

fn judge(path: &Path, text: &str, case: &[Directive]) -> Result<(), String> {
    let (mut input, mut target, mut assertions) = (code(text), &Target::PORTABLE, Vec::new());
    for &(name, text) in &case[1..] {
        match (name, text.split_once(" =>")) {
            ("replace", Some((old, new))) if input.contains(old) => {
                input = input.replace(old, &new.trim_start().replace("\\n", "\n"))
            }
            ("target", None) if text == "hopper" => target = &Target::HOPPER,
            ("check" | "not" | "error" | "snapshot", _) => assertions.push((name, text)),
            _ => return Err(format!("cannot follow `{name}: {text}`")),
        }
    }
    let kernel = input.parse::<Kernel>().map_err(|error| error.to_string());
    let outcome = kernel.and_then(|kernel| match case[0] {
        ("run", pass) => run(kernel, pass, target),
        (_, wanted) => compile(&kernel, wanted),
    });
    match (outcome, &assertions[..]) {
        (_, []) => Err("the case asserts nothing".to_owned()),
        (Err(error), [("error", expected)]) if error.contains(expected) => Ok(()),
        (Err(error), _) => Err(error),
        (Ok(output), [("snapshot", name)]) => compare(&path.with_file_name(name), &output),
        (Ok(output), _) => {
            check(&output, &assertions).map_err(|failure| format!("{failure} in\n{output}"))
        }
    }
}

/// Runs one pass, for arguments that are row-major and aligned.
fn run(mut kernel: Kernel, name: &str, target: &'static Target) -> Result<String, String> {
    let need = |(argument, axis): (usize, Option<usize>)| {
        Some(Need { argument, unit_axis: axis?, aligned: true, multiple: 1 })
    };
    let needs: Vec<Need> = row_major(&kernel).into_iter().enumerate().filter_map(need).collect();
    let thread_bits = (32 * kernel.options.warps.unwrap_or(4)).ilog2();
    let plan = Plan {
        tier: Tier::Fast,
        guess: needs.clone(),
        needs,
        vectors: Vectors::Aligned,
        thread_bits,
        target,
        producer_copies: target.has_tma,
    };
    verify(&kernel, Some(&plan)).map_err(|violation| violation.problem)?;

    let [widened, with_tma, with_tma_loads] = LOWER_PLACES_WITH_TMA;
    let shared = [
        SIMPLIFY,
        FAST_MATH,
        SPLIT_SIDES,
        MERGE_BRANCHES,
        LOWER_PLACES,
        HOIST_ASSERTIONS,
        widened,
        with_tma,
        with_tma_loads,
    ];
    let mut runner = Runner::new(None);
    if let Some(pass) = shared.iter().find(|pass| pass.name == name) {
        runner.run(pass, &mut kernel).map_err(|error| error.message)?;
    } else if let Some(position) = LOWERING.iter().position(|pass| pass.name == name) {
        let outcome = runner.run_all(&LOWERING[position..=position], &mut kernel, &plan);
        outcome
            .map_err(|error| error.message)?
            .map_err(|_| with_remarks("refused\n", &kernel.remarks))?;
    } else if name != "verify" {
        return Err(format!("there is no pass `{name}`"));
    }
    Ok(with_remarks(&round_trip(&kernel.to_string()), &kernel.remarks))
}

/// Runs the whole pipeline. Gives the CUDA C of a tier, or the IR after a pass, as `keep_ir` names
/// it.
fn compile(kernel: &Kernel, wanted: &str) -> Result<String, String> {
    let mut found = None;
    let mut observe = |name: &str, text: &str| {
        if name == wanted {
            found = Some(round_trip(text));
        }
    };
    let compiled = super::compile(kernel, Some(&mut observe)).map_err(|error| error.message)?;
    let lowering = compiled.lowerings.iter().find(|lowering| lowering.tier.name() == wanted);
    let cuda = lowering.map(|lowering| {
        with_remarks(&lowering.cuda, &[&lowering.remarks[..], &lowering.hopper_remarks].concat())
    });
    cuda.or(found).ok_or(format!("nothing is called `{wanted}`"))
}

/// Printed IR, once it is seen to parse to itself.
fn round_trip(text: &str) -> String {
    let kernel: Kernel = text.parse().unwrap_or_else(|error| panic!("{error} in\n{text}"));
    assert!(kernel.to_string() == text || format!("{kernel:#}") == text, "{kernel}\nwas\n{text}");
    kernel.to_string()
}

/// A location's number stands for its line.
fn with_remarks(text: &str, remarks: &[String]) -> String {
    let remarks: String = remarks.iter().map(|remark| format!("// remark: {remark}\n")).collect();
    resolve(&(text.to_owned() + &remarks), |at| SourceLine { file: "test", line: at.0 })
}

/// Each `check` is found after the one before, and no `not` between its neighbours.
fn check(mut output: &str, assertions: &[Directive]) -> Result<(), String> {
    for group in assertions.split_inclusive(|assertion| assertion.0 != "not") {
        let (skipped, rest) = match group[group.len() - 1] {
            ("not", _) => (output, ""),
            ("check", text) => output.split_once(text).ok_or(format!("no `{text}`"))?,
            (name, text) => return Err(format!("`{name}: {text}` does not hold")),
        };
        if let Some((_, text)) =
            group.iter().find(|&&(name, text)| name == "not" && skipped.contains(text))
        {
            return Err(format!("an unwanted `{text}`"));
        }
        output = rest;
    }
    Ok(())
}

/// A snapshot holds a kernel's schedule alone, so that a change to its arithmetic leaves it as it
/// is.
fn compare(path: &Path, output: &str) -> Result<(), String> {
    let kernel: Kernel = output.parse().map_err(|error| format!("{error}"))?;
    let mut schedule: String = output
        .lines()
        .filter(|line| line.starts_with("occupancy"))
        .flat_map(|line| [line, "\n"])
        .collect();
    for (role, program) in kernel.roles() {
        schedule += &format!("{role:?}\n");
        outline(program, 1, &mut schedule);
    }
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(path, &schedule).unwrap();
    }
    match fs::read_to_string(path) {
        Ok(expected) if expected == schedule => Ok(()),
        _ => Err(format!("`UPDATE_SNAPSHOTS=1` accepts this for {}:\n{schedule}", path.display())),
    }
}

fn outline(block: &Block, depth: usize, out: &mut String) {
    let matters = |op: &Op| {
        op.is_observable() && !matches!(op.kind, OpKind::Assert(_))
            || matches!(op.kind, OpKind::Reduce { .. })
    };
    for op in block.ops.iter().filter(|op| op.any(&mut |op| matters(op))) {
        let kind = op.kind.to_string();
        *out +=
            &format!("{}{}\n", "  ".repeat(depth), kind.split(" axes=").next().unwrap_or(&kind));
        op.blocks.iter().for_each(|inner| outline(inner, depth + 1, out));
    }
}

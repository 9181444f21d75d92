//! Checks of machine code, for what ptxas may undo in a correct source.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tile_kernel::Lowering;

/// The instructions that touch global memory or end a thread.
const AFTER_THE_WAIT: [&str; 17] = [
    "LD", "LDG", "LDGSTS", "ST", "STG", "ATOM", "ATOMG", "RED", "REDG", "UTMALDG", "UTMASTG",
    "UTMAREDG", "UTMAPF", "UBLKCP", "UBLKRED", "UBLKPF", "EXIT",
];

/// No wait leaves this many groups of `wgmma`s in flight.
const OLDEST_GROUP: u32 = 8;

/// The SASS of a lowering for `sm_90a`, or `None` unless `TILE_KERNEL_NVDISASM` names the program.
pub fn disassemble(lowering: &Lowering, flags: &[&str], scratch: &Path) -> Option<String> {
    let nvdisasm = env::var_os("TILE_KERNEL_NVDISASM")?;
    let cubin = scratch.join(lowering.entry()).with_extension("cubin");
    fs::write(&cubin, lowering.compile(90, flags).expect("NVRTC compiles it").cubin)
        .expect("the folder is writable");
    let run = Command::new(nvdisasm).arg("-c").arg(cubin).output().expect("nvdisasm starts");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    Some(String::from_utf8_lossy(&run.stdout).into_owned())
}

/// An instruction, and where a thread may be after it.
struct Instruction<'a> {
    text: &'a str,
    opcode: &'a str,
    next: Vec<usize>,
}

fn instructions(sass: &str) -> Vec<Instruction<'_>> {
    let (mut code, mut labels) = (Vec::new(), HashMap::new());
    for line in sass.lines().map(str::trim) {
        if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, code.len());
        } else if let Some((_, instruction)) = line.split_once("*/") {
            code.push(instruction.trim());
        }
    }
    let decoded = code.into_iter().enumerate().map(|(at, text)| {
        let is_predicated = text.starts_with('@');
        let mut words = text.split_whitespace().skip(is_predicated.into());
        let mnemonic = words.next().expect("an instruction has a name");
        let opcode = mnemonic.split_once('.').map_or(mnemonic, |(opcode, _)| opcode);
        let target = text.split(['(', ')']).nth(1).filter(|_| matches!(opcode, "BRA" | "CALL"));
        let always_jumps =
            mnemonic == "BRA" && words.next().is_some_and(|word| word.starts_with('`'));
        let goes_on = is_predicated || !(always_jumps || matches!(opcode, "EXIT" | "RET"));
        let next = target.map(|label| labels[label]).into_iter().chain(goes_on.then_some(at + 1));
        Instruction { text, opcode, next: next.collect() }
    });
    decoded.collect()
}

/// An instruction that some path reaches before it has waited for the earlier launch, and should not.
pub fn before_the_wait(sass: &str) -> Option<&str> {
    let code = instructions(sass);
    let (mut pending, mut seen) = (vec![0], HashSet::new());
    while let Some(at) = pending.pop() {
        let Instruction { text, opcode, next } = &code[at];
        if AFTER_THE_WAIT.contains(opcode) || *opcode == "BRX" {
            return Some(text);
        }
        if !text.starts_with("ACQBULK") {
            pending.extend(next.iter().filter(|&&next| seen.insert(next)));
        }
    }
    None
}

/// An instruction that some path reaches while a `wgmma` still writes one of its registers.
/// Every accumulator must have 32-bit elements.
pub fn touches_a_dot_in_flight(sass: &str) -> Option<&str> {
    let code = instructions(sass);
    // Each register in flight, with the number of groups committed since it was started.
    let (mut pending, mut seen) = (vec![(0, BTreeMap::<u32, u32>::new())], HashSet::new());
    while let Some((at, mut flights)) = pending.pop() {
        let Some(Instruction { text, opcode, next }) = code.get(at) else { continue };
        let words = || text.split(|letter: char| !letter.is_alphanumeric());
        let mut registers = words().filter_map(|word| word.strip_prefix('R')?.parse::<u32>().ok());
        if opcode.ends_with("GMMA") {
            let columns = words().find_map(|word| word.split('x').nth(1)?.parse::<u32>().ok());
            if let (Some(first), Some(columns)) = (registers.next(), columns) {
                flights.extend((first..first + columns / 2).map(|register| (register, 0)));
            }
            if text.contains("gsb0") {
                flights.values_mut().for_each(|age| *age = (*age + 1).min(OLDEST_GROUP));
            }
        } else if text.starts_with("WARPGROUP.DEPBAR") {
            let left = words().find_map(|word| word.strip_prefix("0x")?.parse::<u32>().ok());
            flights.retain(|_, age| *age <= left.expect("a wait has a count"));
        } else if registers.any(|register| flights.contains_key(&register)) {
            return Some(text);
        }
        let states = next.iter().map(|&next| (next, flights.clone()));
        pending.extend(states.filter(|state| seen.insert(state.clone())));
    }
    None
}

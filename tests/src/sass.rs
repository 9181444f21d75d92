//! Checks of machine code, for what ptxas may undo in a correct source.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tile_kernel::Lowering;

/// The instructions that touch global memory or end a thread.
const AFTER_THE_WAIT: [&str; 17] = [
    "LD", "LDG", "LDGSTS", "ST", "STG", "ATOM", "ATOMG", "RED", "REDG", "UTMALDG", "UTMASTG",
    "UTMAREDG", "UTMAPF", "UBLKCP", "UBLKRED", "UBLKPF", "EXIT",
];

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

/// An instruction that some path reaches before it has waited for the earlier launch, and should not.
pub fn before_the_wait(sass: &str) -> Option<&str> {
    let (mut code, mut labels) = (Vec::new(), HashMap::new());
    for line in sass.lines().map(str::trim) {
        if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, code.len());
        } else if let Some((_, instruction)) = line.split_once("*/") {
            code.push(instruction.trim());
        }
    }
    let (mut pending, mut seen) = (vec![0], HashSet::new());
    while let Some(at) = pending.pop() {
        let (text, is_predicated) = (code[at], code[at].starts_with('@'));
        let mut words = text.split_whitespace().skip(is_predicated.into());
        let mnemonic = words.next().expect("an instruction has a name");
        let opcode = mnemonic.split_once('.').map_or(mnemonic, |(opcode, _)| opcode);
        if AFTER_THE_WAIT.contains(&opcode) || opcode == "BRX" {
            return Some(text);
        }
        let target = text.split(['(', ')']).nth(1).filter(|_| matches!(opcode, "BRA" | "CALL"));
        let always_jumps =
            mnemonic == "BRA" && words.next().is_some_and(|word| word.starts_with('`'));
        let goes_on = is_predicated || !(always_jumps || matches!(opcode, "ACQBULK" | "RET"));
        let next = target.map(|label| labels[label]).into_iter().chain(goes_on.then_some(at + 1));
        pending.extend(next.filter(|&next| seen.insert(next)));
    }
    None
}

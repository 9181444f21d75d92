//! Which lowerings a kernel gets, and how many warps run it.

use crate::analysis::{Contiguity, Definitions, Patterns, expansions};
use crate::ir::*;
use crate::layout::{LANE_BITS, VECTOR_BYTES};
use crate::output::Need;

/// What one lowering may assume and use.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) name: &'static str,
    /// What the launcher checks.
    pub(crate) needs: Vec<Need>,
    /// What is likely, for coalescing. It is `needs` wherever there are vectors.
    pub(crate) guess: Vec<Need>,
    pub(crate) has_vectors: bool,
    /// Of the threads that hold tiles.
    pub(crate) thread_bits: u32,
    pub(crate) is_for_hopper: bool,
}

impl Plan {
    /// The axis of an argument that is known to have stride 1.
    pub(crate) fn unit_axis(&self, argument: usize) -> Option<usize> {
        self.needs.iter().find(|need| need.argument == argument).map(|need| need.unit_axis)
    }

    pub(crate) fn threads(&self) -> u32 {
        1 << self.thread_bits
    }
}

/// Each product's operand may be contiguous on either axis, which doubles the lowerings.
const MAX_TURNED_OPERANDS: usize = 2;

/// The lowerings of a kernel whose places are lowered, the fastest first.
pub(crate) fn plans(kernel: &Kernel) -> Vec<Plan> {
    let memory =
        kernel.arguments.iter().enumerate().filter(|(_, a)| a.kind != ArgumentKind::Scalar);
    let row_major: Vec<Need> = memory
        .map(|(argument, a)| Need {
            argument,
            unit_axis: a.kind.rank().saturating_sub(1),
            aligned: false,
            multiple: 1,
        })
        .collect();
    let thread_bits =
        LANE_BITS + kernel.options.warps.unwrap_or_else(|| default_warps(kernel)).ilog2();
    let general = Plan {
        name: "general",
        needs: Vec::new(),
        guess: row_major.clone(),
        has_vectors: false,
        thread_bits,
        is_for_hopper: false,
    };

    let operands = operand_arguments(kernel);
    let mut turnable = operands.clone();
    turnable.retain(|&argument| kernel.arguments[argument].kind.rank() >= 2);
    if turnable.len() > MAX_TURNED_OPERANDS {
        turnable.clear();
    }
    let mut plans = Vec::new();
    for turned in 0..1 << turnable.len() {
        let mut guess = row_major.clone();
        for need in &mut guess {
            let position = turnable.iter().position(|&argument| argument == need.argument);
            need.unit_axis -= position.map_or(0, |position| turned >> position & 1);
        }
        let needs = vector_needs(kernel, &guess, &operands);
        if !needs.is_empty() && plans.iter().all(|plan: &Plan| plan.needs != needs) {
            plans.push(Plan {
                name: "fast",
                guess: needs.clone(),
                needs,
                has_vectors: true,
                thread_bits,
                is_for_hopper: false,
            });
        }
    }
    // One element to a thread still coalesces, and unit strides make its offsets constants.
    let is_strided =
        |need: &&Need| matches!(kernel.arguments[need.argument].kind, ArgumentKind::Tensor { .. });
    let strided = plans.iter().flat_map(|fast| &fast.needs).filter(is_strided);
    let needs: Vec<Need> = strided.map(|&need| Need { aligned: false, ..need }).collect();
    let has_rows = !needs.is_empty() && !kernel.body.any(&mut |op| op.is_dot());
    if has_rows {
        plans.push(Plan { name: "unaligned", needs, ..general.clone() });
    }
    if let Some(even) =
        plans.first().and_then(|fast| with_even_rows(kernel, fast, has_rows, &operands))
    {
        plans.insert(0, even);
    }
    plans.push(general);
    plans
}

/// Where rows are whole vectors too, no access needs a second path, whose registers would count
/// against the first, and no copy a size. Kernels over slices gain too little by it, and those with
/// products ask it only of their operands.
fn with_even_rows(
    kernel: &Kernel,
    fast: &Plan,
    has_rows: bool,
    operands: &[usize],
) -> Option<Plan> {
    let is_asked = |need: &Need| has_rows || operands.contains(&need.argument);
    let bytes = |need: &Need| kernel.arguments[need.argument].element.bytes();
    let multiple =
        VECTOR_BYTES / fast.needs.iter().filter(|need| is_asked(need)).map(bytes).min()?;
    let even = |&need: &Need| {
        if is_asked(&need) { Need { aligned: true, multiple, ..need } } else { need }
    };
    let needs: Vec<Need> = fast.needs.iter().map(even).collect();
    Some(Plan { guess: needs.clone(), needs, ..fast.clone() })
}

/// The arguments that are loaded straight into a product, or unpacked into one.
fn operand_arguments(kernel: &Kernel) -> Vec<usize> {
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let (expansions, mut arguments) = (expansions(kernel, &definitions), Vec::new());
    kernel.body.walk(&mut |op| {
        let (OpKind::Dot { .. }, &[left, right, _]) = (&op.kind, &op.operands[..]) else { return };
        let loaded = |tile: Value| definitions.op(definitions.root(tile).0)?.access();
        arguments.extend([left, right].into_iter().filter_map(loaded).map(|load| load.argument));
        let mut pending = Vec::from_iter(expansions.contains(left).then_some(left));
        let mut seen = ValueMap::default();
        while let Some(tile) = pending.pop() {
            let is_new = kernel.values.is_tile(tile) && !seen.contains(tile);
            let Some(maker) = definitions.op(tile).filter(|_| is_new) else { continue };
            seen.insert(tile, ());
            arguments.extend(maker.access().map(|load| load.argument));
            pending.extend(maker.operands.iter().filter(|_| maker.kind.is_lazy()));
        }
    });
    arguments.sort_unstable();
    arguments.dedup();
    arguments
}

/// What vector accesses need. Only arguments that carry much of the traffic must be aligned:
/// the others are tested in the kernel, so that a misaligned bias slows nothing else.
fn vector_needs(kernel: &Kernel, guess: &[Need], operands: &[usize]) -> Vec<Need> {
    let patterns = Patterns::new(kernel, guess);
    let mut traffic = vec![0; kernel.arguments.len()];
    kernel.body.walk_weighted(&mut |op, weight| {
        if let OpKind::Memory(access) = &op.kind {
            let contiguity = Contiguity::of(op, access, kernel, &patterns, true);
            if !contiguity.run.is_empty() {
                let bytes = weight
                    .saturating_mul(u64::from(contiguity.element_bytes) << access.shape.bits());
                traffic[access.argument] = bytes.max(traffic[access.argument]);
            }
        }
    });
    let most = traffic.iter().copied().max().unwrap_or(0);
    let is_major = |argument: usize| traffic[argument] >= most / 4 || operands.contains(&argument);
    let used = guess.iter().filter(|need| traffic[need.argument] > 0);
    used.map(|&need| Need { aligned: is_major(need.argument), ..need }).collect()
}

/// Streaming runs best with one vector to a thread. Reductions want more to a thread, to spread
/// the cost of combining, and products as much as the registers hold.
fn default_warps(kernel: &Kernel) -> u32 {
    let (mut elements, mut bytes, mut accumulators, mut combines) = (1, 1, 0, false);
    kernel.body.walk(&mut |op| {
        match op.kind {
            OpKind::Dot { .. } => accumulators += kernel.values.ty(op.results[0]).bytes() / 4,
            OpKind::Reduce { .. } | OpKind::Scan { .. } => combines = true,
            OpKind::Memory(access) => {
                bytes = bytes
                    .max(kernel.arguments[access.argument].element.bytes() << access.shape.bits())
            }
            _ => {}
        }
        for &value in op.operands.iter().chain(&op.results) {
            elements = elements.max(1 << kernel.values.ty(value).shape.bits());
        }
    });
    let warps: u32 = match (accumulators, combines) {
        (0, false) => (bytes / 512).min(8).max(elements / 1024),
        (0, true) => (elements / 512).min(16).max(elements / 2048),
        _ => (accumulators / 4096).clamp(4, 8),
    };
    1 << warps.clamp(1, 32).ilog2()
}

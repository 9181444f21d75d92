//! Which plans a kernel gets, and how many warps run it.

use crate::analysis::{AxisAnalysis, Contiguity, Definitions, unpacked_tiles};
use crate::ir::*;
use crate::layout::{LANE_BITS, VECTOR_BYTES};
use crate::output::{Need, Tier};
use crate::plan::{Plan, Vectors};
use crate::target::Target;

/// The plans for arguments of one layout.
pub(super) struct Plans {
    /// As `fast`, where rows are whole vectors too.
    pub(super) even: Option<Plan>,
    pub(super) fast: Option<Plan>,
    pub(super) unaligned: Option<Plan>,
    pub(super) general: Plan,
}

/// The axis of each argument that usually has stride 1.
pub(super) fn row_major(kernel: &Kernel) -> Vec<Option<usize>> {
    kernel.arguments.iter().map(|argument| argument.kind.rank().checked_sub(1)).collect()
}

/// For a kernel whose places are lowered, and arguments whose stride is 1 on `unit_axes`.
pub(super) fn plans(kernel: &Kernel, unit_axes: &[Option<usize>]) -> Plans {
    let usual = row_major(kernel);
    let guess_from = |axes: &[Option<usize>]| -> Vec<Need> {
        let need = |(argument, (axis, usual)): (usize, (&Option<usize>, &Option<usize>))| {
            Some(Need { argument, unit_axis: axis.or(*usual)?, aligned: false, multiple: 1 })
        };
        axes.iter().zip(&usual).enumerate().filter_map(need).collect()
    };
    let general = Plan {
        tier: Tier::General,
        needs: Vec::new(),
        guess: guess_from(&usual),
        vectors: Vectors::None,
        thread_bits: LANE_BITS
            + kernel.options.warps.unwrap_or_else(|| default_warps(kernel)).ilog2(),
        target: &Target::PORTABLE,
        producer_copies: false,
    };

    let (operands, guess) = (operand_arguments(kernel), guess_from(unit_axes));
    // An index such as `i % x.dim(1)` has runs only where rows are whole vectors.
    let whole = |&need: &Need| Need { multiple: VECTOR_BYTES, ..need };
    let mut needs = vector_needs(kernel, &Vec::from_iter(guess.iter().map(whole)), &operands);
    let wraps_rows = needs.len() > vector_needs(kernel, &guess, &operands).len();
    // A strided argument does without vectors. If it has much of the traffic, so do the others.
    let is_strided = |need: &mut Need| unit_axes[need.argument].is_none();
    if needs.extract_if(.., is_strided).filter(|need| need.aligned).count() > 0 || needs.is_empty()
    {
        return Plans { even: None, fast: None, unaligned: None, general };
    }

    let is_tensor =
        |need: &&Need| matches!(kernel.arguments[need.argument].kind, ArgumentKind::Tensor { .. });
    let has_rows = (wraps_rows || needs.iter().any(|need| is_tensor(&need)))
        && !kernel.body.any(&mut |op| op.is_dot());
    let rows: Vec<Need> = needs.iter().map(|&need| Need { aligned: false, ..need }).collect();
    let unaligned = Plan {
        tier: Tier::Unaligned,
        guess: rows.clone(),
        needs: rows,
        vectors: Vectors::Shifted,
        ..general.clone()
    };
    let fast = Plan {
        tier: Tier::Fast,
        guess: needs.clone(),
        needs,
        vectors: Vectors::Aligned,
        ..general.clone()
    };
    let even = with_even_rows(kernel, &fast, has_rows, &operands).filter(|_| unit_axes == usual);
    Plans { even, fast: Some(fast), unaligned: Some(unaligned), general }
}

/// Where rows are whole vectors too, no access needs a second path, whose registers would count
/// against the first, and no copy a size. Kernels over slices gain too little by it, and those with
/// dots ask it only of their operands.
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

/// The arguments that are loaded straight into a dot, or unpacked into one.
pub(super) fn operand_arguments(kernel: &Kernel) -> Vec<usize> {
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let (unpacked_tiles, mut arguments) = (unpacked_tiles(kernel, &definitions), Vec::new());
    kernel.body.walk(&mut |op| {
        let Some(DotOperands { a: left, b: right, .. }) = op.is_dot().then(|| op.dot()) else {
            return;
        };
        let loaded = |tile: Value| definitions.op(definitions.behind_views(tile))?.access();
        arguments.extend([left, right].into_iter().filter_map(loaded).map(|load| load.argument));
        let mut pending = Vec::from_iter(unpacked_tiles.contains(left).then_some(left));
        let mut seen = ValueMap::default();
        while let Some(tile) = pending.pop() {
            let is_new = kernel.values.is_tile(tile) && !seen.contains(tile);
            let Some(maker) = definitions.op(tile).filter(|_| is_new) else { continue };
            seen.insert(tile, ());
            arguments.extend(maker.access().map(|load| load.argument));
            pending.extend(maker.operands.iter().filter(|_| maker.kind.is_pointwise()));
        }
    });
    arguments.sort_unstable();
    arguments.dedup();
    arguments
}

/// What vector accesses need. Only arguments that carry much of the traffic must be aligned:
/// the others are tested in the kernel, so that a misaligned bias slows nothing else.
fn vector_needs(kernel: &Kernel, guess: &[Need], operands: &[usize]) -> Vec<Need> {
    let axis_info = AxisAnalysis::new(kernel, guess);
    let mut traffic = vec![0; kernel.arguments.len()];
    kernel.body.walk_weighted(&mut |op, weight| {
        if let OpKind::Memory(access) = &op.kind {
            let contiguity = Contiguity::of(op, access, kernel, &axis_info);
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
    used.map(|&need| Need { aligned: is_major(need.argument), multiple: 1, ..need }).collect()
}

/// Streaming runs best with one vector to a thread. Reductions want more to a thread, to spread
/// the cost of combining, and dots as much as the registers hold.
fn default_warps(kernel: &Kernel) -> u32 {
    let (mut elements, mut bytes, mut accumulators, mut combines) = (1, 1, 0, false);
    kernel.body.walk(&mut |op| {
        match op.kind {
            OpKind::Dot { .. } => accumulators += kernel.values.ty(op.result()).bytes() / 4,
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

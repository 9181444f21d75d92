//! Checks that a kernel's shared memory and registers can fit a card.

use super::shared_memory::{PAIR_BYTES, SLOT_BARRIER_BYTES};
use crate::ir::*;
use crate::output::{Error, MAX_SHARED_BYTES};
use crate::plan::Plan;

pub(super) const REGISTER_FILE: u32 = 65_536;
const MAX_REGISTERS: u32 = 255;
/// Other tiles may spill, which is slow but right. Past this NVRTC itself takes minutes.
const MAX_ELEMENTS_PER_THREAD: u32 = 1024;

/// A kernel's shared memory.
pub(crate) struct Footprint {
    pub(crate) bytes: u32,
    pub(crate) users: String,
}

pub(super) fn check(kernel: &Kernel, plan: &Plan) -> Result<Footprint, Error> {
    let too_large = |at, message| Error { at, message, does_not_fit: true };
    let warps = plan.threads() / 32;
    let mut bytes = kernel.hopper.pair.map_or(0, |offset| offset + PAIR_BYTES);
    let (mut users, mut refusal) = (Vec::<(u32, String, Location)>::new(), None);
    kernel.body.walk(&mut |op| {
        let resident = match op.kind {
            OpKind::Receive { ring: id, .. } | OpKind::Send { staging: id, .. } => Some(id),
            _ => None,
        };
        if let Some(buffer) = op.written_buffer().or(resident).map(|id| &kernel.buffers[id]) {
            let slots = if buffer.slots > 1 { format!("{} × ", buffer.slots) } else { String::new() };
            let user = format!("{} ({slots}{})", describe(kernel, buffer.holds, op.at), size(buffer.swizzle.bytes()));
            bytes = bytes.max(match buffer.role {
                Role::Received { barriers } => barriers + buffer.slots * SLOT_BARRIER_BYTES,
                _ => buffer.bytes().end,
            });
            if users.iter().all(|known| known.1 != user) {
                users.push((buffer.bytes().len() as u32, user, op.at));
            }
        }
        if !op.scratch.is_empty() {
            let user = format!("moving {} between threads ({})", describe(kernel, op.operands[0], op.at), size(op.scratch.len() as u32));
            bytes = bytes.max(op.scratch.end);
            users.push((op.scratch.len() as u32, user, op.at));
        }
        let shape = op.access().map(|access| access.shape).into_iter();
        let is_held = !op.kind.is_lazy() && !matches!(op.kind, OpKind::Shared(_)) || op.layout != crate::layout::Layout::UNIFORM;
        let tiles = op.results.iter().chain(&op.operands).filter(|_| is_held);
        let Some(bits) = tiles.map(|&tile| kernel.values.ty(tile).shape).chain(shape).map(Shape::bits).max() else { return };
        let (each, budget) = (1 << bits.saturating_sub(plan.thread_bits), MAX_REGISTERS.min(REGISTER_FILE / plan.threads()));
        if op.is_dot() {
            let registers = kernel.values.ty(op.results[0]).bytes() / 4 / plan.threads();
            if registers >= budget {
                let tile = describe(kernel, op.results[0], op.at);
                let message = format!("{tile} needs {registers} registers in each thread of {warps} warps, which have {budget}; use smaller tiles or more `warps`");
                refusal.get_or_insert(too_large(op.at, message));
            }
        } else if each > MAX_ELEMENTS_PER_THREAD {
            let message = format!("a tile of {} elements gives each thread of {warps} warps {each}, and the limit is {MAX_ELEMENTS_PER_THREAD}; use smaller tiles or more `warps`", 1u32 << bits);
            refusal.get_or_insert(too_large(op.at, message));
        }
    });
    users.sort_by_key(|user| std::cmp::Reverse(user.0));
    let list = users.iter().take(4).map(|user| user.1.as_str()).collect::<Vec<_>>().join(", ");
    if bytes > MAX_SHARED_BYTES {
        let message = format!(
            "this needs {} of shared memory, and no card has more than {}: {list}; use smaller tiles or fewer `stages`",
            size(bytes),
            size(MAX_SHARED_BYTES)
        );
        refusal.get_or_insert(too_large(users[0].2, message));
    }
    refusal.map_or(Ok(Footprint { bytes, users: list }), Err)
}

fn describe(kernel: &Kernel, tile: Value, at: Location) -> String {
    let line = crate::source::line_number(at);
    match &kernel.values[tile].name {
        Some(name) => format!("`{name}`"),
        None => format!("the {} on line {line}", kernel.values.ty(tile)),
    }
}

fn size(bytes: u32) -> String {
    if bytes < 1024 { format!("{bytes} bytes") } else { format!("{} KiB", bytes.div_ceil(1024)) }
}

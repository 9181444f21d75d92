//! Checks that a kernel's shared memory and registers can fit a card of its target.

use crate::ir::*;
use crate::output::Error;
use crate::plan::Plan;
use crate::source::line_number;
use crate::target::WARP_THREADS;

/// Other tiles may spill, which is slow but right. Past this NVRTC itself takes minutes.
const MAX_ELEMENTS_PER_THREAD: u32 = 1024;
/// A message names no more users of shared memory.
const MAX_NAMED_USERS: usize = 4;

/// A buffer or a scratch space, for messages.
struct User {
    bytes: u32,
    description: String,
    at: Location,
}

/// A kernel's shared memory.
pub(crate) struct SharedUse {
    pub(crate) bytes: u32,
    /// What takes the most of it, for messages.
    pub(crate) users: String,
}

pub(crate) fn check_limits(kernel: &Kernel, plan: &Plan) -> Result<SharedUse, Error> {
    let too_large = |at, message| Error { at, message, does_not_fit: true };
    let mut refusal = None;
    kernel.body.any(&mut |op| {
        refusal = register_excess(op, kernel, plan).map(|message| too_large(op.at, message));
        refusal.is_some()
    });
    refusal.map_or(Ok(()), Err)?;

    let (bytes, users) = shared_memory(kernel);
    let names = users.iter().take(MAX_NAMED_USERS).map(|user| user.description.as_str());
    let list = names.collect::<Vec<_>>().join(", ");
    if bytes <= plan.target.max_shared_bytes {
        return Ok(SharedUse { bytes, users: list });
    }
    let (needed, most) = (size(bytes), size(plan.target.max_shared_bytes));
    let message = format!(
        "this needs {needed} of shared memory, and no card has more than {most}: {list}; use \
         smaller tiles or fewer `stages`"
    );
    Err(too_large(users[0].at, message))
}

/// Why `op` needs more registers than a thread can have, if it does.
fn register_excess(op: &Op, kernel: &Kernel, plan: &Plan) -> Option<String> {
    let warps = plan.threads() / WARP_THREADS;
    if op.is_dot() {
        let budget =
            plan.target.max_thread_registers.min(plan.target.register_file / plan.threads());
        let registers = kernel.values.ty(op.result()).bytes() / 4 / plan.threads();
        return (registers >= budget).then(|| {
            let tile = describe(kernel, op.result(), op.at);
            format!(
                "{tile} needs {registers} registers in each thread of {warps} warps, which have \
                 {budget}; use smaller tiles or more `warps`"
            )
        });
    }
    let is_expression = op.kind.is_pointwise() || matches!(op.kind, OpKind::SharedTile(_));
    if is_expression && op.layout.is_none() {
        return None;
    }
    let tiles = op.results.iter().chain(&op.operands).map(|&tile| kernel.values.ty(tile).shape);
    let elements =
        1u32 << tiles.chain(op.access().map(|access| access.shape)).map(Shape::bits).max()?;
    let each = elements / plan.threads();
    (each > MAX_ELEMENTS_PER_THREAD).then(|| {
        format!(
            "a tile of {elements} elements gives each thread of {warps} warps {each}, and the limit \
             is {MAX_ELEMENTS_PER_THREAD}; use smaller tiles or more `warps`"
        )
    })
}

/// The bytes in all, and their users, the largest first.
fn shared_memory(kernel: &Kernel) -> (u32, Vec<User>) {
    let queue = kernel.queue.map(|offset| offset + QUEUE_BYTES);
    let mut end = kernel.mailboxes.map(|offset| offset + MAILBOX_BYTES).or(queue).unwrap_or(0);
    let mut users = Vec::<User>::new();
    kernel.body.walk(&mut |op| {
        let resident = match op.kind {
            OpKind::ConsumerWait(id) | OpKind::TmaStoreStaged { staging: id, .. } => Some(id),
            _ => None,
        };
        if let Some(buffer) = op.written_buffer().or(resident).map(|id| &kernel.buffers[id]) {
            let slots =
                if buffer.slots > 1 { format!("{} × ", buffer.slots) } else { String::new() };
            let tile = describe(kernel, buffer.holds, op.at);
            let description = format!("{tile} ({slots}{})", size(buffer.slot_bytes()));
            end = end.max(buffer.bytes().end);
            if buffer.host.is_none() && users.iter().all(|known| known.description != description) {
                users.push(User { bytes: buffer.size(), description, at: op.at });
            }
        }
        if !op.scratch.is_empty() {
            let (tile, bytes) = (describe(kernel, op.source(), op.at), op.scratch.len() as u32);
            let description = format!("moving {tile} between threads ({})", size(bytes));
            end = end.max(op.scratch.end);
            users.push(User { bytes, description, at: op.at });
        }
    });
    users.sort_by_key(|user| std::cmp::Reverse(user.bytes));
    (end, users)
}

fn describe(kernel: &Kernel, tile: Value, at: Location) -> String {
    let line = line_number(at);
    match &kernel.values[tile].name {
        Some(name) => format!("`{name}`"),
        None => format!("the {} on line {line}", kernel.values.ty(tile)),
    }
}

fn size(bytes: u32) -> String {
    if bytes < 1024 { format!("{bytes} bytes") } else { format!("{} KiB", bytes.div_ceil(1024)) }
}

//! Places a barrier wherever two threads could touch the same memory out of program order.

use std::ops::Range;

use crate::ir::*;
use crate::layout::Layout;

pub(crate) fn place_barriers(kernel: &mut Kernel) {
    kernel.body.number_ops();
    let uses = kernel.body.count_uses(&kernel.values);
    let (mut touches, mut writes_shared) = (OpMap::default(), false);
    kernel.body.walk(&mut |op| {
        let own = touches_of(op, kernel, &uses);
        if !own.is_empty() {
            writes_shared |=
                own.iter().any(|touch| matches!(touch, Touch::Shared { writes: true, .. }));
            touches.insert(op.id(), own);
        }
    });
    if touches.is_empty() {
        return;
    }
    let mut flow = Flow { touches, ..Flow::default() };
    flow.block(&kernel.body, State::default());
    insert(&mut kernel.body, &flow, &uses);
    if kernel.has_producer() && writes_shared {
        // The block's last program may still be reading.
        kernel.body.ops.insert(0, Op::bare(OpKind::Barrier, Location(0)));
    }
}

/// One operation's use of memory that some thread can write.
#[derive(Clone, PartialEq)]
enum Touch {
    Shared {
        bytes: Range<u32>,
        writes: bool,
        ring: Option<BufferId>,
    },
    Global {
        argument: usize,
        writes: bool,
        threads: Threads,
    },
    /// Everything after it must wait for it, whichever thread made it.
    Acquire,
}

/// What is known of which thread touches which address.
#[derive(Clone, Copy, PartialEq)]
enum Threads {
    Any,
    First,
    /// The same threads as in any other access with this address, layout and turn, or none in common.
    Fixed {
        address: [Value; 2],
        layout: (Layout, Option<Value>),
        sweeps: Option<Label>,
        /// The access of which it is a piece, until a loop repeats that.
        whole: Option<Label>,
    },
    /// It does not matter: these are additions whose results nobody sees, or stores by TMA, of which
    /// no two overlap.
    Unordered,
}

impl Threads {
    /// Whether two accesses need no barrier between them, whichever of them writes.
    fn agree_with(self, later: Self) -> bool {
        match (self, later) {
            (
                Self::Fixed { address: a, layout: l, sweeps: s, whole: v },
                Self::Fixed { address: b, layout: m, sweeps: t, whole: w },
            ) => (a, l, s) == (b, m, t) || v.is_some() && v == w,
            _ => self == later && self != Self::Any,
        }
    }
}

impl Touch {
    fn conflicts(&self, later: &Self) -> bool {
        match (self, later) {
            (
                Self::Shared { bytes: a, writes: w, ring: r },
                Self::Shared { bytes: b, writes: x, ring: s },
            ) => (*w || *x) && a.start < b.end && b.start < a.end && (r.is_none() || r != s),
            (
                Self::Global { argument: a, writes: w, threads: t },
                Self::Global { argument: b, writes: x, threads: u },
            ) => (*w || *x) && a == b && !t.agree_with(*u),
            (Self::Acquire, Self::Global { .. }) => true,
            _ => false,
        }
    }
}

fn touches_of(op: &Op, kernel: &Kernel, uses: &[u32]) -> Vec<Touch> {
    let buffer = |id: BufferId, writes| {
        let buffer = &kernel.buffers[id];
        Touch::Shared {
            bytes: buffer.bytes(),
            writes,
            ring: (buffer.kind != BufferKind::Plain).then_some(id),
        }
    };
    let mut touches: Vec<Touch> =
        op.read_buffers(&kernel.values).into_iter().map(|id| buffer(id, false)).collect();
    touches.extend(op.written_buffer().map(|id| buffer(id, true)));
    if op.kind == OpKind::CpAsyncWait(0) {
        // The last copies land only now.
        touches.extend(
            (0..kernel.buffers.len())
                .filter(|&id| kernel.buffers[id].kind == BufferKind::CpAsyncRing)
                .map(|id| buffer(id, true)),
        );
    }
    if !op.scratch.is_empty() {
        touches.push(Touch::Shared { bytes: op.scratch.clone(), writes: true, ring: None });
    }
    if let OpKind::TmaStoreStaged { map, .. } = op.kind {
        let argument = kernel.tensor_maps[map].argument;
        touches.push(Touch::Global { argument, writes: true, threads: Threads::Unordered });
    }
    if let Some(access) =
        op.access().filter(|access| kernel.arguments[access.argument].kind.is_writable())
    {
        let is_seen = op.results.iter().any(|result| uses[result.index()] > 0);
        let threads = match access.action {
            _ if access.shape.bits() == 0 => Threads::First,
            Action::Atomic { op: Atomic::Add, .. } if !is_seen => Threads::Unordered,
            _ if access.is_injective => Threads::Fixed {
                address: [op.memory().base, op.memory().offset],
                layout: (op.layout(), op.turn()),
                sweeps: access.sweeps,
                whole: access.whole,
            },
            _ => Threads::Any,
        };
        touches.push(Touch::Global {
            argument: access.argument,
            writes: op.effects().any_of(Effects::WRITES_GLOBAL),
            threads,
        });
        if is_seen && matches!(access.action, Action::Atomic { acquires: true, .. }) {
            touches.push(Touch::Acquire);
        }
    }
    touches
}

/// Past this many pending touches a barrier is placed anyway, which keeps the pass linear.
const MAX_PENDING: usize = 64;

#[derive(Clone, Default)]
struct State {
    /// What may have happened since the last barrier.
    pending: Vec<Touch>,
    /// Whether there may be anything for a release to publish.
    has_touched_global: bool,
}

impl State {
    /// Returns whether that adds anything.
    fn merge(&mut self, other: &Self) -> bool {
        let before = (self.pending.len(), self.has_touched_global);
        self.has_touched_global |= other.has_touched_global;
        other.pending.iter().for_each(|touch| self.add(touch.clone()));
        before != (self.pending.len(), self.has_touched_global)
    }

    fn add(&mut self, touch: Touch) {
        self.has_touched_global |= matches!(touch, Touch::Global { .. });
        if !self.pending.contains(&touch) {
            self.pending.push(touch);
        }
    }

    /// On the next iteration the same values are other addresses.
    fn repeat(&mut self, label: Option<Label>) {
        for touch in &mut self.pending {
            let Touch::Global { threads, .. } = touch else { continue };
            match threads {
                Threads::Fixed { sweeps, .. } if *sweeps != label => *threads = Threads::Any,
                Threads::Fixed { whole, .. } => *whole = None,
                Threads::Any | Threads::First | Threads::Unordered => {}
            }
        }
    }
}

/// The data flow.
#[derive(Default)]
struct Flow {
    touches: OpMap<Vec<Touch>>,
    needs_barrier: OpMap<()>,
    /// The atomics that have something to release.
    releases: OpMap<()>,
    /// For each loop, what its iterations have been seen to start with.
    repeats: OpMap<State>,
    enclosing: Vec<Construct>,
    /// For each enclosing operation, the states that leave it and those that repeat it.
    arrivals: Vec<[State; 2]>,
}

impl Flow {
    fn block(&mut self, block: &Block, mut state: State) {
        for op in &block.ops {
            if op.is_control() {
                state = self.control(op, state);
            } else {
                self.step(op, &mut state);
            }
        }
        if let Some((target, repeats)) = block.exit.destination(&self.enclosing) {
            self.arrivals[target][usize::from(repeats)].merge(&state);
        }
    }

    fn step(&mut self, op: &Op, state: &mut State) {
        let touches = self.touches.get(op.id()).map_or(&[][..], Vec::as_slice);
        let releases = matches!(
            op.access(),
            Some(Access { action: Action::Atomic { releases: true, .. }, .. })
        );
        if releases && state.has_touched_global {
            self.releases.insert(op.id(), ());
        }
        let is_hazard = |earlier: &Touch| match earlier {
            Touch::Global { threads, .. } if releases => {
                *threads != Threads::First || op.layout() != Layout::UNIFORM
            }
            _ => {
                !matches!(op.kind, OpKind::CpAsyncWait(_))
                    && touches.iter().any(|later| earlier.conflicts(later))
            }
        };
        if state.pending.iter().any(is_hazard) || state.pending.len() > MAX_PENDING {
            self.needs_barrier.insert(op.id(), ());
        }

        if self.needs_barrier.contains(op.id()) || has_barrier(op) {
            state.pending.clear();
        }
        touches.iter().for_each(|touch| state.add(touch.clone()));
    }

    fn control(&mut self, op: &Op, mut state: State) -> State {
        if op.is_loop() {
            // One barrier before the loop is cheaper than one in each iteration.
            let mut conflicts = |inner: &Op| {
                let mut later = self.touches.get(inner.id()).into_iter().flatten();
                later.any(|later| state.pending.iter().any(|earlier| earlier.conflicts(later)))
            };
            if !op.body().ops.iter().any(has_barrier) && op.body().any(&mut conflicts) {
                self.needs_barrier.insert(op.id(), ());
            }
            if self.needs_barrier.contains(op.id()) {
                state.pending.clear();
            }
        }
        self.enclosing.push(op.construct());
        self.arrivals.push(Default::default());
        let depth = self.arrivals.len() - 1;
        loop {
            state.merge(self.repeats.entry(op.id()).get_or_insert_default());
            op.blocks.iter().for_each(|block| self.block(block, state.clone()));
            let mut again = std::mem::take(&mut self.arrivals[depth][1]);
            again.repeat(op.label());
            if !self.repeats.entry(op.id()).get_or_insert_default().merge(&again) {
                break;
            }
        }
        self.enclosing.pop();
        let [mut after, _] = self.arrivals.pop().unwrap_or_default();
        if let OpKind::For(_) = op.kind {
            after.merge(&state);
        }
        after
    }
}

/// Scratch space is written, and read after a barrier.
fn has_barrier(op: &Op) -> bool {
    op.kind == OpKind::Barrier || !op.scratch.is_empty()
}

/// Adds the barriers, and drops the fences that would order nothing.
fn insert(block: &mut Block, flow: &Flow, uses: &[u32]) {
    for mut op in std::mem::take(&mut block.ops) {
        let id = op.id();
        if flow.needs_barrier.contains(id) {
            block.ops.push(Op::bare(OpKind::Barrier, op.at));
        }
        if let OpKind::Memory(Access {
            action: Action::Atomic { acquires, releases, .. }, ..
        }) = &mut op.kind
        {
            *acquires &= uses[op.results[0].index()] > 0;
            *releases = flow.releases.contains(id);
        }

        op.blocks.iter_mut().for_each(|inner| insert(inner, flow, uses));
        block.ops.push(op);
    }
}

//! Gives each operation and each tile in registers a layout, and converts where two disagree.
//!
//! Views and rematerialised tiles get none: they are read in whatever layout their user has.

use super::layout_classes::{Classes, Node};
use crate::analysis::{
    AxisAnalysis, Contiguity, Definitions, computed_operands, needs_whole_rows, operand_layout,
    relation, site,
};
use crate::codegen_plan::scratch_bytes;
use crate::ir::*;
use crate::layout::{BitMap, Layout};
use crate::passes::{Refused, tidy};
use crate::plan::Plan;

pub(crate) fn assign_layouts(kernel: &mut Kernel, plan: &Plan) {
    kernel.body.number_ops();
    let (body, old_values) = (kernel.body.clone(), kernel.values.clone());
    let definitions = Definitions::new(&body, &old_values);
    let sites = solve(kernel, &body, &definitions, plan);
    let mut converter = Converter {
        definitions: &definitions,
        arguments: &kernel.arguments,
        values: &mut kernel.values,
        uses: body.count_uses(&old_values),
        sites,
        thread_bits: plan.thread_bits,
        enclosing: Vec::new(),
        converted: Vec::new(),
    };
    converter.block(&mut kernel.body, Location(0));
}

/// The same for a producer that copies. Its threads cannot trade tiles through shared memory.
pub(crate) fn assign_producer_layouts(kernel: &mut Kernel, plan: &Plan) -> Result<(), Refused> {
    let (mut producers, mut trades) = (std::mem::take(&mut kernel.producers), false);
    for producer in producers.iter_mut().filter(|producer| producer.threads > 1) {
        let plan = plan.for_role(WarpRole::Producer(producer.threads));
        std::mem::swap(&mut kernel.body, &mut producer.program);
        assign_layouts(kernel, &plan);
        tidy(kernel);
        let definitions = Definitions::new(&kernel.body, &kernel.values);
        trades |= kernel.body.any(&mut |op| scratch_bytes(op, &definitions, plan.thread_bits) > 0);
        std::mem::swap(&mut kernel.body, &mut producer.program);
    }
    kernel.producers = producers;
    if trades { Err(Refused) } else { Ok(()) }
}

/// Gives the tiles their layouts, and returns the site and layout of each operation that has them.
fn solve(
    kernel: &mut Kernel,
    body: &Block,
    definitions: &Definitions,
    plan: &Plan,
) -> OpMap<(Shape, Layout)> {
    let mut graph = Graph {
        definitions,
        classes: Classes::default(),
        nodes: ValueMap::default(),
        tiles: Vec::new(),
    };
    let axis_info = AxisAnalysis::new(kernel, &plan.guess);
    let (whole_rows, computed) = (needs_whole_rows(kernel), computed_operands(kernel, definitions));
    let (mut sites, mut follows_dot) = (Vec::new(), false);
    body.walk_weighted(&mut |op, weight| {
        let Some(site) = site(op, definitions) else { return };
        let node = graph.add_site(op, site);
        let (mut anchor, mut preference) = (None, None);
        match &op.kind {
            OpKind::Dot { .. } => {
                let shape = op.dot_shape(&kernel.values);
                let layout = shape.accumulator(plan.thread_bits, whole_rows);
                graph.classes.anchor(node, *anchor.insert(layout));
                follows_dot = true;
                if computed.contains(op.dot().a) {
                    graph.anchor(op.dot().a, shape.left_operand(layout, plan.thread_bits));
                }
            }
            OpKind::Memory(access) => {
                let mut contiguity = Contiguity::planned(op, access, kernel, &axis_info, plan);
                // An epilogue has no room to convert a tile as large as its accumulator, and the
                // other half of a sector that it loads waits in L1.
                if access.action == Action::Load && weight == 1 && follows_dot {
                    contiguity.least_bytes /= 2;
                }
                if let Action::CpAsync(ring) = access.action {
                    let layout = match kernel.buffers[ring].is_produced() {
                        true => contiguity.for_producer(plan.thread_bits),
                        false => contiguity.whole_vectors(plan.thread_bits),
                    };
                    // The indices of gathered rows are then loaded in the layout that needs them.
                    graph.classes.anchor(node, *anchor.insert(layout));
                }
                let traffic = weight.saturating_mul(contiguity.element_bytes.into());
                graph.classes.prefer(node, preference.insert(contiguity).clone(), traffic);
            }
            OpKind::LoadShared if let Some(ring) = kernel.values.buffer(op.source()) => {
                graph.classes.prefer(
                    node,
                    Contiguity::of_shared(&kernel.buffers[ring].swizzle),
                    weight,
                );
            }
            _ => {}
        }
        if let OpKind::Concat { .. } = op.kind {
            graph.classes.let_grow(node);
        }
        sites.push((op.id(), site, node, anchor, preference));
    });
    graph.link_control(body, &mut Vec::new());
    graph.classes.solve(plan.thread_bits);

    for &(tile, node) in &graph.tiles {
        kernel.values[tile].layout = Some(graph.classes.layout(node));
    }
    let mut layouts = OpMap::default();
    for (op, site, node, anchor, preference) in sites {
        let shared = graph.classes.layout(node);
        let own = preference
            .filter(|access| !access.is_coalesced(shared) && !graph.classes.follows_larger(node))
            .map(|access| access.best_layout(access.vector_bits, plan.thread_bits));
        layouts.insert(op, (site, anchor.or(own).unwrap_or(shared)));
    }
    layouts
}

struct Graph<'a> {
    definitions: &'a Definitions<'a>,
    classes: Classes,
    nodes: ValueMap<Node>,
    tiles: Vec<(Value, Node)>,
}

impl Graph<'_> {
    fn node(&mut self, tile: Value) -> Node {
        if let Some(&node) = self.nodes.get(tile) {
            return node;
        }
        let node = self.classes.add(self.definitions.values.ty(tile).shape.bits());
        self.nodes.insert(tile, node);
        self.tiles.push((tile, node));
        node
    }

    fn link(&mut self, value: Value, user: Node, relation: &BitMap) {
        if !self.definitions.is_formula(value) && self.definitions.values.buffer(value).is_none() {
            let (root, map) = self.definitions.root(value);
            let relation = map.then(relation);
            if let Some(formula) = self.definitions.broadcast_formula(root) {
                return formula.operands.iter().for_each(|&part| self.link(part, user, &relation));
            }
            let root = self.node(root);
            self.classes.link(root, user, relation);
        }
    }

    /// Has `value` made in `layout`.
    fn anchor(&mut self, value: Value, layout: Layout) {
        let bits = self.definitions.values.ty(value).shape.bits();
        let node = self.classes.add(bits);
        self.classes.anchor(node, layout);
        self.link(value, node, &BitMap::identity(bits));
    }

    fn add_site(&mut self, op: &Op, shape: Shape) -> Node {
        let site = self.classes.add(shape.bits());
        let factors = if op.is_dot() { 2 } else { 0 };
        for &part in op.operands[factors..].iter().chain(&op.results) {
            let part_shape = self.definitions.values.ty(part).shape;
            if !part_shape.is_scalar() {
                self.link(part, site, &relation(op, shape, part_shape));
            }
        }
        site
    }

    fn link_all(&mut self, sources: &[Value], receivers: &[Value]) {
        for (&source, &receiver) in sources.iter().zip(receivers) {
            let shape = self.definitions.values.ty(receiver).shape;
            if !shape.is_scalar() {
                let node = self.node(receiver);
                self.link(source, node, &BitMap::identity(shape.bits()));
            }
        }
    }

    fn link_control(&mut self, block: &Block, enclosing: &mut Vec<Construct>) {
        for op in block.ops.iter().filter(|op| op.is_control()) {
            let (starts, params) = op.carried();
            self.link_all(starts, params);
            if let OpKind::For(_) = op.kind {
                self.link_all(params, &op.results);
            }
            enclosing.push(op.construct());
            op.blocks.iter().for_each(|inner| self.link_control(inner, enclosing));
            enclosing.pop();
        }
        self.link_all(&block.outputs, block.exit.receivers(enclosing));
    }
}

struct Converter<'a> {
    definitions: &'a Definitions<'a>,
    arguments: &'a [Argument],
    values: &'a mut Values,
    uses: Vec<u32>,
    sites: OpMap<(Shape, Layout)>,
    thread_bits: u32,
    enclosing: Vec<Construct>,
    /// The conversions in scope: each one's source and result.
    converted: Vec<(Value, Value)>,
}

impl Converter<'_> {
    fn block(&mut self, block: &mut Block, at: Location) {
        let in_scope = self.converted.len();
        for mut op in std::mem::take(&mut block.ops) {
            if let Some((shape, layout)) = self.sites.remove(op.id()) {
                op.layout = Some(layout);
                self.lay_out(&mut op, shape, &mut block.ops);
            }
            if !op.blocks.is_empty() {
                let construct = op.construct();
                let bounds = op.operands.len() - construct.params.len();
                self.demand_all(
                    &mut op.operands[bounds..],
                    &construct.params,
                    &mut block.ops,
                    op.at,
                );
                self.enclosing.push(construct);
                op.blocks.iter_mut().for_each(|inner| self.block(inner, op.at));
                self.enclosing.pop();
            }
            let sharing = self.share_result(&mut op);
            block.ops.push(op);
            if let Some(sharing) = sharing {
                block.ops.push(sharing);
            }
        }
        let receivers = block.exit.receivers(&self.enclosing).to_vec();
        self.demand_all(&mut block.outputs, &receivers, &mut block.ops, at);
        self.converted.truncate(in_scope);
    }

    fn lay_out(&mut self, op: &mut Op, site: Shape, ops: &mut Vec<Op>) {
        if op.kind == OpKind::Split {
            // Each pair must be in one thread.
            let pairs = BitMap::without_axis(site, site.rank() - 1);
            op.layout = Some(op.layout().project(&pairs).extend(&pairs));
        }
        for position in 0..op.operands.len() {
            if let Some(layout) = operand_layout(op, site, position, self.values, self.thread_bits)
            {
                op.operands[position] = self.demand(op.operands[position], layout, ops, op.at);
            }
        }
        for &result in &op.results {
            let shape = self.values.ty(result).shape;
            self.values[result].layout =
                (!shape.is_scalar()).then(|| op.layout().project(&relation(op, site, shape)));
        }
    }

    fn demand_all(
        &mut self,
        sources: &mut [Value],
        receivers: &[Value],
        ops: &mut Vec<Op>,
        at: Location,
    ) {
        for (source, &receiver) in sources.iter_mut().zip(receivers) {
            *source = self.demand(*source, self.values.layout(receiver), ops, at);
        }
    }

    /// `value`, or its equal that can be read in `layout`.
    fn demand(&mut self, value: Value, layout: Layout, ops: &mut Vec<Op>, at: Location) -> Value {
        if self.definitions.is_formula(value) || self.values.buffer(value).is_some() {
            return value;
        }
        let ty = self.values.ty(value);
        let view = self.definitions.op(value).filter(|op| op.kind.is_view());
        if let Some(op) = view.or(self.definitions.broadcast_formula(value)) {
            let layout = view.map_or(layout, |view| {
                let source = self.values.ty(view.source()).shape;
                layout.project(&view.kind.view_map(source, ty.shape))
            });
            let sources: Vec<Value> =
                op.operands.iter().map(|&source| self.demand(source, layout, ops, at)).collect();
            if sources == op.operands {
                return value;
            }
            let copy = self.values.twin(value);
            ops.push(Op::new(op.kind.clone(), sources, vec![copy], at));
            return copy;
        }
        let copies = self.converted.iter().filter(|pair| pair.0 == value).map(|pair| pair.1);
        if let Some(ready) =
            std::iter::once(value).chain(copies).find(|&copy| self.values.layout(copy) == layout)
        {
            return ready;
        }
        let result = self.values.twin(value);
        self.values[result].layout = Some(layout);
        let convert = OpKind::Convert { from_owners: false };
        ops.push(Op { layout: Some(layout), ..Op::new(convert, vec![value], vec![result], at) });
        self.converted.push((value, result));
        result
    }

    /// Memory that can change is read by owners alone, so that no two threads see different values.
    fn share_result(&mut self, op: &mut Op) -> Option<Op> {
        let &result = op.results.first().filter(|result| self.uses[result.index()] > 0)?;
        let can_change = self.arguments[op.access()?.argument].kind.is_writable();
        (can_change && op.layout().copy_mask(self.thread_bits) != 0).then(|| {
            op.results[0] = self.values.twin(result);
            let share = OpKind::Convert { from_owners: true };
            Op {
                layout: Some(op.layout()),
                ..Op::new(share, op.results.clone(), vec![result], op.at)
            }
        })
    }
}

//! Gives each operation and each tile in registers a layout, and converts where two disagree.
//!
//! Views, formulas and spreads get none: they are read in whatever layout their user has.

use super::classes::{Classes, Node};
use crate::analysis::{Contiguity, Definitions, Patterns, expansions, needs_whole_rows};
use crate::ir::*;
use crate::layout::{BitMap, DotShape, Layout};
use crate::plan::Plan;

pub(super) fn assign_layouts(kernel: &mut Kernel, plan: &Plan) {
    let (body, old_values) = (kernel.body.clone(), kernel.values.clone());
    let definitions = Definitions::new(&body, &old_values);
    let (values, sites) = solve(kernel, &body, &definitions, plan);
    kernel.values = values;
    let mut converter = Converter {
        definitions: &definitions,
        arguments: &kernel.arguments,
        values: &mut kernel.values,
        uses: body.count_uses(&old_values),
        sites: sites.into_iter(),
        thread_bits: plan.thread_bits,
        enclosing: Vec::new(),
        converted: Vec::new(),
    };
    converter.block(&mut kernel.body, Location(0));
}

/// The elements that an operation works on, if it is no view, formula, spread or control flow.
fn site(op: &Op, definitions: &Definitions) -> Option<Shape> {
    let shape = |value: Value| definitions.values.ty(value).shape;
    Some(match op.kind {
        OpKind::Memory(access) => access.shape,
        OpKind::Reduce { .. } | OpKind::Split | OpKind::Assert(_) => shape(op.operands[0]),
        OpKind::Fill(_) => shape(op.operands[1]),
        OpKind::Box { .. } => shape(*op.operands.last()?),
        OpKind::Shared(_) => return None,
        _ if op.is_control() || op.kind.is_view() => return None,
        _ => shape(*op.results.first().filter(|&&result| !definitions.is_recomputed(result))?),
    })
    .filter(|shape| !shape.is_scalar())
}

/// How the elements of an operand or a result relate to those of the site.
fn relation(op: &Op, site: Shape, part: Shape) -> BitMap {
    match op.kind {
        _ if part.rank() == site.rank() => BitMap::identity(site.bits()),
        OpKind::Reduce { axis, .. } => BitMap::without_axis(site, axis),
        _ => BitMap::without_axis(site, site.rank() - 1),
    }
}

/// The values with their layouts, and the layout of each operation in the order of a walk.
fn solve(
    kernel: &Kernel,
    body: &Block,
    definitions: &Definitions,
    plan: &Plan,
) -> (Values, Vec<Layout>) {
    let mut graph = Graph {
        definitions,
        classes: Classes::default(),
        nodes: ValueMap::default(),
        tiles: Vec::new(),
    };
    let patterns = Patterns::new(kernel, &plan.guess);
    let (whole_rows, expansions) = (needs_whole_rows(kernel), expansions(kernel, definitions));
    let (mut sites, mut has_multiplied) = (Vec::new(), false);
    body.walk_weighted(&mut |op, weight| {
        let node = site(op, definitions).map(|shape| graph.add_site(op, shape));
        let (mut fixed, mut wish) = (None, None);
        match (&op.kind, node) {
            (OpKind::Dot { .. }, Some(node)) => {
                let shape = DotShape::of(op, &kernel.values);
                let layout = shape.accumulator(plan.thread_bits, whole_rows);
                graph.classes.fix(node, *fixed.insert(layout));
                has_multiplied = true;
                if expansions.contains(op.operands[0]) {
                    graph.fix(op.operands[0], shape.left_operand(layout, plan.thread_bits));
                }
            }
            (OpKind::Memory(access), Some(node)) => {
                let mut contiguity =
                    Contiguity::of(op, access, kernel, &patterns, plan.has_vectors);
                // An epilogue has no room to convert a tile as large as its sums, and the other
                // half of a sector that it loads waits in L1.
                if access.action == Action::Load && weight == 1 && has_multiplied {
                    contiguity.least_bytes /= 2;
                }
                if let Action::Copy(_) = access.action {
                    fixed = Some(contiguity.whole_vectors(plan.thread_bits));
                }
                let traffic = weight.saturating_mul(contiguity.element_bytes.into());
                graph.classes.wish(node, wish.insert(contiguity).clone(), traffic);
            }
            (OpKind::Convert { .. }, Some(node))
                if let Some(ring) = definitions.buffer(op.operands[0]) =>
            {
                graph.classes.wish(
                    node,
                    Contiguity::of_shared(&kernel.buffers[ring].swizzle),
                    weight,
                );
            }
            _ => {}
        }
        sites.push((node, fixed, wish));
    });
    graph.link_control(body, &mut Vec::new());
    graph.classes.solve(plan.thread_bits);

    let mut values = kernel.values.clone();
    graph.tiles.iter().for_each(|&(tile, node)| values[tile].layout = graph.classes.layout(node));
    let choose = |(node, fixed, wish): (Option<Node>, Option<Layout>, Option<Contiguity>)| {
        let shared = graph.classes.layout(node?);
        let is_bad = |wish: &Contiguity| {
            !wish.is_coalesced(shared)
                && !node.is_some_and(|node| graph.classes.follows_larger(node))
        };
        let own =
            wish.filter(is_bad).map(|wish| wish.best_layout(wish.vector_bits, plan.thread_bits));
        fixed.or(own).or(Some(shared))
    };
    (values, sites.into_iter().map(|site| choose(site).unwrap_or(Layout::UNIFORM)).collect())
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
        if !self.definitions.is_formula(value) && self.definitions.buffer(value).is_none() {
            let (root, map) = self.definitions.root(value);
            let relation = map.then(relation);
            if let Some(spread) = self.definitions.spread(root) {
                return spread.operands.iter().for_each(|&part| self.link(part, user, &relation));
            }
            let root = self.node(root);
            self.classes.link(root, user, relation);
        }
    }

    /// Has `value` made in `layout`.
    fn fix(&mut self, value: Value, layout: Layout) {
        let bits = self.definitions.values.ty(value).shape.bits();
        let node = self.classes.add(bits);
        self.classes.fix(node, layout);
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

    fn link_control(&mut self, block: &Block, enclosing: &mut Vec<Target>) {
        for op in block.ops.iter().filter(|op| op.is_control()) {
            let (starts, params) = op.carried();
            self.link_all(starts, params);
            if let OpKind::For(_) = op.kind {
                self.link_all(params, &op.results);
            }
            enclosing.push(op.target());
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
    sites: std::vec::IntoIter<Layout>,
    thread_bits: u32,
    enclosing: Vec<Target>,
    /// The conversions in scope: each one's source and result.
    converted: Vec<(Value, Value)>,
}

impl Converter<'_> {
    fn block(&mut self, block: &mut Block, at: Location) {
        let in_scope = self.converted.len();
        for mut op in std::mem::take(&mut block.ops) {
            op.layout = self.sites.next().unwrap_or(Layout::UNIFORM);
            if let Some(shape) = site(&op, self.definitions) {
                self.lay_out(&mut op, shape, &mut block.ops);
            }
            let params = op.carried().1.to_vec();
            let bounds = op.operands.len() - params.len();
            self.demand_all(&mut op.operands[bounds..], &params, &mut block.ops, op.at);
            self.enclosing.push(op.target());
            op.blocks.iter_mut().for_each(|inner| self.block(inner, op.at));
            self.enclosing.pop();
            let sharing = self.share_result(&mut op);
            block.ops.push(op);
            block.ops.extend(sharing);
        }
        let receivers = block.exit.receivers(&self.enclosing).to_vec();
        self.demand_all(&mut block.outputs, &receivers, &mut block.ops, at);
        self.converted.truncate(in_scope);
    }

    fn lay_out(&mut self, op: &mut Op, site: Shape, ops: &mut Vec<Op>) {
        if op.kind == OpKind::Split {
            // Each pair must be in one thread.
            let pairs = BitMap::without_axis(site, site.rank() - 1);
            op.layout = op.layout.project(&pairs).extend(&pairs);
        }
        for position in 0..op.operands.len() {
            let operand = op.operands[position];
            let layout = match (&op.kind, position) {
                _ if !self.values.is_tile(operand) => continue,
                (OpKind::Dot { .. }, 0) => {
                    DotShape::of(op, self.values).left_operand(op.layout, self.thread_bits)
                }
                (OpKind::Dot { .. }, 1) | (OpKind::Gather { .. }, 0) => continue,
                _ => op.layout.project(&relation(op, site, self.values.ty(operand).shape)),
            };
            op.operands[position] = self.demand(operand, layout, ops, op.at);
        }
        for &result in &op.results {
            self.values[result].layout =
                op.layout.project(&relation(op, site, self.values.ty(result).shape));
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
            *source = self.demand(*source, self.values[receiver].layout, ops, at);
        }
    }

    /// `value`, or its equal that can be read in `layout`.
    fn demand(&mut self, value: Value, layout: Layout, ops: &mut Vec<Op>, at: Location) -> Value {
        if self.definitions.is_formula(value) || self.definitions.buffer(value).is_some() {
            return value;
        }
        let ty = self.values.ty(value);
        let view = self.definitions.op(value).filter(|op| op.kind.is_view());
        if let Some(op) = view.or(self.definitions.spread(value)) {
            let layout = view.map_or(layout, |view| {
                let source = self.values.ty(view.operands[0]).shape;
                layout.project(&BitMap::of_view(&view.kind, source, ty.shape))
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
            std::iter::once(value).chain(copies).find(|&copy| self.values[copy].layout == layout)
        {
            return ready;
        }
        let result = self.values.twin(value);
        self.values[result].layout = layout;
        ops.push(Op { layout, ..Op::new(OpKind::CONVERT, vec![value], vec![result], at) });
        self.converted.push((value, result));
        result
    }

    /// Memory that can change is read by owners alone, so that no two threads see different values.
    fn share_result(&mut self, op: &mut Op) -> Option<Op> {
        let &result = op.results.first().filter(|result| self.uses[result.index()] > 0)?;
        let can_change = self.arguments[op.access()?.argument].kind.is_writable();
        (can_change && op.layout.copy_mask(self.thread_bits) != 0).then(|| {
            op.results[0] = self.values.twin(result);
            let share = OpKind::Convert { flip: 0, from_owners: true };
            Op { layout: op.layout, ..Op::new(share, op.results.clone(), vec![result], op.at) }
        })
    }
}

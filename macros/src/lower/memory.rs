//! Views, places and accesses.

use tile_kernel_compiler::ir::{self, Bounds, Element, ElementOp, Fault};

use super::Lowerer;
use super::flow::Flow;
use super::value::{Hints, Kind, Memory, Operand, Value};
use crate::tree::*;

/// One axis of an argument, as a view or a place sees it.
#[derive(Clone, Copy)]
struct Axis {
    /// Within the view. In a view it is 0, unless the axis is fixed.
    position: Operand,
    start: Operand,
    len: Operand,
}

/// A view or a place, unpacked.
struct Region {
    memory: Memory,
    /// Which argument of a pool it is.
    choice: Option<Operand>,
    axes: Vec<Axis>,
    hints: Hints,
    mask: Operand,
}

impl Region {
    fn of(value: &Value) -> Self {
        let (memory, hints) = match *value {
            Value::Group(Kind::Place(memory, hints), _) => (memory, hints),
            Value::Group(Kind::View(memory), _) => (memory, Hints::default()),
            _ => (Memory::whole(0), Hints::default()),
        };
        let (choice, parts) = value.items().split_at(memory.is_chosen.into());
        let (choice, parts) = (choice.first().map(Value::operand), parts.chunks_exact(3));
        let mask = parts.remainder().first().map_or(Operand::TRUE, Value::operand);
        let axes = parts.map(|axis| Axis {
            position: axis[0].operand(),
            start: axis[1].operand(),
            len: axis[2].operand(),
        });
        Self { memory, choice, axes: axes.collect(), hints, mask }
    }

    fn operands(&self) -> impl Iterator<Item = Operand> {
        let axes = self.axes.iter().flat_map(|axis| [axis.position, axis.start, axis.len]);
        self.choice.into_iter().chain(axes)
    }

    fn source(&self) -> (usize, Option<Operand>) {
        (self.memory.argument, self.choice)
    }

    fn view(&self) -> Value {
        Value::group(Kind::View(self.memory), self.operands())
    }

    fn place(&self) -> Value {
        Value::group(Kind::Place(self.memory, self.hints), self.operands().chain([self.mask]))
    }

    fn is_fixed(&self, axis: usize) -> bool {
        self.memory.fixed >> axis & 1 == 1
    }

    /// The argument's axes that the view still has, in the view's order.
    fn free_axes(&self) -> Vec<usize> {
        let order = self.memory.order[..self.axes.len()].iter().map(|&axis| usize::from(axis));
        order.filter(|&axis| !self.is_fixed(axis)).collect()
    }

    /// Puts the free axes in this order. Removed ones stay at their own number, so that views
    /// with the same axes are equal however they were made.
    fn reorder(&mut self, free: impl IntoIterator<Item = usize>) {
        let mut free = free.into_iter();
        for slot in 0..self.axes.len() {
            let axis = if self.is_fixed(slot) { None } else { free.next() };
            self.memory.order[slot] = axis.unwrap_or(slot) as u8;
        }
    }

    fn axis(&self, site: Site, axis: &Value) -> Flow<usize> {
        let free = self.free_axes();
        Ok(free[Lowerer::axis(site, axis, free.len(), "this view")?])
    }
}

/// Views.
impl<'a> Lowerer<'a> {
    pub(super) fn whole_view(&mut self, argument: usize, rank: usize) -> Value {
        let (zero, (first, choice)) = (Operand::usize(0), self.hindsight.pools.of(argument));
        let memory = Memory { is_chosen: choice.is_some(), ..Memory::whole(first) };
        let axes =
            (0..rank).flat_map(|axis| [zero, zero, Operand::Ir(self.ir.dim(argument, axis))]);
        Value::group(Kind::View(memory), choice.into_iter().chain(axes))
    }

    /// `arguments` are the kernel's.
    pub(super) fn named_axis(&mut self, named: &NamedAxis, arguments: &[Value]) -> Operand {
        let lengths = named.sources.iter().map(|source| {
            let view = match &arguments[source.argument] {
                Value::Group(Kind::Option, parts) => &parts[1],
                view => view,
            };
            Region::of(view).axes[source.axis].len
        });
        lengths.reduce(|a, b| self.map(ElementOp::Max, &[a, b])).unwrap_or(Operand::usize(0))
    }

    /// A negative number becomes a huge one, and so is out of range.
    fn position(&mut self, position: &Value) -> Operand {
        self.cast(position.operand(), Element::U64)
    }

    fn check_bound(
        &mut self,
        site: Site,
        view: &Region,
        op: ElementOp,
        operands: [Operand; 2],
    ) -> Flow<()> {
        let is_within = self.map(op, &operands);
        let check = |this: &mut Self, argument| {
            this.assert(is_within, Fault::OutOfBounds(argument));
            Ok(Value::unit())
        };
        self.for_chosen(site, view.source(), false, &check).map(drop)
    }

    pub(super) fn view_method(
        &mut self,
        site: Site,
        call: &MethodCall,
        receiver: &Value,
        arguments: &[Value],
    ) -> Flow<Value> {
        let mut view = Region::of(receiver);
        Ok(match call.method {
            Method::Dim => view.axes[view.axis(call.arguments[0].site, &arguments[0])?].len.into(),
            Method::IndexAxis => {
                let axis = view.axis(call.arguments[0].site, &arguments[0])?;
                let position = self.position(&arguments[1]);
                self.check_bound(site, &view, ElementOp::Lt, [position, view.axes[axis].len])?;
                view.axes[axis].position = position;
                view.memory.fixed |= 1 << axis;
                view.reorder(view.free_axes());
                view.view()
            }
            Method::Transpose => {
                let mut free = view.free_axes();
                let [.., a, b] = &mut free[..] else {
                    refuse!(site, "this view has no two axes to swap; remove `t()`");
                };
                std::mem::swap(a, b);
                view.reorder(free);
                view.view()
            }
            Method::Permute => {
                let site = call.arguments[0].site;
                let axes = arguments[0].items().iter().map(|axis| view.axis(site, axis));
                let axes = axes.collect::<Flow<Vec<_>>>()?;
                if !view.free_axes().iter().all(|axis| axes.contains(axis)) {
                    refuse!(site, "name each of this view's {} axes once", axes.len());
                }
                view.reorder(axes);
                view.view()
            }
            Method::At => self.at(call.arguments[0].site, receiver, &arguments[0])?,
            Method::Tile => {
                let shape = Self::shape(&call.arguments[1], &arguments[1])?;
                for (side, (axis, origin)) in
                    view.free_axes().into_iter().zip(arguments[0].items()).enumerate()
                {
                    let operands =
                        [self.position(origin), Operand::Ir(self.coordinates(shape, side))];
                    view.axes[axis].position = self.map(ElementOp::Add, &operands);
                }
                view.hints.clips = true;
                view.place()
            }
            Method::Len | Method::IsEmpty => {
                let lens = view.free_axes().into_iter().map(|axis| view.axes[axis].len);
                let len = lens
                    .reduce(|a, b| self.map(ElementOp::Mul, &[a, b]))
                    .unwrap_or(Operand::usize(1));
                match call.method {
                    Method::Len => len.into(),
                    _ => self.map(ElementOp::Eq, &[len, Operand::usize(0)]).into(),
                }
            }
            _ => refuse!(site, "`{}` cannot be called on a view", call.name),
        })
    }

    pub(super) fn slice(&mut self, slice: &'a Slice) -> Flow<Value> {
        use ElementOp::{Add, Le, Lt, Sub};
        let mut view = Region::of(&self.expr(&slice.view)?);
        let axis = view.axis(slice.axis.site, &self.expr(&slice.axis)?)?;
        let Axis { position, start: old_start, len } = view.axes[axis];
        let mut bound = |written: &'a Option<Expr>| -> Flow<_> {
            let value = written.as_ref().map(|written| self.expr(written)).transpose()?;
            Ok(value.map(|value| self.position(&value)))
        };
        let (start, mut end) = (bound(&slice.start)?, bound(&slice.end)?);
        if let Some(end) = &mut end {
            self.check_bound(
                slice.view.site,
                &view,
                if slice.inclusive { Lt } else { Le },
                [*end, len],
            )?;
            if slice.inclusive {
                *end = self.map(Add, &[*end, Operand::usize(1)]);
            }
        }
        let (start, end) = (start.unwrap_or(Operand::usize(0)), end.unwrap_or(len));
        self.check_bound(slice.view.site, &view, Le, [start, end])?;
        let kept = self.map(Sub, &[end, start]);
        let len = self.between(kept, [Operand::usize(0), len]);
        view.axes[axis] = Axis { position, start: self.map(Add, &[old_start, start]), len };
        Ok(view.view())
    }

    pub(super) fn at(&mut self, site: Site, view: &Value, positions: &Value) -> Flow<Value> {
        let mut place = Region::of(view);
        for (axis, position) in place.free_axes().into_iter().zip(positions.items()) {
            place.axes[axis].position = self.position(position);
        }
        let place = place.place();
        self.common_shape(site, &place.operands()).map(|_| place)
    }
}

/// Places.
impl Lowerer<'_> {
    pub(super) fn place_method(
        &mut self,
        site: Site,
        call: &MethodCall,
        receiver: &Value,
        arguments: &[Value],
    ) -> Flow<Value> {
        let mut place = Region::of(receiver);
        match call.method {
            Method::Clip => place.hints.clips = true,
            Method::Relaxed => place.hints.relaxed = true,
            Method::Evict(eviction) => place.hints.eviction = eviction,
            Method::Mask => {
                let mask = arguments[0].operand();
                self.common_shape(
                    call.arguments[0].site,
                    &[receiver.operands(), vec![mask]].concat(),
                )?;
                let is_first = place.mask == Operand::TRUE;
                place.mask =
                    if is_first { mask } else { self.map(ElementOp::And, &[place.mask, mask]) };
            }
            access => {
                let values = call.arguments.iter().zip(arguments);
                let values: Vec<_> =
                    values.map(|(written, value)| (written.site, value.operand())).collect();
                return self.access(site, access, receiver, &values);
            }
        }
        Ok(place.place())
    }

    pub(super) fn access(
        &mut self,
        site: Site,
        method: Method,
        place: &Value,
        values: &[(Site, Operand)],
    ) -> Flow<Value> {
        self.check_not_folding(site, "touch memory")?;
        let shape = self.common_shape(site, &place.operands())?;
        let mut operands = Vec::new();
        for &(site, value) in values {
            let given = self.ty(value).shape;
            if given.broadcast(shape) != Some(shape) {
                refuse!(
                    site,
                    "this has shape {given:?}, but the place has shape {shape:?}; give both the same \
                     shape, or this one that broadcasts to it"
                );
            }
            operands.push(self.emit(value));
        }
        let region = Region::of(place);
        let writes = matches!(method, Method::Store | Method::Atomic(_));
        self.for_chosen(site, region.source(), writes, &|this, argument| {
            this.access_argument(site, method, (&region, argument), &operands)
        })
    }

    fn access_argument(
        &mut self,
        site: Site,
        method: Method,
        (region, argument): (&Region, usize),
        operands: &[ir::Value],
    ) -> Flow<Value> {
        let (place, element) = (self.ir_place(region, argument), self.arguments[argument].element);
        Ok(match method {
            Method::Store => {
                self.ir.store(&place, operands[0]);
                Value::unit()
            }
            Method::Atomic(_) if element.bytes() < 4 && !element.is_float() => refuse!(
                site,
                "atomics take floats, or integers of 32 or 64 bits, not `{}`; use a wider type",
                element.name()
            ),
            Method::Atomic(op) => self.ir.atomic(&place, op, region.hints.relaxed, operands).into(),
            _ => {
                let masked = operands.last().copied().unwrap_or_else(|| self.ir.int(element, 0));
                self.ir.load(&place, masked).into()
            }
        })
    }

    fn ir_place(&mut self, place: &Region, argument: usize) -> ir::Place {
        let free = if place.hints.clips { Bounds::Clip } else { Bounds::Check };
        let indices = place.axes.iter().enumerate().map(|(number, axis)| ir::Index {
            position: self.emit(axis.position),
            start: self.emit(axis.start),
            len: self.emit(axis.len),
            bounds: if place.is_fixed(number) { Bounds::Proven } else { free },
        });
        ir::Place {
            argument,
            indices: indices.collect(),
            mask: (place.mask != Operand::TRUE).then(|| self.emit(place.mask)),
            eviction: place.hints.eviction,
        }
    }
}

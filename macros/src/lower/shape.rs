//! Shapes, and the operations that change them.

use tile_kernel_compiler::ir::{self, Element, ElementOp, MAX_ELEMENTS, MAX_RANK, Shape};

use super::Lowerer;
use super::flow::Flow;
use super::value::{Kind, Operand, Value};
use crate::tree::*;

impl Lowerer<'_> {
    /// The shape that an array gives, or that a number does for one axis.
    pub(super) fn shape(written: &Expr, sides: &Value) -> Flow<Shape> {
        let mut numbers = Vec::new();
        for (axis, side) in sides.items().iter().enumerate() {
            let site = match &written.kind {
                ExprKind::Array(items) => items[axis].site,
                _ => written.site,
            };
            let Operand::Constant(_, side) = side.operand() else {
                refuse!(
                    site,
                    "a tile's side must be known at compile time; use a `const` parameter such as \
                     `BLOCK`, and mask or loop to cover the rest"
                );
            };
            if side == 0 {
                refuse!(
                    site,
                    "a tile's side cannot be 0; use 1 or more, and mask what is not wanted"
                );
            }
            numbers.push(side as usize);
        }
        Self::shape_of(written.site, &numbers)
    }

    pub(super) fn shape_of(site: Site, sides: &[usize]) -> Flow<Shape> {
        if !(1..=MAX_RANK).contains(&sides.len()) {
            refuse!(
                site,
                "a tile has 1 to {MAX_RANK} axes, not {}; merge some with `reshape`",
                sides.len()
            );
        }
        Shape::new(sides).ok_or_else(|| {
            let len = sides.iter().fold(1usize, |len, &side| len.saturating_mul(side));
            let counted = if len > MAX_ELEMENTS { "" } else { ", as each side counts as the next power of two" };
            let message = format!(
                "a tile of shape {sides:?} is past the limit of {MAX_ELEMENTS} elements{counted}; loop over smaller tiles"
            );
            site.error(message).into()
        })
    }

    /// One of the `rank` axes of `owner`.
    pub(super) fn axis(site: Site, axis: &Value, rank: usize, owner: &str) -> Flow<usize> {
        match (axis.operand(), rank) {
            (Operand::Ir(_), _) => {
                refuse!(site, "an axis must be known at compile time; use a number")
            }
            (Operand::Constant(_, axis), _) if axis < rank as i128 => Ok(axis as usize),
            (Operand::Constant(_, axis), 1) => {
                refuse!(site, "{owner} has no axis {axis}; its only axis is 0")
            }
            (Operand::Constant(_, axis), _) => {
                refuse!(site, "{owner} has no axis {axis}; its axes are 0 to {}", rank - 1)
            }
        }
    }

    pub(super) fn tile_axis(site: Site, axis: &Value, shape: Shape) -> Flow<usize> {
        Self::axis(site, axis, shape.rank(), "this tile")
    }

    /// The shape that all the operands broadcast to.
    pub(super) fn common_shape(&self, site: Site, operands: &[Operand]) -> Flow<Shape> {
        let mut common = Shape::SCALAR;
        for operand in operands {
            let Operand::Ir(value) = *operand else { continue };
            let shape = self.ir.ty(value).shape;
            common = match common.broadcast(shape) {
                Some(both) => both,
                None => return Err(Self::no_common_shape(site, common, shape).into()),
            };
        }
        Ok(common)
    }

    fn no_common_shape(site: Site, a: Shape, b: Shape) -> syn::Error {
        let (left, right) = (a.sides(), b.sides());
        let mut pairs = left.iter().rev().zip(right.iter().rev());
        site.error(if pairs.all(|(&a, &b)| a == b || a == 1 || b == 1) {
            format!(
                "shapes {a:?} and {b:?} broadcast past the limit of {MAX_ELEMENTS} elements; use smaller tiles"
            )
        } else {
            format!(
                "shapes {a:?} and {b:?} do not match; counted from the last axis, sides must be \
                 equal or 1, and `insert_axis` adds a side of 1"
            )
        })
    }

    /// The positions along one axis of `shape`, with a side of 1 on the others.
    pub(super) fn coordinates(&mut self, shape: Shape, axis: usize) -> ir::Value {
        let mut sides = vec![1; shape.rank()];
        sides[axis] = shape.side(axis);
        self.ir.arange(Shape::new(&sides).unwrap_or(shape))
    }

    pub(super) fn tile_method(
        &mut self,
        site: Site,
        call: &MethodCall,
        tile: ir::Value,
        arguments: &[Value],
    ) -> Flow<Value> {
        let shape = self.ir.ty(tile).shape;
        let (mut sides, rank) = (shape.sides(), shape.rank());
        let at_argument = call.arguments.first().map_or(site, |argument| argument.site);
        let axis = || Self::tile_axis(at_argument, &arguments[0], shape);
        let result = match call.method {
            Method::Len => return Ok(Operand::usize(shape.elements()).into()),
            Method::Shape => {
                return Ok(Value::group(Kind::List, sides.into_iter().map(Operand::usize)));
            }
            Method::Rank => return Ok(Operand::usize(rank).into()),
            Method::Dim => return Ok(Operand::usize(shape.side(axis()?)).into()),
            Method::Reduce(reducer) => self.reduce(site, reducer, tile, None)?,
            Method::ReduceAxis(reducer) => self.reduce(site, reducer, tile, Some(axis()?))?,
            Method::Cumulate(op) => self.cumulate(site, op, tile, axis()?)?,
            Method::InsertAxis => {
                sides.insert(Self::axis(at_argument, &arguments[0], rank + 1, "the result")?, 1);
                self.ir.reshape(tile, Self::shape_of(site, &sides)?)
            }
            Method::RemoveAxis => {
                if shape.side(axis()?) != 1 || rank == 1 {
                    refuse!(
                        at_argument,
                        "only a side of 1 can be removed, and not the only one, but the shape is \
                         {shape:?}; reduce the axis instead"
                    );
                }
                self.ir.reshape(tile, shape.without(axis()?))
            }
            Method::Transpose => {
                if rank == 1 {
                    refuse!(
                        site,
                        "a tile of shape {shape:?} has no two axes to swap; add one with `insert_axis`"
                    );
                }
                let mut axes: Vec<usize> = (0..rank).collect();
                axes.swap(rank - 2, rank - 1);
                self.ir.permute(tile, &axes)
            }
            Method::Permute => {
                let axes = arguments[0]
                    .items()
                    .iter()
                    .map(|axis| Self::tile_axis(at_argument, axis, shape));
                let axes = axes.collect::<Flow<Vec<_>>>()?;
                if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
                    refuse!(
                        at_argument,
                        "this tile has shape {shape:?}; name each of its {rank} axes once"
                    );
                }
                self.ir.permute(tile, &axes)
            }
            Method::Reshape => {
                let to = Self::shape(&call.arguments[0], &arguments[0])?;
                if to.elements() != shape.elements() {
                    refuse!(
                        at_argument,
                        "cannot reshape {shape:?} to {to:?}; the sides must multiply to {}",
                        shape.elements()
                    );
                }
                self.ir.reshape(tile, to)
            }
            Method::Broadcast => {
                let to = Self::shape(&call.arguments[0], &arguments[0])?;
                if shape.broadcast(to) != Some(to) {
                    refuse!(
                        at_argument,
                        "cannot broadcast {shape:?} to {to:?}; only sides of 1 grow, and `insert_axis` adds one"
                    );
                }
                self.ir.broadcast(tile, to)
            }
            Method::Split => {
                if rank == 1 || shape.side(rank - 1) != 2 {
                    refuse!(
                        site,
                        "`split` needs a shape like [N, 2], not {shape:?}; `reshape` it first"
                    );
                }
                return Ok(Value::group(Kind::List, self.ir.split(tile)));
            }
            Method::Join => {
                let operands = [Operand::Ir(tile), arguments[0].operand()];
                let common = self.common_shape(site, &operands)?;
                Self::shape_of(site, &[common.sides(), vec![2]].concat())?;
                let [first, second] = operands.map(|operand| self.spread(operand, common));
                self.ir.join(first, second)
            }
            Method::Concat => {
                self.concat(call.arguments[1].site, tile, axis()?, arguments[1].operand())?
            }
            Method::IndexAxis => {
                let position = (call.arguments[1].site, arguments[1].operand());
                self.tile_index_axis(site, tile, axis()?, position)?
            }
            Method::Gather => {
                self.gather(call.arguments[1].site, tile, axis()?, arguments[1].operand())?
            }
            Method::Flip => {
                let axis = axis()?;
                let positions = Operand::Ir(self.coordinates(shape, axis));
                let last = Operand::usize(shape.side(axis) - 1);
                // The back end makes shuffles of a gather by `position ^ constant`.
                let flipped = match shape.side(axis).is_power_of_two() {
                    true => self.map(ElementOp::Xor, &[positions, last]),
                    false => self.map(ElementOp::Sub, &[last, positions]),
                };
                self.gather(site, tile, axis, flipped)?
            }
            _ => tile,
        };
        Ok(result.into())
    }

    pub(super) fn spread(&mut self, operand: Operand, shape: Shape) -> ir::Value {
        let value = self.emit(operand);
        self.ir.broadcast(value, shape)
    }

    pub(super) fn gather(
        &mut self,
        site: Site,
        tile: ir::Value,
        axis: usize,
        indices: Operand,
    ) -> Flow<ir::Value> {
        let (source, given) = (self.ir.ty(tile).shape, self.ty(indices).shape);
        let mut sides = source.sides();
        sides[axis] =
            (axis + given.rank()).checked_sub(source.rank()).map_or(1, |axis| given.side(axis));
        let shape = Self::shape_of(site, &sides)?;
        if given.broadcast(shape) != Some(shape) {
            refuse!(
                site,
                "indices of shape {given:?} do not fit a tile of shape {source:?}; on all axes but \
                 {axis}, their sides must be the tile's or 1"
            );
        }
        let indices = self.cast(indices, Element::U64);
        let indices = self.spread(indices, shape);
        Ok(self.ir.gather(tile, axis, indices))
    }

    pub(super) fn dot(
        &mut self,
        expr: &Expr,
        factors: [Operand; 2],
        precision: ir::Precision,
    ) -> Flow<ir::Value> {
        let (site, total) = (expr.site, self.frame.element_of(expr));
        let [a, b] = factors.map(|factor| self.emit(factor));
        let (element, left, right) =
            (self.ir.ty(a).element, self.ir.ty(a).shape, self.ir.ty(b).shape);
        if precision == ir::Precision::FastAccum && !element.is_fp8() {
            refuse!(site, "`dot_fast_accum` takes fp8, not `{}`; write `dot`", element.name());
        }
        match element.accumulator() {
            Some(actual) if actual == total => {}
            Some(actual) => refuse!(
                site,
                "a generic `dot` gives `{}`, but that of `{}` gives `{}`; write a kernel for this type alone",
                total.name(),
                element.name(),
                actual.name()
            ),
            None => refuse!(
                site,
                "`dot` takes floats or `i8`, not `{}`; cast both tiles",
                element.name()
            ),
        }
        let sides = match (&left.sides()[..], &right.sides()[..]) {
            (&[m, k], &[inner, n]) if k == inner => vec![m, n],
            (&[batch, m, k], &[other, inner, n]) if (batch, k) == (other, inner) => {
                vec![batch, m, n]
            }
            (&[_, k], &[_, inner]) if k == inner => {
                refuse!(
                    site,
                    "cannot multiply {left:?} by {right:?}; transpose the second with `.t()`"
                )
            }
            _ => refuse!(
                site,
                "cannot multiply {left:?} by {right:?}; `dot` takes [M, K] and [K, N], or \
                 [B, M, K] and [B, K, N]"
            ),
        };
        Self::shape_of(site, &sides)?;
        Ok(self.ir.dot(a, b, precision))
    }
}

//! Views and places.

use syn::Result;
use tile_kernel_compiler::ir::{Atomic, Domain};

use super::Checker;
use crate::tree::*;

/// Views.
impl Checker<'_> {
    pub(super) fn index(&mut self, base: &Expr, index: &Expr) -> Result<Ty> {
        match self.expr(base)? {
            Ty::Array(item, _) => self.expect(index, &Ty::USIZE).map(|()| Ty::clone(&item)),
            Ty::View { element, rank, .. } => {
                if matches!(index.kind, ExprKind::Tuple(_)) {
                    refuse!(index.site, "an element's index is an array; write `t[[i, j]]`");
                } else if self.positions(index, rank)? {
                    refuse!(
                        index.site,
                        "`[..]` takes scalars; for a tile of positions, write \
                         `.at(positions).load()` or `.at(positions).store(value)`"
                    );
                }
                Ok(Ty::Scalar(element))
            }
            Ty::Shape => {
                refuse!(base.site, "a tile's `shape()` cannot be indexed; write `dim(axis)`")
            }
            Ty::Tile(element) => self.tile_index(index).map(|()| Ty::Scalar(element)),
            ty => refuse!(base.site, "expected a view or an array, found {}", self.stray_view(&ty)),
        }
    }

    fn stray_view(&self, found: &Ty) -> String {
        let advice = match found {
            Ty::Option(_) => "open it with `if let Some(view) = ..`",
            _ => "only slice and tensor arguments are in memory",
        };
        format!("{}; {advice}", self.inference.describe(found))
    }

    pub(super) fn borrow(&mut self, site: Site, view: &Expr, writable: bool) -> Result<Ty> {
        let ty = self.expr(view)?;
        let Ty::View { element, rank, .. } = ty else {
            refuse!(
                site,
                "only views are borrowed in a kernel; every value is `Copy`, so remove the `&`"
            );
        };
        if writable {
            self.check_writable(site, view)?;
        }
        let borrowed = Ty::View { element, rank, writable };
        self.coerce(view, &ty, &borrowed).map(|()| borrowed)
    }

    pub(super) fn slice(&mut self, slice: &Slice) -> Result<Ty> {
        let ty = self.expr(&slice.view)?;
        if ty.is_tile() {
            return self.tile_range(slice).map(|()| ty);
        } else if !matches!(ty, Ty::View { .. }) {
            refuse!(slice.view.site, "expected a view to slice, found {}", self.stray_view(&ty));
        }
        self.expect(&slice.axis, &Ty::USIZE)?;
        slice.start.iter().chain(&slice.end).try_for_each(|end| self.scalar_position(end))?;
        Ok(ty)
    }

    /// `None` if views lack the method.
    pub(super) fn view_method(
        &mut self,
        call: &MethodCall,
        (element, rank, writable): (Elem, Count, bool),
    ) -> Result<Option<Ty>> {
        let arguments = &call.arguments;
        Ok(Some(match call.method {
            Method::Len => Ty::USIZE,
            Method::IsEmpty => Ty::BOOL,
            Method::Dim => self.expect(&arguments[0], &Ty::USIZE).map(|()| Ty::USIZE)?,
            Method::IndexAxis => {
                let site = Site::of(&call.name);
                let rank = match rank {
                    Count::Known(rank @ 2..) => Count::Known(rank - 1),
                    Count::Known(_) => refuse!(site, "this view has one axis; index it with `[i]`"),
                    Count::Generic(_) => {
                        refuse!(site, "this view's rank is generic; give it a number")
                    }
                };
                self.expect(&arguments[0], &Ty::USIZE)?;
                self.scalar_position(&arguments[1])?;
                Ty::View { element, rank, writable }
            }
            Method::Transpose => Ty::View { element, rank, writable },
            Method::Permute => {
                let Some(axes) = self.sizes(&arguments[0])? else {
                    refuse!(arguments[0].site, "write each axis out, as in `[1, 0]`");
                };
                self.check_rank(arguments[0].site, rank, axes, "number")?;
                Ty::View { element, rank, writable }
            }
            Method::At => {
                Ty::Place { element, is_scalar: !self.positions(&arguments[0], rank)?, writable }
            }
            Method::Tile => {
                let [origin, shape] = [&arguments[0], &arguments[1]];
                let is_tile = self.positions(origin, rank)?;
                if is_tile || !matches!(self.types[origin.id], Ty::Array(..)) {
                    refuse!(
                        origin.site,
                        "an origin is an array of scalars, as in `[start]`; for a tile of \
                         positions, write `at(positions)`"
                    );
                }
                let Some(sides) = self.sizes(shape)? else {
                    refuse!(
                        shape.site,
                        "`tile` needs each side written out, as in `[x.dim(0), x.dim(1)]`"
                    );
                };
                self.check_rank(shape.site, rank, sides, "side")?;
                Ty::Place { element, is_scalar: false, writable }
            }
            _ => return Ok(None),
        }))
    }

    /// Checks one integer for each axis, and returns whether any is a tile.
    fn positions(&mut self, positions: &Expr, rank: Count) -> Result<bool> {
        let ty = match &positions.kind {
            // Unlike those of other arrays, these items may differ in type.
            ExprKind::Array(items) => {
                let types = items.iter().map(|item| self.expr(item)).collect::<Result<_>>()?;
                Ty::Tuple(types)
            }
            _ => self.expr(positions)?,
        };
        let (items, count) = match &ty {
            Ty::Tuple(items) => (&items[..], Count::Known(items.len())),
            Ty::Array(_, len) => (ty.parts(), *len),
            _ => (std::slice::from_ref(&ty), Count::Known(1)),
        };
        for (axis, item) in items.iter().enumerate() {
            let site = match &positions.kind {
                ExprKind::Tuple(written) | ExprKind::Array(written) => written[axis].site,
                _ => positions.site,
            };
            self.position(site, item)?;
        }
        self.check_rank(positions.site, rank, count, "position")?;
        if matches!(positions.kind, ExprKind::Array(_)) {
            self.types[positions.id] = Ty::Array(Ty::USIZE.into(), count);
        }
        Ok(items.iter().any(Ty::is_tile))
    }

    pub(super) fn position(&mut self, site: Site, ty: &Ty) -> Result<()> {
        let (&Ty::Scalar(element) | &Ty::Tile(element)) = ty else {
            refuse!(site, "expected an integer, found {}", self.inference.stray(ty));
        };
        self.inference.note_position(element);
        self.inference.require(site, element, Domain::Int, "a position")
    }

    fn scalar_position(&mut self, position: &Expr) -> Result<()> {
        let ty = self.expr(position)?;
        if ty.is_tile() {
            refuse!(position.site, "this must be a scalar; for a tile of positions, use `at(..)`");
        }
        self.position(position.site, &ty)
    }

    fn check_rank(&self, site: Site, rank: Count, given: Count, noun: &str) -> Result<()> {
        if rank != given {
            let axes = if rank == Count::Known(1) { "axis" } else { "axes" };
            let [rank, given] = [rank, given].map(|count| self.inference.count_name(count));
            refuse!(site, "this view has {rank} {axes}; give one {noun} for each, not {given}");
        }
        Ok(())
    }

    /// Checks that a view or a place, whose type is known, may be written.
    pub(super) fn check_writable(&self, site: Site, mut memory: &Expr) -> Result<()> {
        if let Ty::View { writable: true, .. } | Ty::Place { writable: true, .. } =
            self.types[memory.id]
        {
            return Ok(());
        }
        loop {
            memory = match &memory.kind {
                ExprKind::Method(call) => &call.receiver,
                ExprKind::Slice(slice) => &slice.view,
                &ExprKind::Local(id) if self.is_parameter(id) => {
                    let name = &self.function.locals[id].name;
                    let ty = self.inference.name(&self.locals[id]).replacen('&', "&mut ", 1);
                    refuse!(site, "`{name}` is read-only; to write to it, declare `{name}: {ty}`")
                }
                _ => refuse!(
                    site,
                    "this is read-only; declare the argument that it comes from `&mut`"
                ),
            };
        }
    }

    fn is_parameter(&self, id: LocalId) -> bool {
        let mut patterns = self.function.parameters.iter().map(|(pattern, _)| &pattern.kind);
        patterns.any(|pattern| matches!(pattern, PatternKind::Bind(bound) if *bound == id))
    }
}

/// Places.
impl Checker<'_> {
    /// `None` if places lack the method.
    pub(super) fn place_method(
        &mut self,
        call: &MethodCall,
        (element, is_scalar, writable): (Elem, bool, bool),
    ) -> Result<Option<Ty>> {
        let site = Site::of(&call.name);
        let domain = match call.method {
            Method::Mask => {
                let is_tile = self.operand_of(&call.arguments[0], Elem::BOOL)?;
                return Ok(Some(Ty::Place { element, is_scalar: is_scalar && !is_tile, writable }));
            }
            Method::Clip | Method::Evict(_) | Method::Relaxed => {
                return Ok(Some(Ty::Place { element, is_scalar, writable }));
            }
            Method::Load | Method::LoadOr | Method::Store => Domain::Any,
            Method::Atomic(Atomic::And | Atomic::Or | Atomic::Xor) => Domain::Int,
            Method::Atomic(_) => Domain::Num,
            _ => return Ok(None),
        };
        if !matches!(call.method, Method::Load | Method::LoadOr) {
            self.check_writable(site, &call.receiver)?;
        }
        self.inference.require(site, element, domain, &format!("`{}`", call.name))?;
        for value in &call.arguments {
            if self.operand_of(value, element)? && is_scalar {
                refuse!(
                    value.site,
                    "this is a tile, but the place is one element; reduce the tile, as with \
                     `reduce_sum()`, or give `at` a tile of positions"
                );
            }
        }
        Ok(Some(match call.method {
            Method::Store => Ty::unit(),
            _ => Ty::tile_if(!is_scalar, element),
        }))
    }
}

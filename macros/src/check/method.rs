//! The methods of tiles and `Option`s, and folds.

use syn::Result;
use tile_kernel_compiler::ir::Domain;

use super::Checker;
use super::inference::Class;
use crate::tree::*;

impl Checker<'_> {
    pub(super) fn method(&mut self, call: &MethodCall) -> Result<Ty> {
        let receiver = self.expr(&call.receiver)?;
        let site = Site::of(&call.name);
        let result = match (call.method, &receiver) {
            (Method::Cast | Method::BitCast, Ty::Scalar(_) | Ty::Tile(_)) => {
                let element = self.inference.or_fresh(call.element, Class::Any, site);
                Some(Ty::tile_if(receiver.is_tile(), element))
            }
            (_, &Ty::Tile(element)) => self.tile_method(call, element)?,
            (_, &Ty::View { element, rank, writable }) => {
                self.view_method(call, (element, rank, writable))?
            }
            (_, &Ty::Place { element, is_scalar, writable }) => {
                self.place_method(call, (element, is_scalar, writable))?
            }
            (Method::Len, Ty::Array(..)) => Some(Ty::USIZE),
            (Method::IsSome | Method::IsNone, Ty::Option(_)) => Some(Ty::BOOL),
            (Method::Unwrap | Method::UnwrapOr, Ty::Option(payload)) => {
                call.arguments.iter().try_for_each(|default| self.expect(default, payload))?;
                Some(Ty::clone(payload))
            }
            _ => None,
        };
        result.ok_or_else(|| site.error(self.misapplied(call, &receiver)))
    }

    fn misapplied(&self, MethodCall { method, name, .. }: &MethodCall, receiver: &Ty) -> String {
        use Method::*;
        let found = self.inference.describe(receiver);
        let of_places =
            matches!(method, Mask | Clip | Evict(_) | Relaxed | Load | LoadOr | Store | Atomic(_));
        let advice = match (method, receiver) {
            (_, Ty::View { .. }) if of_places => {
                "choose the elements first, with `.tile(origin, shape)` or `.at(positions)`"
            }
            (Mask | Clip, Ty::Tile(_)) => {
                "call it before `load()`; on a tile, use `mask.select(a, b)`"
            }
            (Store, Ty::Tile(_) | Ty::Scalar(_)) => "write `out.at(positions).store(value)`",
            (_, Ty::Tile(_) | Ty::Scalar(_)) if of_places => "it is a value, not a place in memory",
            (At, Ty::Tile(_)) => "pick from a tile with `gather(axis, indices)`",
            (Tile, Ty::Tile(_)) => "take a part of a tile with `slice_axis(axis, start..end)`",
            (At | Tile | IndexAxis, Ty::Scalar(_) | Ty::Place { .. }) => {
                "call it on a slice or a tensor"
            }
            (IsSome | IsNone | Unwrap | UnwrapOr, _) => "call it on an `Option`",
            (_, Ty::Scalar(_) | Ty::Tile(_)) => "make it a tile with `full(shape, value)`",
            _ => return format!("`{name}` cannot be called on {}", self.inference.stray(receiver)),
        };
        format!("`{name}` cannot be called on {found}; {advice}")
    }

    fn tile_method(&mut self, call: &MethodCall, element: Elem) -> Result<Option<Ty>> {
        let (arguments, tile) = (&call.arguments, Ty::Tile(element));
        let (takes_axis, result) = match call.method {
            Method::Len | Method::Rank => (false, Ty::USIZE),
            Method::Shape => (false, Ty::Shape),
            Method::Dim => (true, Ty::USIZE),
            Method::Reduce(reducer) => (false, Ty::Scalar(self.reducer(call, reducer, element)?)),
            Method::ReduceAxis(reducer) => (true, Ty::Tile(self.reducer(call, reducer, element)?)),
            Method::Cumulate(op) => (true, Ty::Tile(self.reducer(call, Reducer::By(op), element)?)),
            Method::InsertAxis | Method::RemoveAxis | Method::Flip => (true, tile),
            Method::Transpose => (false, tile),
            Method::Permute | Method::Reshape | Method::Broadcast => {
                self.sizes(&arguments[0]).map(|_| (false, tile))?
            }
            Method::Split => (false, Ty::Tuple([tile.clone(), tile].into())),
            Method::Join => self.expect(&arguments[0], &tile).map(|()| (false, tile))?,
            Method::Concat => self.expect(&arguments[1], &tile).map(|()| (true, tile))?,
            Method::IndexAxis => self.tile_position(&arguments[1]).map(|()| (true, tile))?,
            Method::Gather => {
                let indices = self.tile(&arguments[1])?;
                self.position(arguments[1].site, &Ty::Tile(indices)).map(|()| (true, tile))?
            }
            _ => return Ok(None),
        };
        if takes_axis {
            self.axis(&arguments[0])?;
        }
        Ok(Some(result))
    }

    pub(super) fn axis(&mut self, axis: &Expr) -> Result<()> {
        if let ExprKind::Literal(Literal::Int(..0), _) = axis.kind {
            refuse!(axis.site, "axes count from 0; the last one of a tile is `x.rank() - 1`");
        }
        self.expect(axis, &Ty::USIZE)
    }

    /// The element type that a built-in reduction gives.
    fn reducer(&mut self, call: &MethodCall, reducer: Reducer, element: Elem) -> Result<Elem> {
        let (domain, result) = match reducer {
            Reducer::By(op) => (op.signature().domain, element),
            Reducer::Position(_) => (Domain::Num, Elem::USIZE),
            Reducer::Logical(_) => {
                let (mask, found) = (Ty::Tile(Elem::BOOL), Ty::Tile(element));
                return self
                    .inference
                    .equate(call.receiver.site, &mask, &found)
                    .map(|()| Elem::BOOL);
            }
        };
        let user = format!("`{}`", call.name);
        self.inference.require(Site::of(&call.name), element, domain, &user).map(|()| result)
    }

    /// Checks an array of sizes or of axes, and returns its length if its type has one.
    pub(super) fn sizes(&mut self, sizes: &Expr) -> Result<Option<Count>> {
        match self.expr(sizes)? {
            Ty::Shape => Ok(None),
            Ty::Array(item, len) => {
                self.inference.equate(sizes.site, &Ty::USIZE, &item).map(|()| Some(len))
            }
            ty => refuse!(
                sizes.site,
                "expected an array with one number for each axis, found {}; write `[N]` or `[M, N]`",
                self.inference.describe(&ty)
            ),
        }
    }

    pub(super) fn tile(&mut self, tile: &Expr) -> Result<Elem> {
        let expected = self.inference.or_fresh(Elem::Omitted, Class::Any, tile.site);
        let found = self.value(tile)?;
        self.inference.equate(tile.site, &Ty::Tile(expected), &found).map(|()| expected)
    }

    /// Checks a tile or a tuple of tiles, and returns the type of one element of it.
    fn tiles(&mut self, receiver: &Expr) -> Result<Ty> {
        let scalar = |tile: &Ty| tile.element().filter(|_| tile.is_tile()).map(Ty::Scalar);
        let ty = self.expr(receiver)?;
        let scalars = match &ty {
            Ty::Tuple(tiles) if (2..=4).contains(&tiles.len()) => {
                tiles.iter().map(scalar).collect::<Option<_>>().map(Ty::Tuple)
            }
            _ => scalar(&ty),
        };
        scalars.ok_or_else(|| {
            let found = self.inference.describe(&ty);
            receiver
                .site
                .error(format!("expected a tile or a tuple of 2 to 4 tiles, found {found}"))
        })
    }

    pub(super) fn fold(&mut self, fold: &Fold) -> Result<Ty> {
        let scalars = self.tiles(&fold.receiver)?;
        fold.axis.iter().try_for_each(|axis| self.axis(axis))?;
        let [(first, first_ty), (second, second_ty)] = [0, 1].map(|at| &fold.parameters[at]);
        let written =
            [(first.site, first_ty), (second.site, second_ty), (fold.body.site, &fold.result)];
        for (site, ty) in written {
            let ty = ty.as_ref().map(|ty| self.inference.opened(ty, site));
            ty.iter().try_for_each(|ty| self.inference.equate(site, &scalars, ty))?;
        }
        self.pattern(first, &scalars)?;
        self.pattern(second, &scalars)?;
        self.expect(&fold.body, &scalars)?;
        Ok(if fold.axis.is_some() { self.types[fold.receiver.id].clone() } else { scalars })
    }

    pub(super) fn ptx(&mut self, ptx: &Ptx) -> Result<Ty> {
        let tiles = self.tiles(&ptx.receiver)?.parts().len().max(1);
        if ptx.closure.inputs.len() != tiles {
            let site = Site::of(&ptx.closure.or1_token).ending(Site::of(&ptx.closure.or2_token));
            refuse!(site, "this closure must take one argument for each tile: {tiles} in all");
        }
        Ok(Ty::Tile(self.inference.or_fresh(ptx.result, Class::Any, Site::of(&ptx.closure.output))))
    }
}

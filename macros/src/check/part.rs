//! Parts of tiles.

use syn::Result;

use super::Checker;
use crate::tree::*;

impl Checker<'_> {
    /// What stands in `tile[..]`: one position, or an array of them.
    pub(super) fn tile_index(&mut self, index: &Expr) -> Result<()> {
        match &index.kind {
            ExprKind::Tuple(_) => {
                refuse!(index.site, "an element's index is an array; write `t[[i, j]]`")
            }
            ExprKind::Array(items) => {
                self.types[index.id] = Ty::Array(Ty::USIZE.into(), Count::Known(items.len()));
                items.iter().try_for_each(|item| self.tile_position(item))
            }
            _ => self.tile_position(index),
        }
    }

    pub(super) fn tile_range(&mut self, slice: &Slice) -> Result<()> {
        self.axis(&slice.axis)?;
        slice.start.iter().chain(&slice.end).try_for_each(|end| self.tile_position(end))
    }

    pub(super) fn tile_position(&mut self, position: &Expr) -> Result<()> {
        if let ExprKind::Literal(Literal::Int(..0), _) = position.kind {
            refuse!(position.site, "positions count from 0; the last one is `x.dim(axis) - 1`");
        }
        let ty = self.expr(position)?;
        if ty.is_tile() {
            refuse!(
                position.site,
                "this must be a scalar; for a tile of positions, write `gather(axis, positions)`"
            );
        }
        self.position(position.site, &ty)
    }

    pub(super) fn assigned_part(site: Site) -> syn::Error {
        site.error(
            "a part of a tile cannot be assigned; make a new tile, as with \
             `(arange(n) == i).select(value, tile)` or `concat`",
        )
    }
}

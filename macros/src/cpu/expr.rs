//! Values, operators, assignments and effects.

use std::fmt::Write;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::Ident;
use tile_kernel_compiler::ir::{ElementOp, Piece};

use super::ty::{copied, trait_of};
use super::{Writer, lang, temporary};
use crate::tree::*;

/// Code, and its type.
pub(super) type Typed<'a> = (TokenStream, &'a Ty);

impl<'a> Writer<'a> {
    /// The code may stand as an argument, but not as an operand of Rust's own operators.
    pub(super) fn expr(self, expr: &Expr) -> TokenStream {
        let (code, span) = (self.dispatch(expr), expr.site.focus);
        if !self.checked.shared.contains(&expr.id) {
            return code;
        }
        let lang = lang(span);
        match self.checked.ty(expr) {
            Ty::Option(_) => {
                quote_spanned!(span=> ::core::option::Option::map(#code, #lang::View::into_shared))
            }
            _ => quote_spanned!(span=> #lang::View::into_shared(#code)),
        }
    }

    pub(super) fn exprs(self, exprs: &[Expr]) -> Vec<TokenStream> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn typed(self, expr: &Expr) -> Typed<'a> {
        (self.expr(expr), self.checked.ty(expr))
    }

    fn dispatch(self, expr: &Expr) -> TokenStream {
        let span = expr.site.focus;
        match &expr.kind {
            ExprKind::Literal(literal, _) => {
                self.literal(literal, self.checked.element(expr), span)
            }
            &ExprKind::Associated(element, constant) => self.associated(element, constant, span),
            ExprKind::Mathematical(ty, name, _) => mathematical(Ident::new(ty.name(), span), name),
            ExprKind::Local(_) | ExprKind::Field(..) | ExprKind::Index(..) => self.read(expr),
            ExprKind::Tuple(_)
            | ExprKind::Array(_)
            | ExprKind::Repeat(..)
            | ExprKind::Option(_) => self.aggregate(expr),
            ExprKind::Record(literal) => self.record_literal(expr, literal),
            ExprKind::Borrow { view, .. } => self.expr(view),
            ExprKind::Lend { place, mutable } => self.lend(place, *mutable, span),
            ExprKind::Map(op, operands) => {
                self.map(*op, operands.iter().map(|operand| self.typed(operand)).collect(), span)
            }
            ExprKind::Lazy(op, operands, _) => self.lazy(*op, operands, span),
            ExprKind::As(value, _) => {
                self.cast(self.expr(value), false, self.checked.element(expr), span)
            }
            ExprKind::Builtin { function, path, arguments, .. } => {
                self.builtin(expr, *function, path, arguments)
            }
            ExprKind::Method(call) => self.method(expr, call),
            ExprKind::Slice(slice) => self.slice(slice, span),
            ExprKind::Fold(fold) => self.fold(fold),
            ExprKind::Ptx(ptx) => self.ptx(expr, ptx),
            ExprKind::Call(call) => self.call(expr, call),
            &ExprKind::Closure(id) => self.closure(id, span),
            ExprKind::Invoke(closure, arguments) => self.invoke(closure, arguments, span),
            ExprKind::Assign { target, op, value } => self.assign(target, *op, value, span),
            ExprKind::Block(block) => self.block(block, span),
            ExprKind::If { condition, arms, .. } => self.if_else(condition, arms, span),
            ExprKind::Match { subject, arms, .. } => self.match_arms(subject, arms, span),
            ExprKind::Loop { target, body, .. } => {
                self.repeat(*target, quote_spanned!(span=> loop), body, span)
            }
            ExprKind::For(repeat) => self.for_loop(repeat, span),
            ExprKind::Break(target, value) => self.break_out(*target, value.as_deref(), span),
            ExprKind::Continue(target) => Self::continue_loop(*target, span),
            ExprKind::Assert { condition, message, .. } => {
                self.assertion(condition.as_deref(), message, span)
            }
            ExprKind::Print(pieces, values) => self.print(pieces, values, span),
        }
    }

    fn associated(self, element: Elem, constant: Associated, span: Span) -> TokenStream {
        let (element, owner) = (self.element(element, span), trait_of(constant.domain(), span));
        let name = Ident::new(constant.name(), span);
        quote_spanned!(span=> <#element as #owner>::#name)
    }

    /// A variable or an item, cloned if it is `Copy` only in kernels.
    fn read(self, expr: &Expr) -> TokenStream {
        let (code, span) = (self.item(expr, false), expr.site.focus);
        let is_moved = |ty: &Ty| matches!(ty, Ty::Tile(_) | Ty::Place { .. } | Ty::Record(_));
        match self.checked.ty(expr) {
            Ty::Fn(_) => quote_spanned!(span=> &#code),
            ty if ty.contains(&is_moved) => copied(ty, &code, span),
            _ => code,
        }
    }

    pub(super) fn item(self, expr: &Expr, is_assigned: bool) -> TokenStream {
        let span = expr.site.focus;
        match &expr.kind {
            &ExprKind::Local(id) => {
                match (self.local(id, span), self.checked.function.locals[id].reference) {
                    (name, Some(Reference::Parameter)) => quote_spanned!(span=> (*#name)),
                    (name, Some(Reference::Copied) | None) => name.into_token_stream(),
                }
            }
            ExprKind::Field(base, member) => {
                let base = self.item(base, is_assigned);
                quote_spanned!(span=> #base.#member)
            }
            ExprKind::Index(view, index) if matches!(self.checked.ty(view), Ty::View { .. }) => {
                let (lang, view, index) =
                    (lang(span), self.expr(view), self.positions(index, false));
                quote_spanned!(span=> #lang::View::read(#view, #index))
            }
            ExprKind::Index(tile, index) if self.checked.ty(tile).is_tile() => {
                let (lang, tile, index) =
                    (lang(span), self.expr(tile), self.positions(index, false));
                quote_spanned!(span=> #lang::Tile::read(#tile, #index))
            }
            // The array is read before its index is evaluated, which may assign to it.
            ExprKind::Index(array, index) if !is_assigned => {
                let (array, index) = (self.expr(array), self.expr(index));
                quote_spanned!(span=> ({ #array })[#index])
            }
            ExprKind::Index(array, index) => {
                let (array, index) = (self.item(array, true), self.expr(index));
                quote_spanned!(span=> #array[#index])
            }
            _ => {
                let value = self.expr(expr);
                quote_spanned!(span=> (#value))
            }
        }
    }

    fn aggregate(self, expr: &Expr) -> TokenStream {
        let span = expr.site.focus;
        match &expr.kind {
            ExprKind::Tuple(items) => {
                let items = self.exprs(items);
                quote_spanned!(span=> (#(#items,)*))
            }
            ExprKind::Array(items) => {
                let items = self.exprs(items);
                quote_spanned!(span=> [#(#items),*])
            }
            ExprKind::Repeat(item, len) => {
                let (len, name) = (self.count(*len, span), temporary("item", span));
                let (copy, item) = (copied(self.checked.ty(item), &name, span), self.expr(item));
                quote_spanned! {span=> ({
                    let #name = #item;
                    ::core::array::from_fn::<_, #len, _>(|_| #copy)
                })}
            }
            ExprKind::Option(Some(payload)) => {
                let payload = self.expr(payload);
                quote_spanned!(span=> ::core::option::Option::Some(#payload))
            }
            _ => {
                let ty = self.ty(self.checked.ty(expr), span);
                quote_spanned!(span=> <#ty>::None)
            }
        }
    }

    /// Makes a scalar a tile, if it meets one.
    pub(super) fn lifted(self, (code, ty): Typed, meets_tile: bool, span: Span) -> TokenStream {
        match *ty {
            Ty::Scalar(element) if meets_tile => {
                let tile = self.ty(&Ty::Tile(element), span);
                quote_spanned!(span=> <#tile as ::core::convert::From<_>>::from(#code))
            }
            _ => code,
        }
    }

    /// Converts each `usize` among the operands that meets a signed offset.
    fn map(self, op: ElementOp, operands: Vec<Typed>, span: Span) -> TokenStream {
        let mut elements = peers(op).filter_map(|position| operands[position].1.element());
        let common = elements.find(|&element| element != Elem::USIZE).unwrap_or(Elem::USIZE);
        let types = [Ty::Scalar(common), Ty::Tile(common)];
        let mut operands: Vec<Typed> = operands;
        for position in peers(op) {
            let (code, ty) = &operands[position];
            if ty.element() != Some(common) {
                let code = self.cast(code.clone(), ty.is_tile(), common, span);
                operands[position] = (code, &types[usize::from(ty.is_tile())]);
            }
        }
        self.operation(op, operands, span)
    }

    fn operation(self, op: ElementOp, mut operands: Vec<Typed>, span: Span) -> TokenStream {
        let (lang, signature) = (lang(span), op.signature());
        let any_tile = operands.iter().any(|(_, ty)| ty.is_tile());
        let first = operands[0].1.element().unwrap_or(Elem::BOOL);
        let amount_ty = Ty::tile_if(operands[operands.len() - 1].1.is_tile(), first);
        if let (ElementOp::Shl | ElementOp::Shr, [_, amount]) = (op, &mut operands[..])
            && *amount.1 != amount_ty
        {
            amount.0 = self.cast(amount.0.clone(), amount_ty.is_tile(), first, span);
        }
        let is_shift = matches!(op, ElementOp::Shl | ElementOp::Shr);
        let operands = operands.into_iter().enumerate().map(|(position, (code, ty))| {
            self.lifted(
                (code, if is_shift && position == 1 { &amount_ty } else { ty }),
                any_tile,
                span,
            )
        });
        let is_operator = !signature.name.ends_with(char::is_alphanumeric);
        let owner = match op {
            _ if is_operator => quote_spanned!(span=> #lang::ops),
            _ if any_tile => {
                let tile = self.ty(&Ty::Tile(first), span);
                quote_spanned!(span=> <#tile>)
            }
            ElementOp::Select => quote_spanned!(span=> #lang::ops),
            ElementOp::Min | ElementOp::Max | ElementOp::Clamp => {
                quote_spanned!(span=> #lang::MinMax)
            }
            _ => trait_of(signature.domain, span),
        };
        let name = if is_operator { &format!("{op:?}").to_lowercase() } else { signature.name };
        let name = Ident::new(name, span);
        quote_spanned!(span=> #owner::#name(#(#operands),*))
    }

    fn lazy(self, op: ElementOp, [left, right]: &[Expr; 2], span: Span) -> TokenStream {
        let (left, right) = (self.expr(left), self.expr(right));
        match op {
            ElementOp::And => quote_spanned!(span=> (#left) && (#right)),
            _ => quote_spanned!(span=> (#left) || (#right)),
        }
    }

    fn assign(self, target: &Expr, op: Option<ElementOp>, value: &Expr, span: Span) -> TokenStream {
        let (name, (value, ty)) = (temporary("value", span), self.typed(value));
        let update = self.update(target, op, (name.to_token_stream(), ty), span);
        quote_spanned!(span=> { let #name = #value; #update })
    }

    fn update(self, target: &Expr, op: Option<ElementOp>, value: Typed, span: Span) -> TokenStream {
        let combine = |old: &dyn Fn() -> TokenStream| match op {
            Some(op) => self.map(op, vec![(old(), self.checked.ty(target)), value.clone()], span),
            None => value.0.clone(),
        };
        match &target.kind {
            ExprKind::Tuple(targets) => {
                let items =
                    targets.iter().zip(value.1.parts()).enumerate().map(|(index, (target, ty))| {
                        let (tuple, index) = (&value.0, syn::Index::from(index));
                        self.update(target, None, (quote_spanned!(span=> #tuple.#index), ty), span)
                    });
                items.collect()
            }
            ExprKind::Index(view, index) if matches!(self.checked.ty(view), Ty::View { .. }) => {
                let span = target.site.focus;
                let (lang, view, index) =
                    (lang(span), self.expr(view), self.positions(index, false));
                let (memory, at) = (temporary("view", span), temporary("index", span));
                let new = combine(&|| quote_spanned!(span=> #lang::View::read(#memory, #at)));
                quote_spanned! {span=>
                    let (#memory, #at) = (#view, #index);
                    #lang::View::write(#memory, #at, #new);
                }
            }
            ExprKind::Local(_) => {
                let (variable, new) = (self.item(target, true), combine(&|| self.read(target)));
                quote_spanned!(span=> #variable = #new;)
            }
            // An item's index may have effects, so it is evaluated once.
            _ => {
                let (item, slot) = (self.item(target, true), temporary("slot", span));
                let new = combine(&|| quote_spanned!(span=> ::core::clone::Clone::clone(&*#slot)));
                quote_spanned!(span=> let #slot = &mut #item; *#slot = #new;)
            }
        }
    }

    fn assertion(self, condition: Option<&Expr>, message: &str, span: Span) -> TokenStream {
        let (lang, fail) = (lang(span), self.fail(message, span));
        match condition.map(|condition| self.typed(condition)) {
            Some((mask, Ty::Tile(_))) => quote_spanned!(span=> if !#lang::Tile::all(#mask) #fail),
            Some((holds, _)) => quote_spanned!(span=> if !(#holds) #fail),
            None => fail,
        }
    }

    fn print(self, pieces: &[(Piece, usize)], values: &[Expr], span: Span) -> TokenStream {
        let mut format = String::new();
        for (piece, position) in pieces {
            let _ = match piece {
                Piece::Text(text) => format.write_str(&text.replace('{', "{{").replace('}', "}}")),
                Piece::Value { precision: Some(digits), .. } => {
                    write!(format, "{{{position}:.{digits}}}")
                }
                Piece::Value { hex: true, .. } => write!(format, "{{{position}:x}}"),
                Piece::Value { .. } => write!(format, "{{{position}}}"),
            };
        }
        // `format_args!` borrows, and a later argument may assign to what an earlier one names.
        let (lang, values) = (lang(span), self.exprs(values));
        quote_spanned!(span=> #lang::print(::core::format_args!(#format, #({ #values }),*)))
    }
}

fn mathematical(ty: Ident, name: &Ident) -> TokenStream {
    quote_spanned!(name.span()=> ::core::#ty::consts::#name)
}

//! Calls. A method is named through its type, so that no trait of the user's can stand in for it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::Ident;

use super::constant::marked_constant;
use super::expr::Typed;
use super::{Writer, lang, temporary};
use crate::check::Instance;
use crate::grouping::parenthesize;
use crate::tree::*;

impl Writer<'_> {
    pub(super) fn builtin(
        self,
        expr: &Expr,
        function: Builtin,
        path: &syn::Path,
        arguments: &[Expr],
    ) -> TokenStream {
        let span = expr.site.focus;
        let element = |expr| self.element(self.checked.element(expr), span);
        let types = match function {
            Builtin::Zeros | Builtin::Full => vec![element(expr)],
            Builtin::Dot => vec![element(&arguments[0]), element(expr)],
            Builtin::DotFastAccum => vec![element(&arguments[0])],
            _ => Vec::new(),
        };
        let (lang, name, arguments) =
            (lang(span), Ident::new(function.name(), span), self.exprs(arguments));
        quote_spanned!(span=> #lang::built_in(#lang::#name::<#(#types),*>, #path)(#(#arguments),*))
    }

    pub(super) fn call(self, expr: &Expr, call: &Call) -> TokenStream {
        let (span, path) = (expr.site.focus, &call.path);
        let callee = &self.checked.callees[call.callee].function;
        if callee.role == Role::Constant {
            return marked_constant(path, self.checked.ty(expr));
        }
        let (mut inherited, mut generics, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for (position, instance) in self.checked.instances[&expr.id].iter().enumerate() {
            match (*instance, call.generics.get(position)) {
                (Instance::Type(element), _) if position < callee.header.inherited => {
                    inherited.push(element)
                }
                (Instance::Type(element), _) => generics.push(self.element(element, span)),
                (Instance::Count(count), _) => generics.push(self.count(count, span)),
                (Instance::Value, Some(GenericArgument::Value(value))) => {
                    arguments.push(self.expr(value))
                }
                (Instance::Value, _) => {}
            }
        }
        if let Some(owner) = &callee.owner {
            return self.member_call(call, &owner.substituted(&inherited), &generics, &arguments);
        }
        let is_value = |argument: &Expr| !matches!(self.checked.ty(argument), Ty::Fn(_));
        let first =
            if arguments.is_empty() { call.arguments.iter().position(is_value) } else { Some(0) };
        arguments.extend(self.exprs(&call.arguments));
        // Either mark makes rustc refuse a plain function that hides the helper.
        let Some(first) = first else {
            let lifetime = if arguments.is_empty() {
                quote_spanned!(span=> 'static)
            } else {
                quote_spanned!(span=> '_)
            };
            return quote_spanned!(span=> #path::<#lifetime, #(#generics),*>(#(#arguments),*));
        };
        // Not a `temporary`, whose errors rustc would show at the attribute.
        let parameter = Ident::new("__tile_kernel_parameter", span);
        let (lang, result, value) = (lang(span), temporary("result", span), &arguments[first]);
        arguments[first] = quote_spanned!(span=> #lang::Takes::wrap(#parameter, #value));
        quote_spanned! {span=> ({
            let #parameter = ::core::marker::PhantomData;
            let #result = #path::<#(#generics),*>(#(#arguments),*);
            #lang::called_a_helper(#parameter);
            #result
        })}
    }

    pub(super) fn method(self, expr: &Expr, call: &MethodCall) -> TokenStream {
        let (span, lang) = (call.name.span(), lang(call.name.span()));
        let (mut receiver, receiver_ty) = self.typed(&call.receiver);
        let (mut owner, mut name, result) =
            (receiver_ty.clone(), call.name.clone(), self.checked.ty(expr));
        let is_tile_place = |ty: &Ty| matches!(ty, Ty::Place { is_scalar: false, .. });
        let arguments = match (call.method, receiver_ty) {
            (Method::Cast | Method::BitCast, _) => {
                let to = self.element(self.checked.element(expr), span);
                let owner =
                    Ident::new(if receiver_ty.is_tile() { "Tile" } else { "Element" }, span);
                return quote_spanned!(span=> #lang::#owner::#name::<#to>(#receiver));
            }
            (Method::Unwrap, _) => {
                let (payload, fail) = (temporary("payload", span), self.fail(UNWRAPPED_NONE, span));
                return quote_spanned! {span=>
                    match (#receiver) { ::core::option::Option::Some(#payload) => #payload, _ => #fail }
                };
            }
            (_, Ty::Array(..)) => return quote_spanned!(span=> <[_]>::len(&(#receiver))),
            (Method::At, _) => {
                if !is_tile_place(result) {
                    name = Ident::new("at_scalar", span);
                }
                vec![self.positions(&call.arguments[0], is_tile_place(result))]
            }
            (Method::Tile, _) => {
                vec![self.positions(&call.arguments[0], false), self.expr(&call.arguments[1])]
            }
            (Method::IndexAxis, _) => {
                vec![
                    self.expr(&call.arguments[0]),
                    self.position(self.typed(&call.arguments[1]), false, span),
                ]
            }
            (_, Ty::Place { is_scalar, .. }) => {
                if *is_scalar && is_tile_place(result) {
                    (receiver, owner) =
                        (quote_spanned!(span=> #lang::Place::from(#receiver)), result.clone());
                }
                let lifted = |value| self.lifted(self.typed(value), is_tile_place(&owner), span);
                call.arguments.iter().map(lifted).collect()
            }
            _ => self.exprs(&call.arguments),
        };
        use Method::{Dim, IsEmpty, IsNone, IsSome, Len, Rank, Shape};
        if matches!(call.method, Dim | IsEmpty | IsNone | IsSome | Len | Rank | Shape) {
            receiver = quote_spanned!(span=> &{ #receiver });
        }
        let owner = self.ty(&owner, span);
        quote_spanned!(span=> <#owner>::#name(#receiver #(, #arguments)*))
    }

    fn position(self, (code, ty): Typed, as_tile: bool, span: Span) -> TokenStream {
        let is_usize = ty.element() == Some(Elem::USIZE);
        let code = if is_usize { code } else { self.cast(code, ty.is_tile(), Elem::USIZE, span) };
        self.lifted((code, &Ty::tile_if(ty.is_tile(), Elem::USIZE)), as_tile, span)
    }

    /// An array with a `usize`, or a tile of them, for each axis.
    pub(super) fn positions(self, positions: &Expr, as_tiles: bool) -> TokenStream {
        let span = positions.site.focus;
        let position = |item: Typed| self.position(item, as_tiles, span);
        if let ExprKind::Tuple(items) | ExprKind::Array(items) = &positions.kind {
            let items = items.iter().map(|item| position(self.typed(item)));
            return quote_spanned!(span=> [#(#items),*]);
        }
        let ((code, ty), name) = (self.typed(positions), temporary("position", span));
        match ty {
            Ty::Tuple(items) => {
                let items = items.iter().enumerate().map(|(index, ty)| {
                    let index = syn::Index::from(index);
                    position((quote_spanned!(span=> #name.#index), ty))
                });
                quote_spanned!(span=> { let #name = #code; [#(#items),*] })
            }
            Ty::Array(item, len) => {
                let (item, len) =
                    (position((name.to_token_stream(), item)), self.count(*len, span));
                quote_spanned!(span=> <[_; #len]>::map(#code, |#name| #item))
            }
            _ => {
                let item = position((code, ty));
                quote_spanned!(span=> [#item])
            }
        }
    }

    pub(super) fn slice(self, slice: &Slice, span: Span) -> TokenStream {
        let (lang, view, axis) = (lang(span), self.expr(&slice.view), self.expr(&slice.axis));
        let [start, end] = [&slice.start, &slice.end]
            .map(|end| end.iter().map(|end| self.position(self.typed(end), false, span)));
        let dots =
            if slice.inclusive { quote_spanned!(span=> ..=) } else { quote_spanned!(span=> ..) };
        let owner =
            Ident::new(if self.checked.ty(&slice.view).is_tile() { "Tile" } else { "View" }, span);
        quote_spanned!(span=> #lang::#owner::slice_axis(#view, #axis, #((#start))* #dots #((#end))*))
    }

    /// The type or trait that has the methods of a tile or of a tuple of tiles.
    fn tiles(self, receiver: &Expr, span: Span) -> TokenStream {
        let (lang, ty) = (lang(span), self.ty(self.checked.ty(receiver), span));
        match self.checked.ty(receiver) {
            Ty::Tile(_) => quote_spanned!(span=> <#ty>),
            _ => quote_spanned!(span=> <#ty as #lang::Tiles>),
        }
    }

    pub(super) fn fold(self, fold: &Fold) -> TokenStream {
        let (span, name) = (fold.name.span(), &fold.name);
        let scalar = |tile: &Ty| Ty::Scalar(tile.element().unwrap_or(Elem::BOOL));
        let scalars = match self.checked.ty(&fold.receiver) {
            Ty::Tuple(tiles) => Ty::Tuple(tiles.iter().map(scalar).collect()),
            tile => scalar(tile),
        };
        let (owner, receiver) = (self.tiles(&fold.receiver, span), self.expr(&fold.receiver));
        let axis = fold.axis.iter().map(|axis| self.expr(axis));
        let parameters = fold.parameters.iter().map(|(pattern, _)| self.pattern(pattern, false));
        let body = Writer { result: &scalars, ..self }.expr(&fold.body);
        quote_spanned!(span=> #owner::#name(#receiver, #(#axis,)* |#(#parameters),*| #body))
    }

    pub(super) fn ptx(self, expr: &Expr, Ptx { receiver, text, closure, .. }: &Ptx) -> TokenStream {
        let span = expr.site.focus;
        let (owner, receiver) = (self.tiles(receiver, span), self.expr(receiver));
        let result = self.element(self.checked.element(expr), span);
        let closure = parenthesize(closure.to_token_stream());
        quote_spanned!(span=> #owner::map_ptx::<#result>(#receiver, #text, #closure))
    }
}

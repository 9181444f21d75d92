//! Expressions that neither call nor jump.

use syn::Result;
use syn::punctuated::Punctuated;
use tile_kernel_compiler::ir::ElementOp;

use super::ty::last_name;
use super::{Parser, advice, bare, check_attributes, is_constant_name, parent, path_text};
use crate::declaration::Primitive;
use crate::grouping::bare_ty;
use crate::limits::{EXPRESSION_DEPTH, TOO_DEEP};
use crate::tree::*;

impl Parser {
    pub(super) fn expr(&mut self, expr: &syn::Expr) -> Result<Expr> {
        self.depth += 1;
        if self.depth > EXPRESSION_DEPTH {
            refuse!(Site::of(expr).narrowed(), "{TOO_DEEP}");
        }
        let parsed = self.dispatch(expr);
        self.depth -= 1;
        parsed
    }

    pub(super) fn boxed(&mut self, expr: &syn::Expr) -> Result<Box<Expr>> {
        self.expr(expr).map(Box::new)
    }

    pub(super) fn exprs<P>(&mut self, exprs: &Punctuated<syn::Expr, P>) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn dispatch(&mut self, expr: &syn::Expr) -> Result<Expr> {
        use syn::Expr as E;
        check_attributes(attributes(expr))?;
        match expr {
            E::Group(group) => self.expr(&group.expr),
            E::Paren(paren) => self.expr(&paren.expr).map(|inner| {
                let whole = Site::at(paren.paren_token.span.join());
                Expr { site: inner.site.starting(whole).ending(whole), ..inner }
            }),
            E::Lit(literal) => self.literal(&literal.lit, None),
            E::Path(path) => self.path(path),
            E::Tuple(_) | E::Array(_) | E::Repeat(_) => self.aggregate(expr),
            E::Struct(record) => self.braced_literal(record),
            E::Field(field) => self.field(field),
            E::Index(index) => self.index(index),
            E::Reference(reference) => self.borrow(reference),
            E::Unary(unary) => self.unary(unary),
            E::Binary(binary) => self.binary(binary),
            E::Cast(cast) => self.cast(cast),
            E::Assign(assign) => {
                self.assign(&assign.left, Site::of(&assign.eq_token), None, &assign.right)
            }
            E::Closure(closure) => self.closure(closure),
            E::Call(call) => self.call(call),
            E::MethodCall(call) => self.method_call(call),
            E::Macro(call) => self.macro_call(&call.mac),
            E::Block(block) => self.labelled_block(block),
            E::Unsafe(block) => self.unsafe_block(block),
            E::Const(block) => self.const_block(block),
            E::If(branch) => self.if_else(branch),
            E::Match(branch) => self.match_arms(branch),
            E::ForLoop(repeat) => self.for_loop(repeat),
            E::While(repeat) => self.while_loop(repeat),
            E::Loop(repeat) => self.endless_loop(repeat),
            E::Break(jump) => self.break_out(jump),
            E::Continue(jump) => self.continue_loop(jump),
            E::Return(jump) => self.return_early(jump),
            _ => Err(advice::unsupported(expr)),
        }
    }

    fn literal(&mut self, literal: &syn::Lit, minus: Option<Site>) -> Result<Expr> {
        let site = Site::at(literal.span());
        let site = site.starting(minus.unwrap_or(site));
        let suffix = match (literal.suffix(), Primitive::named(literal.suffix())) {
            ("", _) => None,
            ("bool", _) => refuse!(site, "a number cannot be a `bool`; write `true` or `false`"),
            (_, Some(primitive)) => Some(primitive),
            (suffix, None) => refuse!(site, "`{suffix}` is not an element type; use up to 64 bits"),
        };
        let float = |digits: &str| {
            let text = format!("{}{digits}", if minus.is_some() { "-" } else { "" });
            match (text.parse(), text.parse::<f64>()) {
                (Ok(single), Ok(double)) if double.is_finite() => {
                    Ok(Literal::Float(single, double))
                }
                _ => Err(site.error("this number is too large for any float; use `INFINITY`")),
            }
        };
        let is_float = suffix.is_some_and(|suffix| !suffix.element().is_int());
        let value = match literal {
            syn::Lit::Bool(value) => Literal::Bool(value.value),
            syn::Lit::Byte(byte) => {
                let u8 = Elem::sized(tile_kernel_compiler::ir::Element::U8);
                return Ok(
                    self.node(site, ExprKind::Literal(Literal::Int(byte.value().into()), u8))
                );
            }
            syn::Lit::Float(_) if suffix.is_some() && !is_float => {
                refuse!(site, "a float cannot have an integer's suffix; convert it with `as`")
            }
            syn::Lit::Float(number) => float(number.base10_digits())?,
            syn::Lit::Int(number) if is_float => float(number.base10_digits())?,
            syn::Lit::Int(number) => {
                let value = number.base10_parse::<i128>().ok();
                let value = value.map(|n| if minus.is_some() { n.wrapping_neg() } else { n });
                match value.filter(|n| (i64::MIN.into()..=u64::MAX.into()).contains(n)) {
                    Some(value) => Literal::Int(value),
                    None => refuse!(site, "this number does not fit in 64 bits"),
                }
            }
            _ => refuse!(site, "a kernel has no text or characters; use numbers"),
        };
        Ok(self.node(site, ExprKind::Literal(value, suffix.map_or(Elem::Omitted, Elem::Known))))
    }

    /// A variable or a constant.
    pub(super) fn path(&mut self, written: &syn::ExprPath) -> Result<Expr> {
        let (site, path) = (Site::of(written), &written.path);
        if let Some(id) = path.get_ident().and_then(|name| self.local(name))
            && written.qself.is_none()
        {
            return Ok(self.variable(site, id));
        }
        let name = last_name(path);
        let kind = if let Some(element) = self.owner(written)? {
            let Some(row) = Associated::TABLE.iter().find(|row| row.0 == name) else {
                let names = Associated::TABLE.map(|row| format!("`{}`", row.0)).join(", ");
                refuse!(
                    site,
                    "element types have no constant `{name}` in a kernel; they have {names}"
                );
            };
            ExprKind::Associated(element, row.2)
        } else if let Some(constant) = mathematical(path) {
            constant
        } else if name == "None" {
            ExprKind::Option(None)
        } else if self.generics.iter().any(|generic| path.is_ident(&generic.name)) {
            refuse!(
                site,
                "`{name}` is a type; for a value of it, write `{name}::ZERO` or a number"
            );
        } else if let Some(inside) = self.inside(path)? {
            return self.bare_case(path, site, inside);
        } else if !is_constant_name(&name) {
            let variables = self.visible.keys().map(String::as_str);
            refuse!(site, "{}", advice::unknown_variable(&path_text(path), variables));
        } else {
            return self.helper_call(path, None, site);
        };
        Ok(self.node(site, kind))
    }

    /// The element type in `f32::NAME` or `<T>::NAME`.
    pub(super) fn owner(&mut self, written: &syn::ExprPath) -> Result<Option<Elem>> {
        if let Some(qualified) = &written.qself {
            return Ok(Some(self.element(bare_ty(&qualified.ty))?));
        }
        Ok(self.element_named(&parent(&written.path)))
    }

    fn aggregate(&mut self, expr: &syn::Expr) -> Result<Expr> {
        let (brackets, kind) = match expr {
            syn::Expr::Tuple(tuple) => {
                (tuple.paren_token.span, ExprKind::Tuple(self.exprs(&tuple.elems)?))
            }
            syn::Expr::Array(array) => {
                (array.bracket_token.span, ExprKind::Array(self.exprs(&array.elems)?))
            }
            syn::Expr::Repeat(array) => {
                let kind = ExprKind::Repeat(self.boxed(&array.expr)?, self.count(&array.len)?);
                (array.bracket_token.span, kind)
            }
            _ => return Err(advice::unsupported(expr)),
        };
        Ok(self.node(Site::at(brackets.join()), kind))
    }

    fn field(&mut self, field: &syn::ExprField) -> Result<Expr> {
        let base = self.boxed(&field.base)?;
        let site = Site::of(&field.member).starting(base.site);
        Ok(self.node(site, ExprKind::Field(base, field.member.clone())))
    }

    fn index(&mut self, index: &syn::ExprIndex) -> Result<Expr> {
        let base = self.expr(&index.expr)?;
        let site = Site::at(index.bracket_token.span.join()).starting(base.site);
        if matches!(bare(&index.index), syn::Expr::Range(_)) {
            let axis = self.node(site, ExprKind::Literal(Literal::Int(0), Elem::USIZE));
            return self.slice(site, base, axis, &index.index);
        }
        let kind = ExprKind::Index(Box::new(base), self.boxed(&index.index)?);
        Ok(self.node(site, kind))
    }

    pub(super) fn slice(
        &mut self,
        site: Site,
        view: Expr,
        axis: Expr,
        range: &syn::Expr,
    ) -> Result<Expr> {
        let syn::Expr::Range(range) = bare(range) else {
            refuse!(Site::of(range), "expected a range, written here as `start..end`");
        };
        let start = range.start.as_deref().map(|start| self.expr(start)).transpose()?;
        let end = range.end.as_deref().map(|end| self.expr(end)).transpose()?;
        let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
        Ok(self.node(site, ExprKind::Slice(Box::new(Slice { view, axis, start, end, inclusive }))))
    }

    fn borrow(&mut self, reference: &syn::ExprReference) -> Result<Expr> {
        let view = self.boxed(&reference.expr)?;
        let site = Site::of(&reference.and_token).ending(view.site);
        Ok(self.node(site, ExprKind::Borrow { view, writable: reference.mutability.is_some() }))
    }

    fn unary(&mut self, unary: &syn::ExprUnary) -> Result<Expr> {
        let site = Site::of(&unary.op);
        let op = match (unary.op, &*unary.expr) {
            (syn::UnOp::Neg(_), syn::Expr::Lit(syn::ExprLit { lit, .. }))
                if matches!(lit, syn::Lit::Int(_) | syn::Lit::Float(_)) =>
            {
                return self.literal(lit, Some(site));
            }
            (syn::UnOp::Neg(_), _) => ElementOp::Neg,
            (syn::UnOp::Not(_), _) => ElementOp::Not,
            (syn::UnOp::Deref(_), target) if let Some(id) = self.reference(target) => {
                return Ok(self.variable(Site::of(target).starting(site), id));
            }
            _ => refuse!(
                site,
                "a kernel has no pointers; read with `x[i]` or `.load()`, and write with \
                 `x[i] = value` or `.store(value)`"
            ),
        };
        let operand = self.expr(&unary.expr)?;
        Ok(self.node(site.ending(operand.site), ExprKind::Map(op, vec![operand])))
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> Result<Expr> {
        use syn::BinOp as B;
        let site = Site::of(&binary.op);
        let (op, assigns) = match binary.op {
            B::Add(_) => (ElementOp::Add, false),
            B::Sub(_) => (ElementOp::Sub, false),
            B::Mul(_) => (ElementOp::Mul, false),
            B::Div(_) => (ElementOp::Div, false),
            B::Rem(_) => (ElementOp::Rem, false),
            B::BitAnd(_) | B::And(_) => (ElementOp::And, false),
            B::BitOr(_) | B::Or(_) => (ElementOp::Or, false),
            B::BitXor(_) => (ElementOp::Xor, false),
            B::Shl(_) => (ElementOp::Shl, false),
            B::Shr(_) => (ElementOp::Shr, false),
            B::Eq(_) => (ElementOp::Eq, false),
            B::Ne(_) => (ElementOp::Ne, false),
            B::Lt(_) => (ElementOp::Lt, false),
            B::Le(_) => (ElementOp::Le, false),
            B::Gt(_) => (ElementOp::Gt, false),
            B::Ge(_) => (ElementOp::Ge, false),
            B::AddAssign(_) => (ElementOp::Add, true),
            B::SubAssign(_) => (ElementOp::Sub, true),
            B::MulAssign(_) => (ElementOp::Mul, true),
            B::DivAssign(_) => (ElementOp::Div, true),
            B::RemAssign(_) => (ElementOp::Rem, true),
            B::BitAndAssign(_) => (ElementOp::And, true),
            B::BitOrAssign(_) => (ElementOp::Or, true),
            B::BitXorAssign(_) => (ElementOp::Xor, true),
            B::ShlAssign(_) => (ElementOp::Shl, true),
            B::ShrAssign(_) => (ElementOp::Shr, true),
            _ => refuse!(site, "this operator is not supported in a kernel"),
        };
        if assigns {
            return self.assign(&binary.left, site, Some(op), &binary.right);
        }
        let left = self.expr(&binary.left)?;
        let start = self.start();
        let right = self.expr(&binary.right)?;
        let site = site.starting(left.site).ending(right.site);
        let kind = if matches!(binary.op, B::And(_) | B::Or(_)) {
            ExprKind::Lazy(op, Box::new([left, right]), self.assigned_since(start))
        } else {
            ExprKind::Map(op, vec![left, right])
        };
        Ok(self.node(site, kind))
    }

    fn cast(&mut self, cast: &syn::ExprCast) -> Result<Expr> {
        let value = self.boxed(&cast.expr)?;
        let site = Site::at(cast.as_token.span).starting(value.site).ending(Site::of(&cast.ty));
        let element = self.element(&cast.ty)?;
        Ok(self.node(site, ExprKind::As(value, element)))
    }

    fn assign(
        &mut self,
        target: &syn::Expr,
        site: Site,
        op: Option<ElementOp>,
        value: &syn::Expr,
    ) -> Result<Expr> {
        let (target, value) = (self.boxed(target)?, self.boxed(value)?);
        self.note_assignment(&target)?;
        let site = site.starting(target.site).ending(value.site);
        Ok(self.node(site, ExprKind::Assign { target, op, value }))
    }

    pub(super) fn note_assignment(&mut self, target: &Expr) -> Result<()> {
        match &target.kind {
            &ExprKind::Local(id)
                if self.locals[id].kind == LocalKind::Mutable || self.locals[id].is_deferred =>
            {
                if self.context.closure.is_some_and(|first| id < first) {
                    refuse!(
                        target.site,
                        "a closure cannot assign to a variable outside it; return the new value, or \
                         a tuple of several"
                    );
                }
                self.assignments.push(id);
            }
            ExprKind::Field(base, _) | ExprKind::Index(base, _) => self.note_assignment(base)?,
            ExprKind::Tuple(targets) => {
                targets.iter().try_for_each(|target| self.note_assignment(target))?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// The attributes of the expressions that may stand as statements. A `for` loop checks its own.
fn attributes(expr: &syn::Expr) -> &[syn::Attribute] {
    macro_rules! of {
        ($($kind:ident)+) => {
            match expr {
                $(syn::Expr::$kind(expr) => &expr.attrs,)+
                _ => &[],
            }
        };
    }
    of!(Array Assign Binary Block Break Call Cast Const Continue Field If Index Lit Loop Macro Match
        MethodCall Paren Path Reference Repeat Return Struct Tuple Unary Unsafe While)
}

/// `std::f32::consts::PI` and its kin.
fn mathematical(path: &syn::Path) -> Option<ExprKind> {
    macro_rules! table {
        ($($name:ident)+) => {
            [$((stringify!($name), std::f32::consts::$name, std::f64::consts::$name)),+]
        };
    }
    let table = table!(E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3
        FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 LN_10 LN_2 LOG10_2 LOG10_E LOG2_10 LOG2_E PI SQRT_2 TAU);
    let text = path_text(path);
    let text = text.trim_start_matches("::");
    let text = text.strip_prefix("std::").or(text.strip_prefix("core::"))?;
    let (ty, name) = text.split_once("::consts::")?;
    let &(_, single, double) = table.iter().find(|row| row.0 == name)?;
    let value = match ty {
        "f32" => single.into(),
        "f64" => double,
        _ => return None,
    };
    Some(ExprKind::Mathematical(Primitive::named(ty)?, path.segments.last()?.ident.clone(), value))
}

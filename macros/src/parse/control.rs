//! Blocks, branches, loops and jumps. `if let` becomes `match`, and `while` becomes `loop`.

use proc_macro2::TokenTree;
use syn::Result;

use super::{Enclosing, Parser, bare, check_attributes};
use crate::limits::{BLOCK_DEPTH, EXPRESSION_DEPTH};
use crate::tree::*;

/// Parses one side of a branch.
type Side<'a> = &'a dyn Fn(&mut Parser) -> Result<Expr>;

/// Blocks.
impl Parser {
    pub(super) fn block(&mut self, block: &syn::Block) -> Result<Expr> {
        let contents = self.contents(block)?;
        Ok(self.block_node(block, contents))
    }

    pub(super) fn labelled_block(&mut self, block: &syn::ExprBlock) -> Result<Expr> {
        if block.label.is_none() {
            return self.block(&block.block);
        }
        let (target, contents, assigned) =
            self.targeted(block.label.as_ref(), false, |this, _| this.contents(&block.block))?;
        Ok(self.block_node(&block.block, Block { label: Some((target, assigned)), ..contents }))
    }

    pub(super) fn unsafe_block(&mut self, block: &syn::ExprUnsafe) -> Result<Expr> {
        let contents = self.scoped(|this| {
            this.context.is_unsafe = true;
            this.contents(&block.block)
        })?;
        Ok(self.block_node(&block.block, Block { unsafety: Some(block.unsafe_token), ..contents }))
    }

    pub(super) fn const_block(&mut self, block: &syn::ExprConst) -> Result<Expr> {
        self.scoped(|this| {
            this.context.is_const = true;
            this.block(&block.block)
        })
    }

    fn block_node(&mut self, block: &syn::Block, contents: Block) -> Expr {
        self.node(Site::at(block.brace_token.span.join()), ExprKind::Block(Box::new(contents)))
    }

    fn contents(&mut self, block: &syn::Block) -> Result<Block> {
        self.scoped(|this| {
            let (mut statements, mut tail) = (Vec::new(), None);
            for statement in &block.stmts {
                if let syn::Stmt::Item(syn::Item::Type(alias)) = statement {
                    this.local_alias(alias)?;
                }
            }
            for (position, statement) in block.stmts.iter().enumerate() {
                statements.extend(tail.take().map(Statement::Expr));
                let (expr, semicolon) = match statement {
                    syn::Stmt::Expr(expr, semicolon) => (this.expr(expr)?, semicolon),
                    syn::Stmt::Macro(call) => {
                        check_attributes(&call.attrs)?;
                        (this.macro_call(&call.mac)?, &call.semi_token)
                    }
                    syn::Stmt::Local(binding) => {
                        statements.push(this.binding(binding)?);
                        continue;
                    }
                    syn::Stmt::Item(syn::Item::Type(_)) => continue,
                    syn::Stmt::Item(item) => {
                        statements.push(Statement::Let(this.item(item, &block.stmts[..position])?));
                        continue;
                    }
                };
                match semicolon {
                    Some(_) => statements.push(Statement::Expr(expr)),
                    None => tail = Some(expr),
                }
            }
            Ok(Block { statements, tail, label: None, unsafety: None })
        })
    }

    fn binding(&mut self, binding: &syn::Local) -> Result<Statement> {
        check_attributes(&binding.attrs)?;
        let attributes = binding.attrs.clone();
        let Some(init) = &binding.init else {
            let first = self.locals.len();
            let (pattern, ty) = self.typed_pattern(&binding.pat)?;
            self.locals[first..].iter_mut().for_each(|local| local.is_deferred = true);
            let locals = first..self.locals.len();
            return Ok(Statement::Declare(Box::new(Declare { attributes, pattern, ty, locals })));
        };
        let value = self.expr(&init.expr)?;
        let start = self.start();
        let otherwise = init.diverge.as_ref().map(|(_, block)| self.expr(block)).transpose()?;
        let otherwise = otherwise.map(|block| (block, self.assigned_since(start)));
        let (pattern, ty) =
            self.binding_from(&init.expr, |this| this.typed_pattern(&binding.pat))?;
        if let (&PatternKind::Bind(id), &ExprKind::Closure(closure), None, None) =
            (&pattern.kind, &value.kind, &ty, &otherwise)
        {
            self.locals[id].kind = LocalKind::Closure(closure);
        }
        Ok(Statement::Let(Box::new(Let { attributes, pattern, ty, value, otherwise })))
    }

    /// `earlier` are the statements before it in its block.
    fn item(&mut self, item: &syn::Item, earlier: &[syn::Stmt]) -> Result<Box<Let>> {
        let constant = match item {
            syn::Item::Const(constant) => constant,
            syn::Item::Fn(function) => refuse!(
                Site::of(&function.sig.ident),
                "a function cannot be declared inside a kernel; move it out and mark it `#[tile_fn]`"
            ),
            syn::Item::Struct(syn::ItemStruct { ident, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, .. }) => refuse!(
                Site::of(ident),
                "`{ident}` cannot be declared inside a kernel; move it out and mark it `#[tile_type]`"
            ),
            _ => refuse!(
                Site::of(item),
                "the only items inside a kernel are `const`s and `type`s; move this out of the function"
            ),
        };
        check_attributes(&constant.attrs)?;
        // To rustc an item is in scope in all of its block, but here only from its own line.
        let name = &constant.ident;
        let hides = self.local(name).is_some() || self.callees.iter().any(|c| *name == c.name);
        if hides && earlier.iter().any(|statement| names_in(statement, name)) {
            refuse!(
                Site::of(name),
                "this hides another `{name}` from the lines above it too; move it up, or rename it"
            );
        }
        let ty = Some(self.written_ty(&constant.ty)?);
        let value = self.scoped(|this| {
            this.context.is_const = true;
            this.expr(&constant.expr)
        })?;
        let kind = PatternKind::Bind(self.declare(&constant.ident, LocalKind::Constant));
        let pattern = Pattern { site: Site::of(&constant.ident), kind };
        Ok(Box::new(Let { attributes: Vec::new(), pattern, ty, value, otherwise: None }))
    }
}

fn names_in(statement: &syn::Stmt, name: &syn::Ident) -> bool {
    let mut streams = vec![quote::ToTokens::to_token_stream(statement)];
    while let Some(stream) = streams.pop() {
        for token in stream {
            match token {
                TokenTree::Ident(ident) if ident == *name => return true,
                TokenTree::Group(group) => streams.push(group.stream()),
                _ => {}
            }
        }
    }
    false
}

/// Branches.
impl Parser {
    pub(super) fn if_else(&mut self, branch: &syn::ExprIf) -> Result<Expr> {
        let site = Site::at(branch.if_token.span);
        let otherwise = |this: &mut Self| match &branch.else_branch {
            Some((_, otherwise)) => this.expr(otherwise),
            None => Ok(this.node(site, ExprKind::Tuple(Vec::new()))),
        };
        self.branch(site, &branch.cond, &|this| this.block(&branch.then_branch), &otherwise)
    }

    fn branch(
        &mut self,
        site: Site,
        condition: &syn::Expr,
        then: Side,
        otherwise: Side,
    ) -> Result<Expr> {
        if let syn::Expr::Let(test) = bare(condition) {
            return self.test(site, &test.expr, &test.pat, None, [then, otherwise]);
        }
        let condition = self.boxed(condition)?;
        let start = self.start();
        let arms = Box::new([then(self)?, otherwise(self)?]);
        let site = site.ending(condition.site);
        Ok(self.node(site, ExprKind::If { condition, arms, assigned: self.assigned_since(start) }))
    }

    /// A `match` with one pattern, and `_`.
    pub(super) fn test(
        &mut self,
        site: Site,
        written: &syn::Expr,
        pattern: &syn::Pat,
        guard: Option<&syn::Expr>,
        [then, otherwise]: [Side; 2],
    ) -> Result<Expr> {
        let subject = self.boxed(written)?;
        let start = self.start();
        let first = self.arm(written, pattern, guard, then)?;
        let pattern = Pattern { site, kind: PatternKind::Wild };
        let arms = vec![first, Arm { pattern, guard: None, body: otherwise(self)? }];
        Ok(self.node(site, ExprKind::Match { subject, arms, assigned: self.assigned_since(start) }))
    }

    pub(super) fn match_arms(&mut self, branch: &syn::ExprMatch) -> Result<Expr> {
        let subject = self.boxed(&branch.expr)?;
        let site = Site::at(branch.match_token.span).ending(subject.site);
        let most = BLOCK_DEPTH.min(EXPRESSION_DEPTH - self.depth);
        if !(1..=most).contains(&branch.arms.len()) {
            refuse!(site, "this `match` may have 1 to {most} arms; look values up in a slice");
        }
        let (start, depth) = (self.start(), self.depth);
        let mut arms = Vec::new();
        for arm in &branch.arms {
            check_attributes(&arm.attrs)?;
            let guard = arm.guard.as_ref().map(|(_, guard)| &**guard);
            arms.push(self.arm(&branch.expr, &arm.pat, guard, &|this| this.expr(&arm.body))?);
            self.depth += 1;
        }
        self.depth = depth;
        Ok(self.node(site, ExprKind::Match { subject, arms, assigned: self.assigned_since(start) }))
    }

    fn arm(
        &mut self,
        subject: &syn::Expr,
        pattern: &syn::Pat,
        guard: Option<&syn::Expr>,
        body: Side,
    ) -> Result<Arm> {
        self.scoped(|this| {
            let pattern = this.binding_from(subject, |this| this.refutable_pattern(pattern))?;
            let guard = guard.map(|guard| this.expr(guard)).transpose()?;
            Ok(Arm { pattern, guard, body: body(this)? })
        })
    }
}

/// Loops and jumps.
impl Parser {
    pub(super) fn targeted<T>(
        &mut self,
        label: Option<&syn::Label>,
        is_loop: bool,
        parse: impl FnOnce(&mut Self, TargetId) -> Result<T>,
    ) -> Result<(TargetId, T, Assigned)> {
        let (target, start) = (self.targets.len(), self.start());
        self.targets.push(Target::default());
        let label = label.map(|label| label.name.ident.clone());
        self.enclosing.push(Enclosing { target, label, is_loop });
        let parsed = self.scoped(|this| parse(this, target))?;
        self.enclosing.pop();
        Ok((target, parsed, self.assigned_since(start)))
    }

    pub(super) fn endless_loop(&mut self, repeat: &syn::ExprLoop) -> Result<Expr> {
        let (target, body, assigned) =
            self.targeted(repeat.label.as_ref(), true, |this, _| this.block(&repeat.body))?;
        let kind = ExprKind::Loop { target, body: Box::new(body), assigned };
        Ok(self.node(Site::at(repeat.loop_token.span), kind))
    }

    pub(super) fn while_loop(&mut self, repeat: &syn::ExprWhile) -> Result<Expr> {
        let site = Site::at(repeat.while_token.span);
        let (target, body, assigned) =
            self.targeted(repeat.label.as_ref(), true, |this, target| {
                this.targets[target].is_broken = true;
                let leave = |this: &mut Self| Ok(this.node(site, ExprKind::Break(target, None)));
                this.branch(site, &repeat.cond, &|this| this.block(&repeat.body), &leave)
            })?;
        Ok(self.node(site, ExprKind::Loop { target, body: Box::new(body), assigned }))
    }

    pub(super) fn for_loop(&mut self, repeat: &syn::ExprForLoop) -> Result<Expr> {
        let is_unroll = |attribute: &syn::Attribute| matches!(&attribute.meta, syn::Meta::Path(path) if path.is_ident("unroll"));
        let (unroll, others): (Vec<_>, Vec<_>) = repeat.attrs.iter().cloned().partition(is_unroll);
        check_attributes(&others)?;
        let source = self.source(&repeat.expr)?;
        let (target, (pattern, body), assigned) =
            self.targeted(repeat.label.as_ref(), true, |this, _| {
                Ok((this.pattern(&repeat.pat)?, this.block(&repeat.body)?))
            })?;
        let parsed = For { target, pattern, source, unroll: !unroll.is_empty(), body, assigned };
        Ok(self.node(Site::at(repeat.for_token.span), ExprKind::For(Box::new(parsed))))
    }

    fn source(&mut self, source: &syn::Expr) -> Result<Source> {
        let (mut inner, mut adapters) = (bare(source), Vec::new());
        while let syn::Expr::MethodCall(call) = inner {
            adapters.push(call);
            inner = bare(&call.receiver);
        }
        let syn::Expr::Range(range) = inner else {
            return Ok(Source::Array(self.expr(source)?));
        };
        let (Some(start), Some(end)) = (&range.start, &range.end) else {
            refuse!(Site::of(range), "a `for` loop's range needs both ends; or use `loop`");
        };
        let (start, end) = (self.expr(start)?, self.expr(end)?);
        let (mut step, mut order) = (None, Order::Forward);
        for call in adapters.into_iter().rev() {
            if call.method == "step_by" && call.args.len() == 1 && step.is_none() {
                step = Some(self.expr(&call.args[0])?);
            } else if call.method == "rev" && call.args.is_empty() && order == Order::Forward {
                order = if step.is_some() { Order::ToStart } else { Order::FromEnd };
            } else {
                refuse!(
                    Site::of(&call.method),
                    "a range takes only `.step_by(n)` and `.rev()`, once each; compute the rest \
                     from the counter"
                );
            }
        }
        let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
        Ok(Source::Range(Box::new(Range { start, end, inclusive, step, order })))
    }

    fn target(&self, site: Site, label: Option<&syn::Lifetime>) -> Result<&Enclosing> {
        let found = self.enclosing.iter().rev().find(|enclosing| match label {
            Some(label) => enclosing.label.as_ref() == Some(&label.ident),
            None => enclosing.is_loop,
        });
        found.ok_or_else(|| match label {
            Some(label) => {
                Site::of(label).error(format_args!("no loop here is labelled `{label}`"))
            }
            None => site.error("this is not inside a loop; to end the program, write `return`"),
        })
    }

    pub(super) fn break_out(&mut self, jump: &syn::ExprBreak) -> Result<Expr> {
        let site = Site::at(jump.break_token.span);
        let target = self.target(site, jump.label.as_ref())?.target;
        self.leave(site, target, jump.expr.as_deref())
    }

    pub(super) fn return_early(&mut self, jump: &syn::ExprReturn) -> Result<Expr> {
        let site = Site::at(jump.return_token.span);
        if self.context.closure.is_some() && self.context.returns_to.is_none() {
            refuse!(
                site,
                "a fold's closure cannot `return`; choose its value with `if` and `else`"
            );
        }
        self.leave(site, self.context.returns_to.unwrap_or(BODY), jump.expr.as_deref())
    }

    fn leave(&mut self, site: Site, target: TargetId, value: Option<&syn::Expr>) -> Result<Expr> {
        self.targets[target].is_broken = true;
        let value = value.map(|value| self.boxed(value)).transpose()?;
        Ok(self.node(site, ExprKind::Break(target, value)))
    }

    pub(super) fn continue_loop(&mut self, jump: &syn::ExprContinue) -> Result<Expr> {
        let site = Site::at(jump.continue_token.span);
        let &Enclosing { target, is_loop: true, .. } = self.target(site, jump.label.as_ref())?
        else {
            refuse!(site, "only a loop can be continued; leave a block with `break`");
        };
        self.targets[target].is_continued = true;
        Ok(self.node(site, ExprKind::Continue(target)))
    }
}

//! The expressions of `#[shape]`, `requires`, `grid`, `at_least`, `exactly` and `key`.

use syn::ext::IdentExt;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;
use syn::{Expr, Ident};

use super::{list, refuse, text};
use crate::declaration::Argument;
use crate::parse::{closest, is_constant_name};
use crate::shapes::{Name, lone_name};

/// The methods of `Option`s, arrays and iterators whose last argument may be a function's name.
const TAKE_FUNCTIONS: &[&str] = &[
    "all",
    "and_then",
    "any",
    "filter",
    "fold",
    "is_none_or",
    "is_some_and",
    "map",
    "map_or",
    "map_or_else",
    "then",
    "unwrap_or_else",
];

/// What a host expression may name, beside the items of its module.
pub(super) struct Scope<'a> {
    pub(super) constants: Vec<Ident>,
    pub(super) arguments: &'a [Argument],
    pub(super) names: &'a [Name],
}

/// A position in one of the lists of a [`Scope`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variable {
    Constant(usize),
    Argument(usize),
    Name(usize),
}

impl Scope<'_> {
    pub(super) fn argument(&self, name: &Ident) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.name.unraw() == name.unraw())
    }

    fn all(&self) -> impl Iterator<Item = (&Ident, Variable)> {
        let constants = self.constants.iter().zip((0..).map(Variable::Constant));
        let arguments = self.arguments.iter().map(|a| &a.name).zip((0..).map(Variable::Argument));
        let names = self.names.iter().map(|name| &name.ident).zip((0..).map(Variable::Name));
        constants.chain(arguments).chain(names)
    }

    fn find(&self, name: &Ident) -> Option<Variable> {
        self.all().find(|(known, _)| known.unraw() == name.unraw()).map(|(_, variable)| variable)
    }
}

/// An expression that is evaluated on the host at each launch.
pub(super) struct HostExpr {
    written: Expr,
    /// With each `matches!` as a `match`, so that what is inside it can be visited.
    pub(super) expr: Expr,
    /// What it names, each once. The token is its own, since an override is written in another
    /// macro's scope.
    pub(super) variables: Vec<(Ident, Variable)>,
    /// The constants of its module that it names, each once.
    pub(super) items: Vec<Ident>,
    /// Whether it was written at the original of a specialisation, where its names resolve.
    pub(super) inherited: bool,
}

impl HostExpr {
    pub(super) fn new(written: &Expr, scope: &Scope<'_>) -> syn::Result<Self> {
        let mut expr = written.clone();
        ExpandMatches.visit_expr_mut(&mut expr);
        NameFields(scope.arguments).visit_expr_mut(&mut expr);
        let (variables, items, locals) = Default::default();
        let mut search = Search { scope, variables, items, locals, error: None };
        search.visit_expr(&expr);
        let Search { variables, items, error, .. } = search;
        let found = Self { written: written.clone(), expr, variables, items, inherited: false };
        error.map_or(Ok(found), Err)
    }

    /// For an expression that takes part in choosing the constants.
    pub(super) fn without_constants(written: &Expr, scope: &Scope<'_>) -> syn::Result<Self> {
        let expr = Self::new(written, scope)?;
        if let Some(name) = expr.constants().next() {
            return refuse(name, "this expression sees the arguments, but not the constants");
        }
        Ok(expr)
    }

    /// The kernel's own constants that it names.
    pub(super) fn constants(&self) -> impl Iterator<Item = &Ident> {
        let constants = self.variables.iter().filter(|v| matches!(v.1, Variable::Constant(_)));
        constants.map(|(name, _)| name)
    }

    pub(super) fn text(&self) -> String {
        text::as_written(&self.written)
    }
}

struct ExpandMatches;

impl VisitMut for ExpandMatches {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Expr::Macro(call) = expr
            && call.mac.path.is_ident("matches")
            && let Ok((subject, pattern, guard)) = crate::parse::matches_arguments(&call.mac)
        {
            let guard = guard.iter();
            let arms = quote::quote!(#pattern #(if #guard)* => true, _ => false);
            if let Ok(expanded) = syn::parse2(quote::quote!((match (#subject) { #arms }))) {
                *expr = expanded;
            }
        }
        syn::visit_mut::visit_expr_mut(self, expr);
    }
}

fn is_part_of(argument: &Argument, parameter: &str) -> bool {
    argument.part.as_ref().is_some_and(|part| part.split(['.', ':']).next() == Some(parameter))
}

/// Replaces each field of a struct argument by the argument that it is spread to.
struct NameFields<'a>(&'a [Argument]);

impl VisitMut for NameFields<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if matches!(expr, Expr::Field(_) | Expr::Index(_))
            && self.0.iter().any(|a| a.part.is_some())
        {
            let text = Some(text::as_written(&*expr).replace("r#", ""));
            if let Some(argument) = self.0.iter().find(|argument| argument.part == text) {
                let mut name = argument.name.clone();
                name.set_span(crate::tree::Site::of(expr).focus);
                *expr = syn::parse_quote!(#name);
            }
        }
        syn::visit_mut::visit_expr_mut(self, expr);
    }
}

/// Finds what an expression names, and the mistakes that would panic or puzzle rustc's reader.
struct Search<'a> {
    scope: &'a Scope<'a>,
    variables: Vec<(Ident, Variable)>,
    items: Vec<Ident>,
    /// What the expression's own patterns have bound so far.
    locals: Vec<Ident>,
    error: Option<syn::Error>,
}

impl Search<'_> {
    /// Returns whether the name is in the scope.
    fn note(&mut self, name: &Ident) -> bool {
        let found = self.scope.find(name);
        let new = found.filter(|found| self.variables.iter().all(|(_, known)| known != found));
        self.variables.extend(new.map(|variable| (name.clone(), variable)));
        found.is_some()
    }

    fn note_tokens(&mut self, tokens: proc_macro2::TokenStream) {
        for token in tokens {
            match token {
                proc_macro2::TokenTree::Ident(name) => drop(self.note(&name)),
                proc_macro2::TokenTree::Group(group) => self.note_tokens(group.stream()),
                _ => {}
            }
        }
    }

    fn refuse(&mut self, tokens: impl quote::ToTokens, message: String) {
        self.error.get_or_insert_with(|| syn::Error::new_spanned(tokens, message));
    }

    /// A name here may be that of a function.
    fn visit_callee(&mut self, callee: &Expr) {
        if lone_name(callee).is_none() {
            self.visit_expr(callee);
        }
    }
}

impl Visit<'_> for Search<'_> {
    fn visit_expr_path(&mut self, path: &syn::ExprPath) {
        let Some(name) = path.path.get_ident().filter(|_| path.qself.is_none()) else { return };
        let text = name.unraw().to_string();
        if self.note(name) || self.locals.contains(name) || self.items.contains(name) {
        } else if is_constant_name(&text) {
            self.items.push(name.clone());
        } else if self.scope.arguments.iter().any(|argument| is_part_of(argument, &text)) {
            self.refuse(
                name,
                format!("here only a struct's scalars can be used; name one, as in `{name}.field`"),
            );
        } else if !text.starts_with(char::is_uppercase) {
            let known: Vec<String> = self.scope.all().map(|(name, _)| name.to_string()).collect();
            let advice = match closest(&text, known.iter().map(String::as_str)) {
                Some(close) => format!("did you mean `{close}`?"),
                None => format!("bind it by writing it alone as an axis, as in `#[shape({name})]`"),
            };
            self.refuse(name, format!("no axis or argument is named `{name}`; {advice}"));
        }
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = &pattern.ident;
        if self.scope.constants.contains(name) {
            self.refuse(name, format!("`{name}` cannot be a pattern; compare with `==`"));
        }
        self.locals.push(name.clone());
        syn::visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.note_tokens(call.tokens.clone());
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        self.visit_callee(&call.func);
        call.args.iter().for_each(|argument| self.visit_expr(argument));
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if call.method == "dim"
            && let Some(argument) = lone_name(&call.receiver).and_then(|n| self.scope.argument(n))
            && let Some(axis) = call.args.first()
            && let rank @ 1.. = argument.kind.rank()
            && list::number(axis).is_ok_and(|axis| axis >= rank)
        {
            self.refuse(axis, format!("the last axis of `{}` is {}", argument.name, rank - 1));
        }
        self.visit_expr(&call.receiver);
        let takes_function = TAKE_FUNCTIONS.iter().any(|method| call.method == method);
        for (position, argument) in call.args.iter().enumerate() {
            if takes_function && position + 1 == call.args.len() {
                self.visit_callee(argument);
            } else {
                self.visit_expr(argument);
            }
        }
    }
}

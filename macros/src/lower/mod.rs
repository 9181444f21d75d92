//! Lowers one variant to IR: evaluates constants, checks shapes and inlines helpers.

mod call;
mod choice;
mod closure;
mod constant;
mod control;
mod expr;
mod flow;
mod fold;
mod hindsight;
mod inline;
mod memory;
mod part;
mod record;
mod shape;
mod slot;
mod value;

use syn::ext::IdentExt;
use tile_kernel_compiler::ir::{self, Element, ElementOp};

use crate::check::Checked;
use crate::declaration::{Argument, ElementType, Variant};
use crate::limits::ATTEMPTS;
use crate::program::Program;
use crate::tree::*;
use flow::{Flow, Open, Stop};
use hindsight::{Hindsight, Lesson};
use value::{Kind, Operand, Value};

pub(crate) fn lower(
    program: &Program,
    name: &str,
    arguments: &[Argument],
    variant: &Variant,
) -> syn::Result<ir::Kernel> {
    let type_named = |name: &syn::Ident| {
        let found = variant.types.iter().find(|(other, _)| other == name);
        found.map_or(Element::Bool, |(_, primitive)| primitive.element())
    };
    let arguments: Vec<_> = arguments
        .iter()
        .map(|Argument { name, element, kind, optional, .. }| ir::Argument {
            name: name.unraw().to_string(),
            element: match element {
                ElementType::Known(known) => known.element(),
                ElementType::Generic(name) => type_named(name),
            },
            kind: *kind,
            optional: *optional,
        })
        .collect();

    let (kernel, mut hindsight) = (&program.root.function, Hindsight::new(arguments.len()));
    for _ in 0..ATTEMPTS {
        let mut frame = Frame::new(program, &program.root);
        for (position, Generic { name, kind }) in kernel.generics.iter().enumerate() {
            match *kind {
                GenericKind::Type(_) => frame.elements[position] = type_named(name),
                GenericKind::Value(local, _) | GenericKind::Count(local) => {
                    let found = variant.constants.iter().find(|(other, _)| other == name);
                    frame.locals[local] = Operand::usize(found.map_or(0, |found| found.1)).into();
                }
            }
        }
        let builder = ir::Builder::new(name, arguments.clone(), variant.options);
        let mut lowerer = Lowerer::new(program, &arguments, &hindsight, builder, frame);
        match (lowerer.kernel(kernel), lowerer.lesson.take()) {
            (_, Some(lesson)) => hindsight.learn(lesson),
            (Err(Stop::Error(error)), None) => return Err(error),
            (_, None) => return Ok(lowerer.ir.finish()),
        }
    }
    refuse!(
        Site::of(&kernel.name),
        "too many variables here first hold a tile, or another argument's view, inside a loop; \
         start them with one, or unroll less"
    )
}

/// The value of a `#[tile_const]` that is an integer, or the items of an array of them.
pub(crate) fn integers(program: &Program, constant: &Checked) -> syn::Result<Option<Vec<i128>>> {
    let builder = ir::Builder::new("constant", Vec::new(), ir::Options::default());
    let hindsight = Hindsight::new(0);
    let mut lowerer =
        Lowerer::new(program, &[], &hindsight, builder, Frame::new(program, constant));
    let integer = |item: &Value| match *item {
        Value::One(Operand::Constant(element, value)) if element.is_int() => Some(value),
        _ => None,
    };
    match lowerer.expr(&constant.function.body) {
        Ok(value) => Ok(value.items().iter().map(integer).collect()),
        Err(Stop::Error(error)) => Err(error),
        Err(_) => Ok(None),
    }
}

struct Lowerer<'a> {
    program: &'a Program,
    arguments: &'a [ir::Argument],
    hindsight: &'a Hindsight,
    /// What has ended this attempt, if another may do better.
    lesson: Option<Lesson>,
    /// How many destinations of jumps have been opened.
    opened: usize,
    ir: ir::Builder,
    frame: Frame<'a>,
    /// Each closure that has been made, with its maker's variables.
    closures: Vec<(&'a Closure, Frame<'a>)>,
    /// The maker of a closure that has failed. The helpers that only called it take no blame.
    at_fault: Option<&'a Checked>,
    /// Whether this is inside the closure of a fold.
    is_folding: bool,
    /// How deep expressions and blocks nest here, and how much has been lowered.
    depth: usize,
    blocks: usize,
    size: usize,
}

impl<'a> Lowerer<'a> {
    fn new(
        program: &'a Program,
        arguments: &'a [ir::Argument],
        hindsight: &'a Hindsight,
        ir: ir::Builder,
        frame: Frame<'a>,
    ) -> Self {
        Self {
            program,
            arguments,
            hindsight,
            lesson: None,
            opened: 0,
            ir,
            frame,
            closures: Vec::new(),
            at_fault: None,
            is_folding: false,
            depth: 0,
            blocks: 0,
            size: 0,
        }
    }

    fn kernel(&mut self, kernel: &'a Function) -> Flow<Value> {
        self.locate(&kernel.body);
        let mut arguments = self.arguments.iter().enumerate();
        let values = kernel.parameters.iter().map(|(_, ty)| self.parameter(ty, &mut arguments));
        let values: Vec<_> = values.collect();
        for ((pattern, _), value) in kernel.parameters.iter().zip(&values) {
            self.bind(pattern, value);
        }
        for axis in &kernel.axes {
            self.frame.locals[axis.local] = self.named_axis(axis, &values).into();
        }
        self.expr(&kernel.body)
    }
}

/// The kernel, or one call of a helper.
struct Frame<'a> {
    checked: &'a Checked,
    /// The location of the function's first expression.
    first_location: u32,
    /// What its type parameters stand for, by their position among the generics.
    elements: Vec<Element>,
    locals: Vec<Value>,
    /// Where each local was last assigned.
    assignments: Vec<Option<Site>>,
    /// What a jump from here may go to, innermost last.
    open: Vec<Open<'a>>,
}

impl<'a> Frame<'a> {
    fn new(program: &Program, checked: &'a Checked) -> Self {
        let Function { generics, locals, .. } = &checked.function;
        Self {
            checked,
            first_location: program.origin(checked).first_location,
            elements: vec![Element::Bool; generics.len()],
            locals: vec![Operand::FALSE.into(); locals.len()],
            assignments: vec![None; locals.len()],
            open: Vec::new(),
        }
    }

    fn element(&self, element: Elem) -> Element {
        match element {
            Elem::Known(known) => known.element(),
            Elem::Generic(position) => self.elements[position],
            Elem::Omitted | Elem::Variable(_) => Element::Bool,
        }
    }

    fn element_of(&self, expr: &Expr) -> Element {
        self.element(self.checked.element(expr))
    }

    fn count(&self, count: Count) -> usize {
        let generics = &self.checked.function.generics;
        match count {
            Count::Known(count) => count,
            Count::Generic(position) => match generics[position].kind {
                GenericKind::Count(local) => match self.locals[local].operand() {
                    Operand::Constant(_, count) => count as usize,
                    Operand::Ir(_) => 0,
                },
                _ => 0,
            },
        }
    }
}

/// Operations that fold constants.
impl Lowerer<'_> {
    fn locate(&mut self, expr: &Expr) {
        self.ir.at = ir::Location(self.frame.first_location + expr.id as u32);
    }

    fn argument(&mut self, position: usize, argument: &ir::Argument) -> Value {
        let value = match argument.kind.rank() {
            0 => self.ir.argument(position).into(),
            rank => self.whole_view(position, rank),
        };
        if !argument.optional {
            return value;
        }
        Value::group(Kind::Option, [self.ir.is_present(position).into(), value])
    }

    fn ty(&self, operand: Operand) -> ir::Type {
        match operand {
            Operand::Constant(element, _) => ir::Type::scalar(element),
            Operand::Ir(value) => self.ir.ty(value),
        }
    }

    fn emit(&mut self, operand: Operand) -> ir::Value {
        match operand {
            Operand::Constant(element, value) => self.ir.int(element, value),
            Operand::Ir(value) => value,
        }
    }

    /// The operands' shapes must broadcast.
    fn map(&mut self, op: ElementOp, operands: &[Operand]) -> Operand {
        constant::evaluate(op, operands).unwrap_or_else(|| {
            let values: Vec<_> = operands.iter().map(|&operand| self.emit(operand)).collect();
            Operand::Ir(self.ir.map(op, &values))
        })
    }

    /// `value`, whose range the arithmetic hides from the back end, which narrows indices by it.
    fn between(&mut self, value: Operand, bounds: [Operand; 2]) -> Operand {
        let Operand::Ir(value) = value else { return value };
        let bounds = bounds.map(|bound| self.emit(bound));
        Operand::Ir(self.ir.between(value, bounds))
    }

    /// `And` or `Or` of two scalars, with one constant being enough to fold.
    fn logical(&mut self, op: ElementOp, a: Operand, b: Operand) -> Operand {
        let neutral = Operand::bool(op == ElementOp::And);
        match (a, b) {
            (constant @ Operand::Constant(..), other)
            | (other, constant @ Operand::Constant(..)) => {
                if constant == neutral {
                    other
                } else {
                    constant
                }
            }
            _ => self.map(op, &[a, b]),
        }
    }

    fn cast(&mut self, operand: Operand, to: Element) -> Operand {
        match operand {
            _ if self.ty(operand).element == to => operand,
            Operand::Constant(_, value) if to == Element::Bool => Operand::bool(value != 0),
            Operand::Constant(_, value) if to.is_int() => constant::wrapped(to, value),
            _ => {
                let value = self.emit(operand);
                Operand::Ir(self.ir.cast(value, to))
            }
        }
    }

    fn assert(&mut self, condition: Operand, fault: ir::Fault) {
        if condition != Operand::TRUE {
            let condition = self.emit(condition);
            self.ir.assert(condition, fault);
        }
    }

    fn check_not_folding(&self, site: Site, what: &str) -> Flow<()> {
        if self.is_folding {
            refuse!(
                site,
                "a fold's closure only computes on scalars, so it cannot {what}; do that outside it"
            );
        }
        Ok(())
    }
}

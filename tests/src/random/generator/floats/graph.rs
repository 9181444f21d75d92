//! Float maths twice over: as a kernel's text, and as nodes for the host, with the loops unrolled.

/// The iterations of every loop.
pub const STEPS: usize = 3;

/// A node's position.
pub type Id = usize;

/// Whether a value varies from row to row, and from column to column.
pub type Shape = [bool; 2];
pub(super) const SCALAR: Shape = [false, false];
pub(super) const PER_ROW: Shape = [true, false];
pub(super) const PER_COLUMN: Shape = [false, true];
pub(super) const TILE: Shape = [true, true];

/// What an input holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents {
    /// Numbers of any kind.
    Any,
    /// Mostly positive numbers.
    Scale,
    /// Zeros and hugely negative numbers.
    Mask,
    /// What an earlier node comes to, so that their difference cancels.
    Echo(Id),
}

/// How a node is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// It is loaded from this square of the input.
    Load(usize, Contents),
    /// It is a literal.
    Constant(f32),
    /// An operator or a method of this name.
    Map(&'static str),
    /// A cast to this half.
    Narrow(&'static str),
    /// A cast to `f32` from this half, to which the operand was rounded.
    Widen(&'static str),
    /// The `sum` or the `max` over the axes that the node lacks.
    Reduce(&'static str),
    /// A matrix product.
    Dot,
    /// `x - m`, where `m` is a maximum of that `x`.
    Shift,
    /// The `exp` or `exp2` of a shift.
    Weight(&'static str),
}

/// One value, in one iteration.
#[derive(Clone, Debug)]
pub struct Node {
    /// How it is made.
    pub op: Op,
    /// What it is made of.
    pub operands: Vec<Id>,
    /// The axes that it has.
    pub shape: Shape,
    /// The variable that holds it.
    pub name: String,
}

/// The body of a kernel.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The side of its tiles.
    pub side: usize,
    /// Each comes after its operands.
    pub nodes: Vec<Node>,
    /// The node that each square of the output holds.
    pub results: Vec<Id>,
    /// The squares of the input.
    pub inputs: usize,
    pub(super) lines: Vec<String>,
    /// The iteration that is being added. Only the first is written out.
    step: Option<usize>,
}

impl Graph {
    /// The rows and columns of a value.
    pub fn sides(&self, shape: Shape) -> [usize; 2] {
        shape.map(|varies| if varies { self.side } else { 1 })
    }

    fn write(&mut self, line: String) {
        match self.step {
            None => self.lines.push(line),
            Some(0) => self.lines.push(format!("    {line}")),
            Some(_) => {}
        }
    }

    fn add(&mut self, op: Op, operands: &[Id], shape: Shape, text: String) -> Id {
        let name = format!("v{}", self.nodes.len());
        self.write(format!("let {name} = {text};"));
        self.nodes.push(Node { op, operands: operands.to_vec(), shape, name });
        self.nodes.len() - 1
    }

    pub(super) fn load(&mut self, shape: Shape, contents: Contents) -> Id {
        let (first, side) = (self.inputs, self.side);
        let (row, squares) = match self.step {
            Some(_) => (format!("({first} + step) * {side}"), STEPS),
            None => ((first * side).to_string(), 1),
        };
        self.inputs += squares;
        let text = match shape {
            SCALAR => format!("x[[{row}, 0]]"),
            _ => format!("x.tile([{row}, 0], {:?}).load()", self.sides(shape)),
        };
        self.add(Op::Load(first + self.step.unwrap_or(0), contents), &[], shape, text)
    }

    pub(super) fn constant(&mut self, shape: Shape, number: f32) -> Id {
        let mut text = format!("{number:?}f32").replace("-inff32", "f32::NEG_INFINITY");
        if shape != SCALAR {
            text = format!("full({:?}, {text})", self.sides(shape));
        }
        self.add(Op::Constant(number), &[], shape, text)
    }

    /// Adds a node whose shape is that of its operands, broadcast.
    pub(super) fn apply(&mut self, op: Op, operands: &[Id]) -> Id {
        let names: Vec<&str> = operands.iter().map(|&id| &*self.nodes[id].name).collect();
        let (first, rest) = (names[0], names[1..].join(", "));
        let text = match op {
            Op::Map("neg") => format!("-{first}"),
            Op::Map(sign) if !sign.starts_with(char::is_alphabetic) => {
                format!("{first} {sign} {rest}")
            }
            Op::Map(method) | Op::Weight(method) => format!("{first}.{method}({rest})"),
            Op::Narrow(half) => format!("{first}.cast::<{half}>()"),
            Op::Widen(_) => format!("{first}.cast::<f32>()"),
            Op::Dot => format!("dot({first}, {rest})"),
            Op::Shift => format!("{first} - {rest}"),
            Op::Load(..) | Op::Constant(_) | Op::Reduce(_) => unreachable!("it has its own method"),
        };
        let shape = [0, 1].map(|axis| operands.iter().any(|&id| self.nodes[id].shape[axis]));
        self.add(op, operands, shape, text)
    }

    pub(super) fn map(&mut self, name: &'static str, operands: &[Id]) -> Id {
        self.apply(Op::Map(name), operands)
    }

    pub(super) fn reduce(&mut self, name: &'static str, tile: Id, shape: Shape) -> Id {
        let (source, axis) = (&self.nodes[tile].name, usize::from(shape[0]));
        let text = match shape {
            SCALAR => format!("{source}.reduce_{name}()"),
            _ => format!("{source}.{name}_axis({axis}).insert_axis({axis})"),
        };
        self.add(Op::Reduce(name), &[tile], shape, text)
    }

    /// Computes a node again, from inputs that are equal but that the compiler cannot know to be.
    pub(super) fn twin(&mut self, id: Id) -> Id {
        let Node { op, operands, shape, .. } = self.nodes[id].clone();
        let twins: Vec<Id> = operands.iter().map(|&operand| self.twin(operand)).collect();
        match op {
            Op::Load(..) => self.load(shape, Contents::Echo(id)),
            Op::Constant(_) => id,
            Op::Reduce(name) => self.reduce(name, twins[0], shape),
            _ => self.apply(op, &twins),
        }
    }

    /// Adds a loop that carries values from `starts`. `body` must do the same each time.
    pub(super) fn repeat<const N: usize>(
        &mut self,
        starts: [Id; N],
        mut body: impl FnMut(&mut Self, [Id; N]) -> [Id; N],
    ) -> [Id; N] {
        let names = starts.map(|id| self.nodes[id].name.clone());
        names.iter().for_each(|name| self.write(format!("let mut {name} = {name};")));
        self.write("for step in 0..steps {".into());
        let (mut carried, inputs) = (starts, self.inputs);
        for step in 0..STEPS {
            (self.step, self.inputs) = (Some(step), inputs);
            carried = body(self, carried);
            for (id, name) in carried.into_iter().zip(&names) {
                let next = std::mem::replace(&mut self.nodes[id].name, name.clone());
                self.write(format!("{name} = {next};"));
            }
        }
        self.step = None;
        self.write("}".into());
        carried
    }

    pub(super) fn store(&mut self, id: Id) {
        let (Node { name, shape, .. }, row) = (&self.nodes[id], self.results.len() * self.side);
        self.write(match *shape {
            SCALAR => format!("out[[{row}, 0]] = {name};"),
            _ => format!("out.tile([{row}, 0], {:?}).store({name});", self.sides(*shape)),
        });
        self.results.push(id);
    }
}

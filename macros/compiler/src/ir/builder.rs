//! How a front end makes a kernel.
//!
//! The builder trusts its caller to have checked types and shapes, as each method describes;
//! [`compile`](crate::compile) verifies the result. Operands broadcast by NumPy's rule.

use super::*;

/// One axis of a place.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    /// The position within the view: a `U64` scalar or tile. Negative numbers wrap, so they are
    /// out of range.
    pub position: Value,
    /// Where the view starts on this axis of the argument: a `U64` scalar.
    pub start: Value,
    /// The view's length: a `U64` scalar. `start + len` is within the argument.
    pub len: Value,
    /// What becomes of a position that is not below `len`.
    pub bounds: Bounds,
}

/// Elements of a memory argument. Its shape is that of its positions and its mask, broadcast.
#[derive(Clone, Debug)]
pub struct Place {
    /// The argument's position.
    pub argument: usize,
    /// One for each axis of the argument.
    pub indices: Vec<Index>,
    /// Which elements take part.
    pub mask: Option<Value>,
    /// A hint to the caches.
    pub eviction: Eviction,
}

/// Appends operations to a kernel.
pub struct Builder {
    pub(super) kernel: Kernel,
    enclosing: Vec<Block>,
    /// The location given to the operations that follow.
    pub at: Location,
}

impl Builder {
    /// Starts a kernel.
    pub fn new(name: &str, arguments: Vec<Argument>, options: Options) -> Self {
        let kernel = Kernel::new(name, arguments, options);
        Self { kernel, enclosing: Vec::new(), at: Location(0) }
    }

    /// Ends the kernel, given what its locations stand for.
    pub fn finish(self) -> Kernel {
        self.kernel
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.kernel.values.ty(value)
    }

    /// Gives a value the user's name for it, unless it has one.
    pub fn name(&mut self, value: Value, name: &str) {
        self.kernel.values.suggest_name(value, name);
    }

    fn push(
        &mut self,
        kind: OpKind,
        operands: Vec<Value>,
        types: &[Type],
        blocks: Vec<Block>,
    ) -> Vec<Value> {
        let results: Vec<Value> = types.iter().map(|&ty| self.kernel.values.add(ty)).collect();
        let op = Op { blocks, ..Op::new(kind, operands, results.clone(), self.at) };
        self.kernel.body.ops.push(op);
        results
    }

    fn value(&mut self, kind: OpKind, operands: Vec<Value>, ty: Type) -> Value {
        self.push(kind, operands, &[ty], Vec::new())[0]
    }

    /// The operation that makes a value, if that is in scope.
    pub(super) fn definition(&self, value: Value) -> Option<&Op> {
        let blocks = self.enclosing.iter().chain([&self.kernel.body]);
        blocks.flat_map(|block| &block.ops).rfind(|op| op.results.contains(&value))
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    /// Broadcasts the tiles among `values` to one shape, and returns that.
    fn unify(&mut self, values: &mut [Value]) -> Shape {
        let shapes = values.iter().map(|&value| self.ty(value).shape);
        let shape = shapes.fold(Shape::SCALAR, |a, b| a.broadcast(b).unwrap_or(a));
        for value in values {
            if !self.ty(*value).shape.is_scalar() {
                *value = self.broadcast(*value, shape);
            }
        }
        shape
    }
}

/// Scalars and fresh tiles.
impl Builder {
    /// An integer, wrapped to its type, or a `bool` as 0 or 1.
    pub fn int(&mut self, element: Element, value: i128) -> Value {
        self.value(OpKind::constant(element, value), Vec::new(), Type::scalar(element))
    }

    /// A float, rounded to its type as a cast from `f64` is.
    pub fn float(&mut self, element: Element, value: f64) -> Value {
        let ty = Type::scalar(Element::F64);
        let wide = self.value(OpKind::Constant(value.to_bits()), Vec::new(), ty);
        self.cast(wide, element)
    }

    /// The value of a scalar argument.
    pub fn argument(&mut self, argument: usize) -> Value {
        let ty = Type::scalar(self.kernel.arguments[argument].element);
        self.value(OpKind::Argument(argument), Vec::new(), ty)
    }

    /// Whether an optional argument is `Some`.
    pub fn is_present(&mut self, argument: usize) -> Value {
        self.value(OpKind::IsPresent(argument), Vec::new(), Type::FLAG)
    }

    /// The length of one axis of a memory argument; 0 if that is `None`.
    pub fn dim(&mut self, argument: usize, axis: usize) -> Value {
        self.value(OpKind::Dim { argument, axis }, Vec::new(), Type::INDEX)
    }

    /// This program's position on a grid axis, 0 to 2.
    pub fn program_id(&mut self, axis: usize) -> Value {
        self.value(OpKind::ProgramId(axis), Vec::new(), Type::INDEX)
    }

    /// The size of a grid axis, 0 to 2.
    pub fn num_programs(&mut self, axis: usize) -> Value {
        self.value(OpKind::NumPrograms(axis), Vec::new(), Type::INDEX)
    }

    /// The `U64` tile of that shape that counts from 0 in row-major order.
    pub fn arange(&mut self, shape: Shape) -> Value {
        self.value(OpKind::Arange, Vec::new(), Type { element: Element::U64, shape })
    }
}

/// Element-wise operations, on scalars and tiles alike.
impl Builder {
    /// Applies a row of the table. An integer division checks its divisor.
    pub fn map(&mut self, op: ElementOp, operands: &[Value]) -> Value {
        let subject = self.ty(operands[op.subject_operand()]).element;
        if op.divides() && subject.is_int() {
            let zero = self.int(subject, 0);
            let is_valid = self.map(ElementOp::Ne, &[operands[1], zero]);
            self.assert(is_valid, Fault::DivisionByZero);
        }
        let mut operands = operands.to_vec();
        let shape = self.unify(&mut operands);
        self.value(OpKind::Map(op), operands, Type { element: op.result(subject), shape })
    }

    /// Converts as `as` does. To `bool` is `!= 0`. To a half or fp8 goes through `f32`, and fp8
    /// saturates at its largest finite value.
    pub fn cast(&mut self, value: Value, element: Element) -> Value {
        self.value(OpKind::Cast, vec![value], self.ty(value).with_element(element))
    }

    /// The integer scalar `value`, with the promise that it is within `bounds`, both included.
    pub fn between(&mut self, value: Value, bounds: [Value; 2]) -> Value {
        self.value(OpKind::Between, vec![value, bounds[0], bounds[1]], self.ty(value))
    }

    /// Reads the bits as another type of the same size; neither is `bool`.
    pub fn bit_cast(&mut self, value: Value, element: Element) -> Value {
        self.value(OpKind::BitCast, vec![value], self.ty(value).with_element(element))
    }

    /// Runs pure PTX on each element: `%0` is the result, and `%1` on are the operands.
    /// No type is `bool` or 8 bits wide.
    pub fn inline_ptx(&mut self, text: &str, operands: &[Value], element: Element) -> Value {
        let mut operands = operands.to_vec();
        let shape = self.unify(&mut operands);
        self.value(OpKind::InlinePtx(text.to_owned()), operands, Type { element, shape })
    }
}

/// Shapes, reductions and products.
impl Builder {
    /// Repeats a scalar or a tile to fill `shape`.
    pub fn broadcast(&mut self, value: Value, shape: Shape) -> Value {
        let ty = self.ty(value);
        if ty.shape == shape {
            return value;
        }
        self.value(OpKind::Broadcast, vec![value], ty.with_shape(shape))
    }

    /// The same elements in row-major order, in another shape.
    pub fn reshape(&mut self, value: Value, shape: Shape) -> Value {
        let ty = self.ty(value);
        let kind = if ty.shape.is_numbered_as(shape) { OpKind::Reshape } else { OpKind::Reflow };
        self.value(kind, vec![value], ty.with_shape(shape))
    }

    /// Axis `i` of the result is axis `axes[i]` of `value`.
    pub fn permute(&mut self, value: Value, axes: &[usize]) -> Value {
        let ty = self.ty(value);
        let shape = ty.shape.permuted(axes);
        self.value(OpKind::Permute(axes.to_vec()), vec![value], ty.with_shape(shape))
    }

    /// Takes apart a last axis of length 2.
    pub fn split(&mut self, value: Value) -> [Value; 2] {
        let ty = self.ty(value);
        let half = ty.with_shape(ty.shape.without(ty.shape.rank() - 1));
        let halves = self.push(OpKind::Split, vec![value], &[half, half], Vec::new());
        [halves[0], halves[1]]
    }

    /// Stacks two values of one type and shape on a new last axis.
    pub fn join(&mut self, first: Value, second: Value) -> Value {
        let ty = self.ty(first);
        let shape = Shape::from_sides(&[ty.shape.sides(), vec![2]].concat());
        self.value(OpKind::Join, vec![first, second], ty.with_shape(shape))
    }

    /// The part of `value` that starts at `start` on `axis`. `shape` differs from its own only there.
    pub fn slice(&mut self, value: Value, axis: usize, start: usize, shape: Shape) -> Value {
        let ty = self.ty(value);
        if ty.shape == shape {
            return value;
        }
        self.value(OpKind::Slice { axis, start }, vec![value], ty.with_shape(shape))
    }

    /// Two tiles of one type end to end along `axis`, which makes `shape`.
    pub fn concat(&mut self, tiles: [Value; 2], axis: usize, shape: Shape) -> Value {
        self.value(OpKind::Concat { axis }, tiles.into(), self.ty(tiles[0]).with_shape(shape))
    }

    /// Picks along `axis` by a `U64` tile whose other sides are those of `value`.
    /// An index past the axis is a fault.
    pub fn gather(&mut self, value: Value, axis: usize, indices: Value) -> Value {
        let ty = self.ty(value);
        let side = self.int(Element::U64, ty.shape.side(axis) as i128);
        let is_valid = self.map(ElementOp::Lt, &[indices, side]);
        self.assert(is_valid, Fault::GatherOutOfBounds);
        let shape = self.ty(indices).shape;
        self.value(OpKind::Gather { axis }, vec![value, indices], ty.with_shape(shape))
    }

    /// Folds tiles of one shape along `axis`, in any order. `combine` takes one scalar of each
    /// tile and then one more of each, and yields one of each. It may branch, assert and use
    /// scalars from outside, but holds no tile, access, loop or exit.
    pub fn reduce(&mut self, tiles: &[Value], axis: usize, combine: Block) -> Vec<Value> {
        let mut types = self.types(tiles);
        types.iter_mut().for_each(|ty| ty.shape = ty.shape.without(axis));
        self.push(OpKind::Reduce { axis, part: Part::Whole }, tiles.to_vec(), &types, vec![combine])
    }

    /// The inclusive running [`reduce`](Self::reduce). `combine` takes the earlier elements first,
    /// which with `reverse` are those further along the axis.
    pub fn scan(
        &mut self,
        tiles: &[Value],
        axis: usize,
        reverse: bool,
        combine: Block,
    ) -> Vec<Value> {
        let types = self.types(tiles);
        self.push(OpKind::Scan { axis, reverse }, tiles.to_vec(), &types, vec![combine])
    }

    /// The product of `[M, K]` and `[K, N]`, or of `[B, M, K]` and `[B, K, N]`, both of one type
    /// that has an [`accumulator`](Element::accumulator).
    pub fn dot(&mut self, a: Value, b: Value, precision: Precision) -> Value {
        let (left, right) = (self.ty(a), self.ty(b).shape);
        let last = left.shape.rank() - 1;
        let shape = left.shape.with_side(last, right.side(last)).unwrap_or(left.shape);
        let element = left.element.accumulator().unwrap_or(left.element);
        let zero = self.int(element, 0);
        let zeros = self.broadcast(zero, shape);
        self.value(
            OpKind::Dot { precision, uses_wgmma: false },
            vec![a, b, zeros],
            Type { element, shape },
        )
    }
}

/// Memory and other effects. The values given to an access broadcast to its place's shape.
impl Builder {
    /// Reads a place; masked elements are `masked`.
    pub fn load(&mut self, place: &Place, masked: Value) -> Value {
        self.access(place, Action::Load, &[masked])[0]
    }

    /// Writes a place.
    pub fn store(&mut self, place: &Place, value: Value) {
        self.access(place, Action::Store, &[value]);
    }

    /// Updates a place of 32- or 64-bit integers or of floats. Returns the old values, which are
    /// zero where masked.
    pub fn atomic(&mut self, place: &Place, op: Atomic, relaxed: bool, values: &[Value]) -> Value {
        self.access(place, Action::Atomic { op, acquires: !relaxed, releases: !relaxed }, values)[0]
    }

    fn access(&mut self, place: &Place, action: Action, values: &[Value]) -> Vec<Value> {
        let mut operands: Vec<Value> = place
            .indices
            .iter()
            .flat_map(|index| [index.position, index.start, index.len])
            .collect();
        operands.push(place.mask.unwrap_or_else(|| self.int(Element::Bool, 1)));
        operands.extend(values);
        let shape = self.unify(&mut operands);
        let ty = Type { element: self.kernel.arguments[place.argument].element, shape };
        let Place { argument, eviction, .. } = *place;
        let is_checked = place.indices.iter().any(|index| index.bounds == Bounds::Check);
        let access = Access {
            argument,
            action,
            eviction,
            shape,
            is_checked,
            is_injective: false,
            is_rotated: false,
            only_adds: false,
            sweeps: None,
            whole: None,
        };
        let kind = OpKind::Place(access, place.indices.iter().map(|index| index.bounds).collect());
        self.push(
            kind,
            operands,
            if action == Action::Store { &[] } else { std::slice::from_ref(&ty) },
            Vec::new(),
        )
    }

    /// Reports `fault` unless every element of `condition` holds. A scalar also ends the program.
    pub fn assert(&mut self, condition: Value, fault: Fault) {
        self.push(OpKind::Assert(fault), vec![condition], &[], Vec::new());
    }

    /// Prints scalars and tiles, once for the program. Any newline is among the pieces.
    pub fn print(&mut self, pieces: Vec<Piece>, values: &[Value]) {
        self.push(OpKind::Print(pieces), values.to_vec(), &[], Vec::new());
    }
}

/// Control flow. Conditions and loop bounds are scalars.
impl Builder {
    /// A label for one loop or scope.
    pub fn label(&mut self) -> Label {
        self.kernel.values.label()
    }

    /// Opens a nested block and returns its parameters.
    pub fn begin_block(&mut self, params: &[Type]) -> Vec<Value> {
        let params: Vec<Value> = params.iter().map(|&ty| self.kernel.values.add(ty)).collect();
        let block = Block { params: params.clone(), ..Block::default() };
        self.enclosing.push(std::mem::replace(&mut self.kernel.body, block));
        params
    }

    /// Closes the innermost block.
    pub fn end_block(&mut self, exit: Exit, outputs: Vec<Value>) -> Block {
        let outer = self.enclosing.pop().unwrap_or_default();
        Block { exit, outputs, ..std::mem::replace(&mut self.kernel.body, outer) }
    }

    /// Runs one of two blocks. Each that yields gives values of the types `results`.
    pub fn branch(&mut self, condition: Value, arms: [Block; 2], results: &[Type]) -> Vec<Value> {
        self.push(OpKind::If, vec![condition], results, arms.into())
    }

    /// Counts through `[start, end, step]`, all `U64`, without overflow; the step is not zero.
    /// The body takes the counter and then the carried values, which are also the results.
    pub fn for_range(
        &mut self,
        label: Label,
        range: [Value; 3],
        carried: &[Value],
        body: Block,
    ) -> Vec<Value> {
        let types = self.types(carried);
        self.push(OpKind::For(label), [&range, carried].concat(), &types, vec![body])
    }

    /// Repeats a body, which takes the carried values, until it breaks with the `results`.
    pub fn repeat(
        &mut self,
        label: Label,
        carried: &[Value],
        body: Block,
        results: &[Type],
    ) -> Vec<Value> {
        self.push(OpKind::Loop(label), carried.to_vec(), results, vec![body])
    }

    /// Runs a block once. It yields the `results`, or breaks with them, as a helper that returns
    /// early does.
    pub fn scope(&mut self, label: Label, body: Block, results: &[Type]) -> Vec<Value> {
        self.push(OpKind::Scope(label), Vec::new(), results, vec![body])
    }
}

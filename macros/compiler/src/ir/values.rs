//! Values, and what is known of each.

use std::sync::Arc;

use super::{BufferId, Interval, Label, Location, Op, OpKind, Type};
use crate::layout::Layout;

/// An SSA value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    pub(super) fn numbered(number: u32) -> Self {
        Self(number)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a value's elements are. It is part of the value's type, and says what may use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Registers,
    /// In a slot of that buffer. Only views, dots, gathers, prints and `LoadShared` take it.
    Shared(BufferId),
    /// In registers that a `Wgmma` may still be writing. Only views, a `WgmmaWait` and the next
    /// `Wgmma` take it.
    InFlight,
}

#[derive(Clone, Debug)]
pub(crate) struct ValueInfo {
    pub(crate) ty: Type,
    pub(crate) space: Space,
    pub(crate) name: Option<Arc<str>>,
    /// Holds every element, if they are integers.
    pub(crate) interval: Interval,
    /// Set for the tiles that are held in registers, once layouts are assigned.
    pub(crate) layout: Option<Layout>,
}

/// All of a kernel's values, and its supply of labels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    infos: Vec<ValueInfo>,
    labels: u32,
}

impl Values {
    pub(crate) fn add(&mut self, ty: Type) -> Value {
        let (interval, layout) = (Interval::of(ty.element), None);
        self.infos.push(ValueInfo { ty, space: Space::Registers, name: None, interval, layout });
        Value(self.infos.len() as u32 - 1)
    }

    /// Adds to `ops` an operation with one result, and returns that.
    pub(crate) fn append(
        &mut self,
        ops: &mut Vec<Op>,
        kind: OpKind,
        operands: &[Value],
        ty: Type,
        at: Location,
    ) -> Value {
        let result = self.add(ty);
        match kind {
            OpKind::Constant(bits) if !ty.element.is_float() => {
                self[result].interval = Interval::exactly(bits.into()).wrapped(ty.element)
            }
            OpKind::SharedTile(buffer) => self[result].space = Space::Shared(buffer),
            _ if kind.is_view() => self[result].space = self[operands[0]].space,
            _ => {}
        }
        ops.push(Op::new(kind, operands.to_vec(), vec![result], at));
        result
    }

    /// A new value of which the same is known.
    pub(crate) fn twin(&mut self, value: Value) -> Value {
        self.infos.push(self[value].clone());
        Value(self.infos.len() as u32 - 1)
    }

    pub(crate) fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    /// How many labels have been given out.
    pub(super) fn labels(&self) -> u32 {
        self.labels
    }

    /// Keeps [`label`](Self::label) from giving out one that is in use.
    pub(super) fn reserve_label(&mut self, label: Label) {
        self.labels = self.labels.max(label.0);
    }

    pub(crate) fn len(&self) -> usize {
        self.infos.len()
    }

    pub(crate) fn ty(&self, value: Value) -> Type {
        self.infos.as_slice()[value.0 as usize].ty
    }

    pub(crate) fn is_tile(&self, value: Value) -> bool {
        !self.infos.as_slice()[value.0 as usize].ty.shape.is_scalar()
    }

    /// The layout of a scalar, or of a tile that is held in registers.
    pub(crate) fn layout(&self, value: Value) -> Layout {
        match self[value].layout {
            Some(layout) => layout,
            None if !self.is_tile(value) => Layout::UNIFORM,
            None => unreachable!("%{} has no layout", value.0),
        }
    }

    /// The buffer that holds a shared tile.
    pub(crate) fn buffer(&self, value: Value) -> Option<BufferId> {
        match self[value].space {
            Space::Shared(buffer) => Some(buffer),
            Space::Registers | Space::InFlight => None,
        }
    }

    /// Names a value, unless it has a name.
    pub(crate) fn suggest_name(&mut self, value: Value, name: &str) {
        self[value].name.get_or_insert_with(|| name.into());
    }

    /// Gives `to` the name of `from`, unless it has one.
    pub(crate) fn pass_name(&mut self, from: Value, to: Value) {
        if self[to].name.is_none() {
            self[to].name = self[from].name.clone();
        }
    }
}

impl std::ops::Index<Value> for Values {
    type Output = ValueInfo;

    fn index(&self, value: Value) -> &ValueInfo {
        &self.infos.as_slice()[value.0 as usize]
    }
}

impl std::ops::IndexMut<Value> for Values {
    fn index_mut(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.infos.as_mut_slice()[value.0 as usize]
    }
}

/// A map from values. Passes run unoptimised, where hashing is slow, and so is filling a sparse
/// vector with anything but zeros.
#[derive(Clone, Debug)]
pub(crate) struct ValueMap<T> {
    /// For each value, one more than its position in `entries`, or 0.
    slots: Vec<usize>,
    entries: Vec<Option<T>>,
}

impl<T> Default for ValueMap<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), entries: Vec::new() }
    }
}

impl<T> ValueMap<T> {
    /// An empty one that need not grow to take most of `values`.
    pub(crate) fn for_all(values: &Values) -> Self {
        Self { slots: vec![0; values.len()], entries: Vec::with_capacity(values.len() / 2) }
    }

    #[inline(always)]
    fn slot(&self, value: Value) -> usize {
        let (slots, index) = (self.slots.as_slice(), value.0 as usize);
        if index < slots.len() { slots[index] } else { 0 }
    }

    pub(crate) fn get(&self, value: Value) -> Option<&T> {
        match self.slot(value) {
            0 => None,
            slot => self.entries.as_slice()[slot - 1].as_ref(),
        }
    }

    /// Whether nothing was ever inserted.
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn contains(&self, value: Value) -> bool {
        match self.slot(value) {
            0 => false,
            slot => self.entries.as_slice()[slot - 1].is_some(),
        }
    }

    pub(crate) fn insert(&mut self, value: Value, entry: T) -> Option<T> {
        if let slot @ 1.. = self.slot(value) {
            return self.entries[slot - 1].replace(entry);
        }
        if self.slots.len() <= value.index() {
            self.slots.append(&mut vec![0; value.index() + 64]);
        }
        self.entries.push(Some(entry));
        self.slots.as_mut_slice()[value.index()] = self.entries.len();
        None
    }

    pub(crate) fn remove(&mut self, value: Value) -> Option<T> {
        let position = self.slot(value).checked_sub(1)?;
        self.entries[position].take()
    }
}

impl<T> ValueMap<Vec<T>> {
    pub(crate) fn push(&mut self, value: Value, item: T) {
        let mut items = self.remove(value).unwrap_or_default();
        items.push(item);
        self.insert(value, items);
    }
}

impl ValueMap<Value> {
    /// What stands for `value`: itself, unless it was replaced.
    pub(crate) fn resolve(&self, value: Value) -> Value {
        self.get(value).copied().unwrap_or(value)
    }

    pub(crate) fn resolve_all(&self, values: &mut [Value]) {
        for value in values {
            *value = self.resolve(*value);
        }
    }
}

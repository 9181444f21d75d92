//! The IR as text.

use std::fmt::{self, Formatter};

use super::*;
use crate::layout::Layout;

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let arguments: Vec<&str> = self.arguments.iter().map(|a| a.name.as_str()).collect();
        writeln!(f, "kernel {}({})", self.name, arguments.join(", "))?;
        for (id, buffer) in self.buffers.iter().enumerate() {
            let ty = self.values.ty(buffer.holds);
            writeln!(f, "  buffer {id}: {} x {ty} at {:?}", buffer.slots, buffer.bytes())?;
        }
        if let Some(producer) = &self.hopper.producer {
            writeln!(f, "producer")?;
            self.print_block(f, producer, 1)?;
            writeln!(f, "consumers")?;
        }
        self.print_block(f, &self.body, 1)
    }
}

impl Kernel {
    fn print_block(&self, f: &mut Formatter<'_>, block: &Block, depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for op in &block.ops {
            f.write_str(&indent)?;
            if !op.results.is_empty() {
                write!(f, "{} = ", self.list(&op.results, true))?;
            }
            match op.access() {
                Some(access) => {
                    write!(f, "{:?} {}", access.action, self.arguments[access.argument].name)?
                }
                None => write!(f, "{:?}", op.kind)?,
            }
            writeln!(f, " {}", self.list(&op.operands, false))?;
            for inner in &op.blocks {
                writeln!(f, "{indent}|{}|", self.list(&inner.params, true))?;
                self.print_block(f, inner, depth + 1)?;
            }
        }
        writeln!(f, "{indent}{:?} {}", block.exit, self.list(&block.outputs, false))
    }

    fn list(&self, values: &[Value], with_types: bool) -> String {
        let describe = |&value: &Value| {
            let info = &self.values[value];
            let name = format!("{}%{}", info.name.as_deref().unwrap_or(""), value.index());
            match (with_types, info.layout) {
                (false, _) => name,
                (true, Layout::UNIFORM) => format!("{name}: {}", info.ty),
                (true, layout) => format!("{name}: {} {layout:?}", info.ty),
            }
        };
        values.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

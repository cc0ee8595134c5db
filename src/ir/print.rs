//! The tree as indented text.

use std::fmt::{self, Formatter};

use super::{Axis, Block, Callee, NodeKind, Rounds, Tree};
use crate::diagnostic::excerpt;
use crate::syntax::{Name, Spanned};

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(position) => position.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for input in &self.inputs {
            writeln!(f, "input {} {}", input.name, input.declared.value)?;
        }
        block(f, &self.body, 0)
    }
}

fn listed(names: &[Spanned<Name>]) -> String {
    names.iter().map(|name| format!(" {}", name.value)).collect()
}

fn block(f: &mut Formatter<'_>, nodes: &Block, depth: usize) -> fmt::Result {
    let indent = "  ".repeat(depth);
    let part = |f: &mut Formatter<'_>, title: &str, nodes: &Block| {
        writeln!(f, "{indent}  {title}")?;
        block(f, nodes, depth + 2)
    };
    for node in nodes {
        f.write_str(&indent)?;
        match &node.kind {
            NodeKind::Transpose => writeln!(f, "transpose")?,
            NodeKind::Roll(axis) => writeln!(f, "roll {}", axis.value)?,
            NodeKind::Permute(axes) => writeln!(
                f,
                "permute{}",
                axes.iter().map(|axis| format!(" {}", axis.value)).collect::<String>()
            )?,
            NodeKind::Map { with, body, .. } => {
                writeln!(f, "map{}", listed(with))?;
                block(f, body, depth + 1)?;
            }
            NodeKind::Loop(own) => {
                match &own.rounds {
                    Rounds::Count(count) => {
                        writeln!(f, "loop")?;
                        part(f, "count", &count.value)?;
                    }
                    Rounds::Fold(names) => writeln!(f, "fold{}", listed(names))?,
                    Rounds::Scan(names) => writeln!(f, "scan{}", listed(names))?,
                }
                part(f, "body", &own.body)?;
                own.until.iter().try_for_each(|until| part(f, "until", &until.value))?;
            }
            NodeKind::Apply { callee, operands } => {
                let verb = if matches!(callee, Callee::Defined(_)) { "call" } else { "apply" };
                writeln!(f, "{verb} {}", node.site.word())?;
                operands.iter().try_for_each(|operand| part(f, "operand", &operand.value))?;
            }
            NodeKind::Let(name) => writeln!(f, "let {name}")?,
            NodeKind::LetDimensions(names) => {
                writeln!(
                    f,
                    "let {}",
                    names
                        .iter()
                        .map(|name| format!("[{}]", name.as_deref().unwrap_or("")))
                        .collect::<String>()
                )?;
            }
            NodeKind::Out(name) => writeln!(f, "out {name}")?,
            NodeKind::Name(name) => writeln!(f, "name {name}")?,
            NodeKind::Literal(_) => writeln!(f, "literal {}", excerpt(node.site.word()))?,
        }
    }
    Ok(())
}

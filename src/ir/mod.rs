//! The nested tree of maps, transposes, applications, bindings and loops.

mod inputs;
mod lower;
mod print;
mod vocabulary;

use std::sync::Arc;

pub use lower::lower;
pub use vocabulary::{Example, WordInfo, is_word, vocabulary};

use crate::diagnostic::{Site, Span};
use crate::syntax::{Literal, Name, Spanned, Type};
use crate::words::{Native, Primitive};

/// How many words a program may have once its definitions are expanded.
pub const MAX_WORDS: u128 = 1_000_000;

#[derive(Debug, Default)]
pub struct Tree {
    pub inputs: Vec<Declaration>,
    pub body: Block,
}

#[derive(Debug)]
pub struct Declaration {
    pub name: Name,
    pub declared: Spanned<Type>,
}

/// Nodes that each replace the target in turn.
pub type Block = Vec<Node>;

#[derive(Debug)]
pub struct Node {
    pub kind: NodeKind,
    pub site: Site,
}

impl Node {
    /// Where a trace shows its result: at the word itself, or at the one that closes its scope, if there is one.
    pub fn last_word(&self) -> Option<Span> {
        if let NodeKind::Map { close, .. } | NodeKind::Loop(Loop { close, .. }) = &self.kind {
            *close
        } else {
            Some(self.whole_span())
        }
    }

    /// The word and its operands, without the closing parenthesis.
    pub fn whole_span(&self) -> Span {
        let last = match &self.kind {
            NodeKind::Roll(axis) => Some(axis.span),
            NodeKind::Permute(axes) => axes.last().map(|axis| axis.span),
            NodeKind::Map { with, .. } => with.last().map(|name| name.span),
            NodeKind::Loop(Loop { rounds: Rounds::Count(count), .. }) => Some(count.span),
            NodeKind::Loop(own) => own.stepped().last().map(|name| name.span),
            NodeKind::Apply { operands, .. } => operands.last().map(|operand| operand.span),
            _ => None,
        };
        self.site.span().to(last.unwrap_or(self.site.span()))
    }
}

#[derive(Debug)]
pub enum NodeKind {
    Transpose,
    /// Maps and transposes that bring one dimension to the top.
    Roll(Spanned<Axis>),
    /// The same for a whole new order.
    Permute(Vec<Spanned<Axis>>),
    Map {
        with: Vec<Spanned<Name>>,
        body: Block,
        close: Option<Span>,
    },
    Loop(Loop),
    Apply {
        callee: Callee,
        operands: Vec<Spanned<Block>>,
    },
    Let(Name),
    LetDimensions(Vec<Option<Name>>),
    Out(Name),
    Name(Name),
    Literal(Literal),
}

#[derive(Debug)]
pub struct Loop {
    pub rounds: Rounds,
    pub body: Block,
    pub until: Option<Spanned<Block>>,
    pub close: Option<Span>,
}

#[derive(Debug)]
pub enum Rounds {
    /// `TIMES(n)`.
    Count(Spanned<Block>),
    /// One for each slice of the named arrays. The loop gives its last target.
    Fold(Vec<Spanned<Name>>),
    /// The same, and it gives the target of every round.
    Scan(Vec<Spanned<Name>>),
}

impl Loop {
    /// The arrays that it steps through.
    pub fn stepped(&self) -> &[Spanned<Name>] {
        match &self.rounds {
            Rounds::Count(_) => &[],
            Rounds::Fold(names) | Rounds::Scan(names) => names,
        }
    }

    fn steps_through(&self, name: &Name) -> bool {
        self.stepped().iter().any(|own| own.value == *name)
    }

    /// The outer names that its own words may rebind, in the order of their first `AS`.
    pub fn rebound(&self) -> Vec<&Name> {
        let mut seen = rustc_hash::FxHashSet::default();
        let names = self.body.iter().flat_map(|node| {
            if let NodeKind::Let(name) = &node.kind {
                vec![name]
            } else if let NodeKind::Loop(inner) = &node.kind {
                stacker::maybe_grow(64 << 10, 1 << 20, || inner.rebound())
            } else {
                Vec::new()
            }
        });
        names.filter(|&name| !self.steps_through(name) && seen.insert(name)).collect()
    }
}

#[derive(Debug)]
pub enum Axis {
    Position(usize),
    Named(Name),
}

#[derive(Clone, Debug)]
pub enum Callee {
    Primitive(&'static Primitive),
    Native(Native),
    Prelude(Arc<Definition>),
    Defined(Arc<Definition>),
    /// Futhark text, which only `translate` takes.
    Foreign,
}

#[derive(Debug)]
pub struct Definition {
    pub name: Name,
    pub parameters: Vec<Name>,
    pub body: Block,
    pub span: Span,
    /// The words that a call expands to, and how deep they nest.
    pub words: u128,
    pub depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mention {
    Read,
    Bound,
}

/// What the first word that involves the outer meaning of `name` does with it.
pub fn first_mention(body: &Block, name: &Name) -> Option<Mention> {
    let within = |body| stacker::maybe_grow(64 << 10, 1 << 20, || first_mention(body, name));
    let read_in = |body| within(body).filter(|&mention| mention == Mention::Read);
    body.iter().find_map(|node| match &node.kind {
        NodeKind::Name(own) => (own == name).then_some(Mention::Read),
        NodeKind::Let(own) => (own == name).then_some(Mention::Bound),
        NodeKind::Map { with, .. } if with.iter().any(|own| own.value == *name) => {
            Some(Mention::Read)
        }
        NodeKind::Map { body, .. } => read_in(body),
        NodeKind::Loop(own) if own.steps_through(name) => Some(Mention::Read),
        NodeKind::Loop(Loop { rounds, body, until, .. }) => {
            let count =
                if let Rounds::Count(count) = rounds { read_in(&count.value) } else { None };
            count
                .or_else(|| read_in(body))
                .or_else(|| read_in(&until.as_ref().filter(|_| within(body).is_none())?.value))
        }
        NodeKind::Apply { operands, .. } => {
            operands.iter().find_map(|operand| read_in(&operand.value))
        }
        _ => None,
    })
}

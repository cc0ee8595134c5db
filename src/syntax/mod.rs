//! From text to a flat list of spanned words.

mod lexer;
mod literal;
pub mod number;
mod parser;
mod types;

use std::sync::Arc;

pub use lexer::{KEYWORDS, MAX_DEPTH, is_name};
pub use literal::Literal;
pub use parser::parse;
pub use types::{Dimension, Type};

use crate::diagnostic::Span;

/// A name that the program gives. Copies are cheap.
pub type Name = Arc<str>;

#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

/// One word of a program. Its span covers the word itself, without what follows it.
#[derive(Clone, Debug)]
pub enum Word {
    Swap,
    Rot,
    Roll(Vec<Operand>),
    Map(Vec<Operand>),
    Times(Vec<Operand>),
    Fold(Vec<Operand>),
    Scan(Vec<Operand>),
    Ret,
    Until(Vec<Operand>),
    As(Name),
    AsDimensions(Vec<Option<Name>>),
    Out(Name),
    Input(Name, Spanned<Type>),
    Def(Name, Vec<Operand>),
    End,
    /// `:name`, without its colon.
    Call(Name, Vec<Operand>),
    /// Futhark text in `:(…)`.
    Raw,
    Name(Name),
    Literal(Literal),
    /// A mistake that has been reported.
    Invalid,
}

/// The words between a word's parentheses and commas.
pub type Operand = Spanned<Vec<Spanned<Word>>>;

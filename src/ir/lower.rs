//! From flat words to the tree.
//!
//! The cursor is the block that the next node joins. `MAP` and the loops push it on the cursor stack,
//! with their delimiter, and start a new one. `RET` pops it, and the delimited scope becomes a node.

use std::mem;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::vocabulary::{self, builtin};
use super::{
    Axis, Block, Callee, Declaration, Definition, Loop, MAX_WORDS, Node, NodeKind, Rounds, Tree,
};
use crate::diagnostic::{Code, Error, Result, Site, count, excerpt};
use crate::syntax::{self, MAX_DEPTH, Name, Operand, Spanned, Word};
use crate::words::Rule;

/// A tree, and what is wrong with it.
pub struct Lowered {
    pub tree: Tree,
    pub definitions: Vec<Arc<Definition>>,
    pub errors: Vec<Error>,
    /// Errors for words that only Futhark may know, and for operands that it may not need.
    pub foreign: Vec<Error>,
}

pub fn lower(text: &str) -> Result<Lowered> {
    lower_as(text, false)
}

pub(super) fn lower_as(text: &str, is_prelude: bool) -> Result<Lowered> {
    let (words, errors) = syntax::parse(text)?;
    let lowered =
        Lowered { tree: Tree::default(), definitions: Vec::new(), errors, foreign: Vec::new() };
    let mut lowering = Lowering {
        text,
        is_prelude,
        lowered,
        defined: FxHashMap::default(),
        taken: FxHashSet::default(),
        defining: None,
        words: 0,
        depth: 0,
        deepest: 0,
    };
    lowering.lowered.tree.body = lowering.block(&mut words.into_iter(), Level::Program)?;
    if lowering.words > MAX_WORDS {
        let words = if lowering.words == u128::MAX {
            "over 10^38".into()
        } else {
            lowering.words.to_string()
        };
        return Err(Error::new(
            Code::Limit,
            format!("the program expands to {words} words, and the limit is {MAX_WORDS}"),
        ));
    }
    Ok(lowering.lowered)
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Program,
    Definition,
    Operand,
}

/// What opened a scope.
enum Delimiter {
    Map(Vec<Spanned<Name>>),
    Loop(Rounds),
}

/// A scope that is open, with the cursor to go back to.
struct Scope {
    outer: Block,
    delimiter: Delimiter,
    site: Site,
}

struct Lowering<'a> {
    text: &'a str,
    is_prelude: bool,
    lowered: Lowered,
    defined: FxHashMap<Name, Arc<Definition>>,
    /// The names of inputs and of results, each with its keyword.
    taken: FxHashSet<(&'static str, Name)>,
    defining: Option<Name>,
    words: u128,
    depth: usize,
    deepest: usize,
}

impl Lowering<'_> {
    fn block(
        &mut self,
        words: &mut std::vec::IntoIter<Spanned<Word>>,
        level: Level,
    ) -> Result<Block> {
        let mut cursor = Block::new();
        let mut stack: Vec<Scope> = Vec::new();
        // After a word that could not be read, a `RET` may have lost its `MAP`.
        let mut is_sound = true;
        while let Some(Spanned { value: word, span }) = words.next() {
            let site = Site::new(&self.text[span.range()], span);
            let at_top = level == Level::Program && stack.is_empty();
            self.words = self.words.saturating_add(1);
            let kind = match word {
                Word::Map(_) | Word::Times(_) | Word::Fold(_) | Word::Scan(_) => {
                    let delimiter = self.delimiter(word, &site)?;
                    self.enter(1, &site)?;
                    stack.push(Scope { outer: mem::take(&mut cursor), delimiter, site });
                    continue;
                }
                Word::Ret | Word::Until(_) => {
                    let until = match word {
                        Word::Until(operands) => {
                            Some(self.only_operand(operands, &site, "UNTIL(condition)")?)
                        }
                        _ => None,
                    };
                    match stack.pop() {
                        Some(scope) => self.close(&mut cursor, scope, until, Some(&site)),
                        None if is_sound => self.report(unopened(&site, level)),
                        None => {}
                    }
                    continue;
                }
                Word::End if level == Level::Definition => break,
                Word::End if !is_sound => continue,
                Word::End => Err(site
                    .error(Code::Scope, "has no `DEF` to close", "here")
                    .help("`MAP` and loops are closed by `RET`")),
                Word::Def(name, parameters) => {
                    self.definition(name, parameters, &site, words)?;
                    if at_top {
                        continue;
                    }
                    Err(not_at_top("DEF", &site))
                }
                Word::Input(..) if !at_top => Err(not_at_top("INPUT", &site)),
                Word::Input(name, declared) => match self.take("input", &name, &site) {
                    Ok(()) => {
                        self.lowered.tree.inputs.push(Declaration { name, declared });
                        continue;
                    }
                    Err(error) => Err(error),
                },
                Word::Out(_) if level != Level::Program => Err(site
                    .error(Code::Scope, "cannot stand in an operand or a definition", "here")
                    .help("write it after the call, or name the value with `AS` and give it out later")),
                Word::Out(name) => self.take("result", &name, &site).map(|()| NodeKind::Out(name)),
                Word::Swap => Ok(NodeKind::Transpose),
                Word::Rot => Ok(NodeKind::Roll(Spanned { value: Axis::Position(2), span })),
                Word::Roll(operands) => match &operands[..] {
                    [operand] => axis(operand, &site).map(NodeKind::Roll),
                    _ => Err(operand_count(&site, operands.len(), "ROLL(k)")),
                },
                Word::As(name) => Ok(NodeKind::Let(name)),
                Word::AsDimensions(names) => Ok(NodeKind::LetDimensions(names)),
                Word::Name(name) => Ok(NodeKind::Name(name)),
                Word::Literal(literal) => Ok(NodeKind::Literal(literal)),
                Word::Raw => {
                    let error = site.error(
                        Code::UnknownWord,
                        "is raw Futhark",
                        "only `translate` passes this through",
                    );
                    self.lowered.foreign.push(error);
                    Ok(NodeKind::Apply { callee: Callee::Foreign, operands: Vec::new() })
                }
                Word::Call(name, operands) => self.call(name, operands, &site)?,
                Word::Invalid => {
                    is_sound = false;
                    continue;
                }
            };
            match kind {
                Ok(kind) => cursor.push(Node { kind, site }),
                Err(error) => self.report(error),
            }
        }
        while let Some(scope) = stack.pop() {
            self.close(&mut cursor, scope, None, None);
        }
        Ok(cursor)
    }

    fn report(&mut self, error: Error) {
        self.lowered.errors.push(error);
    }

    fn take(&mut self, what: &'static str, name: &Name, site: &Site) -> Result<()> {
        if self.taken.insert((what, name.clone())) {
            return Ok(());
        }
        Err(site.blame(
            Error::new(Code::Duplicate, format!("two {what}s are named `{}`", excerpt(name))),
            "this is the second",
        ))
    }

    /// Goes `levels` deeper.
    fn enter(&mut self, levels: usize, site: &Site) -> Result<()> {
        self.depth += levels;
        self.deepest = self.deepest.max(self.depth);
        if self.depth <= MAX_DEPTH {
            return Ok(());
        }
        let message = format!(
            "scopes, operands and calls are nested {} deep, and the limit is {MAX_DEPTH}",
            self.depth
        );
        Err(site.blame(Error::new(Code::Limit, message), "this one passes the limit"))
    }

    fn delimiter(&mut self, word: Word, site: &Site) -> Result<Delimiter> {
        let mut stepped = |operands: Vec<Operand>| {
            let keyword = site.word().to_uppercase();
            self.names(
                operands,
                site,
                &format!("name the array first: `… AS y`, then `{keyword}(y)`"),
            )
        };
        Ok(match word {
            Word::Map(operands) => Delimiter::Map(stepped(operands)),
            Word::Fold(operands) => Delimiter::Loop(Rounds::Fold(stepped(operands))),
            Word::Scan(operands) => Delimiter::Loop(Rounds::Scan(stepped(operands))),
            Word::Times(operands) => {
                Delimiter::Loop(Rounds::Count(self.only_operand(operands, site, "TIMES(n)")?))
            }
            _ => unreachable!("only these open a scope"),
        })
    }

    fn close(
        &mut self,
        cursor: &mut Block,
        scope: Scope,
        until: Option<Spanned<Block>>,
        closer: Option<&Site>,
    ) {
        self.depth -= 1;
        let (body, close) = (mem::replace(cursor, scope.outer), closer.map(Site::span));
        let kind = match scope.delimiter {
            Delimiter::Loop(rounds) => NodeKind::Loop(Loop { rounds, body, until, close }),
            Delimiter::Map(with) => {
                if let Some(closer) = closer.filter(|_| until.is_some()) {
                    let error = closer
                        .error(Code::Scope, "closes only a loop", "here")
                        .label(scope.site.span(), "this is still open");
                    self.report(error.help("close the `MAP` with `RET` first"));
                }
                NodeKind::Map { with, body, close }
            }
        };
        cursor.push(Node { kind, site: scope.site });
    }

    fn operand(&mut self, operand: Operand, site: &Site) -> Result<Spanned<Block>> {
        if operand.value.is_empty() {
            self.report(
                site.error(Code::Operands, "has an empty operand", "here")
                    .help("a word with no operands has no parentheses"),
            );
        }
        self.enter(1, site)?;
        let value = stacker::maybe_grow(64 << 10, 1 << 20, || {
            self.block(&mut operand.value.into_iter(), Level::Operand)
        })?;
        self.depth -= 1;
        Ok(Spanned { value, span: operand.span })
    }

    fn only_operand(
        &mut self,
        operands: Vec<Operand>,
        site: &Site,
        usage: &str,
    ) -> Result<Spanned<Block>> {
        match <[Operand; 1]>::try_from(operands) {
            Ok([operand]) => self.operand(operand, site),
            Err(operands) => {
                self.report(operand_count(site, operands.len(), usage));
                Ok(Spanned { value: Block::new(), span: site.span() })
            }
        }
    }

    /// Operands that must each be one name.
    fn names(&mut self, operands: Vec<Operand>, site: &Site, help: &str) -> Vec<Spanned<Name>> {
        let (mut names, mut seen) = (Vec::new(), FxHashSet::default());
        for Spanned { value, span } in operands {
            match &value[..] {
                [Spanned { value: Word::Name(name), .. }] if seen.insert(name.clone()) => {
                    names.push(Spanned { value: name.clone(), span })
                }
                [Spanned { value: Word::Name(name), .. }] => {
                    self.report(
                        Error::new(
                            Code::Duplicate,
                            format!("{site} lists `{}` twice", excerpt(name)),
                        )
                        .label(span, "this is the second"),
                    );
                }
                [Spanned { value: Word::Invalid, .. }] => {}
                _ => self.report(
                    Error::new(Code::Operands, format!("{site} takes only names"))
                        .label(span, "this is not a name")
                        .help(help),
                ),
            }
        }
        names
    }

    fn definition(
        &mut self,
        name: Name,
        parameters: Vec<Operand>,
        site: &Site,
        words: &mut std::vec::IntoIter<Spanned<Word>>,
    ) -> Result<()> {
        let parameters = self.names(parameters, site, "write it like `DEF scale(k) :mul(k) END`");
        let outer = (
            mem::take(&mut self.words),
            mem::take(&mut self.deepest),
            self.defining.replace(name.clone()),
        );
        self.enter(1, site)?;
        let body = stacker::maybe_grow(64 << 10, 1 << 20, || self.block(words, Level::Definition))?;
        self.depth -= 1;
        let parameters = parameters.into_iter().map(|parameter| parameter.value).collect();
        let definition = Arc::new(Definition {
            name: name.clone(),
            parameters,
            body,
            span: site.span(),
            words: self.words,
            depth: self.deepest,
        });
        (self.words, self.deepest, self.defining) = outer;
        self.lowered.definitions.push(definition.clone());
        self.defined.insert(name, definition);
        Ok(())
    }

    /// The outer error passes a limit, and the inner one lets lowering go on.
    fn call(
        &mut self,
        name: Name,
        operands: Vec<Operand>,
        site: &Site,
    ) -> Result<Result<NodeKind>> {
        let own = self
            .defined
            .get(&name)
            .filter(|own| !self.is_prelude || own.parameters.len() == operands.len());
        let callee = match own {
            Some(own) if own.parameters.len() != operands.len() => {
                return Ok(Err(operand_count(site, operands.len(), &vocabulary::usage(own))
                    .label(own.span, "defined here")));
            }
            Some(own) if self.is_prelude => Callee::Prelude(own.clone()),
            Some(own) => Callee::Defined(own.clone()),
            None => builtin(&name, operands.len(), self.is_prelude).unwrap_or_else(|| {
                // Suggestions are slow, and only the first reports are shown.
                let error = match &self.defining {
                    _ if self.lowered.foreign.len() > 100 => {
                        site.error(Code::UnknownWord, "cannot be called like this", "here")
                    }
                    Some(own) if *own == name => site
                        .error(
                            Code::UnknownWord,
                            "calls itself",
                            "a definition sees only earlier ones",
                        )
                        .help("repeat words with `TIMES(n) … RET`"),
                    _ => vocabulary::misuse(&name, &operands, site, self.defined.keys()),
                };
                self.lowered.foreign.push(error);
                Callee::Foreign
            }),
        };
        match &callee {
            Callee::Defined(definition) => {
                self.words = self.words.saturating_add(definition.words);
                self.enter(definition.depth, site)?;
                self.depth -= definition.depth;
            }
            Callee::Primitive(primitive) if primitive.rule == Rule::Permute => {
                return Ok(operands
                    .iter()
                    .map(|operand| axis(operand, site))
                    .collect::<Result<_>>()
                    .map(NodeKind::Permute));
            }
            _ => {}
        }
        let operands = operands
            .into_iter()
            .map(|operand| self.operand(operand, site))
            .collect::<Result<_>>()?;
        Ok(Ok(NodeKind::Apply { callee, operands }))
    }
}

fn axis(operand: &Operand, site: &Site) -> Result<Spanned<Axis>> {
    let value = match &operand.value[..] {
        [Spanned { value: Word::Name(name), .. }] => Some(Axis::Named(name.clone())),
        [Spanned { value: Word::Literal(literal), .. }]
            if literal.array.rank() == 0 && literal.array.element().is_integer() =>
        {
            literal
                .array
                .first()
                .and_then(|scalar| usize::try_from(scalar.whole()?).ok())
                .map(Axis::Position)
        }
        _ => None,
    };
    let wrong = || {
        Error::new(Code::Operands, format!("{site} takes a dimension's number or name"))
            .label(operand.span, "this is neither")
            .help("dimensions count from 0 at the top, and `AS [a][b]` names them")
    };
    Ok(Spanned { value: value.ok_or_else(wrong)?, span: operand.span })
}

pub(super) fn operand_count(site: &Site, given: usize, usage: &str) -> Error {
    let given = if given == 0 { "no operands".into() } else { count(given, "operand") };
    site.error(Code::Operands, format!("cannot take {given}"), "here")
        .help(format!("write `{usage}`"))
}

fn unopened(site: &Site, level: Level) -> Error {
    let place = match level {
        Level::Program => "here",
        Level::Definition => "in this definition",
        Level::Operand => "in this operand",
    };
    site.error(Code::Scope, "has nothing to close", format!("no `MAP` or loop is open {place}"))
}

fn not_at_top(keyword: &str, site: &Site) -> Error {
    let error = Error::new(Code::Scope, format!("`{keyword}` belongs at the top level"));
    site.blame(error, "this is inside a scope, an operand or a definition")
        .help("close what is open with `RET` or `END` first")
}

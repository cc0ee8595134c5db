//! One Futhark expression from the tree, without types.

use std::collections::VecDeque;
use std::mem;

use super::emit::tuple;
use super::expression::{NAMED, atom, literal, map_name, roll, scalar};
use super::names::Names;
use crate::array::MAX_RANK;
use crate::diagnostic::{Code, Error, Result, Span};
use crate::ir::{self, Axis, Block, Callee, Definition, Loop, Mention, Node, NodeKind, Rounds};
use crate::kernels::Number;
use crate::syntax::{Literal, Name, Spanned};

/// The built-in words that Futhark has under the same name.
const SHARED_WORDS: [&str; 6] = ["length", "reverse", "transpose", "flatten", "iota", "not"];
/// A trace shows this many words, since each step repeats the whole text.
const LONGEST_TRACE: usize = 10_000;

/// A program as one Futhark expression.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Translation {
    /// The expression.
    pub text: String,
    /// The built-in words that were passed through although Futhark has no such function.
    pub missing: Vec<String>,
    /// The state after each word, if a trace was asked for.
    pub steps: Vec<TranslationStep>,
}

/// The translation so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TranslationStep {
    /// The word.
    pub word: String,
    /// The whole text, with every open scope closed.
    pub text: String,
    /// The byte of `text` at which the next word will be put.
    pub cursor: usize,
    /// The expression that starts there, which the next word will act on.
    pub target: String,
}

/// Text that grows at both ends.
#[derive(Clone, Default)]
struct Target {
    text: VecDeque<u8>,
    is_atom: bool,
}

impl Target {
    fn new(text: &str) -> Self {
        Self { text: text.bytes().collect(), is_atom: atom(text).len() == text.len() }
    }

    fn surround(mut self, before: &str, after: &str) -> Self {
        before.bytes().rev().for_each(|byte| self.text.push_front(byte));
        self.text.extend(after.bytes());
        Self { is_atom: self.is_atom && before.is_empty() && after.is_empty(), ..self }
    }

    /// Puts this, as an argument, between two texts.
    fn argument(self, before: &str, after: &str) -> Self {
        if self.is_atom { self } else { self.surround("(", ")") }.surround(before, after)
    }

    fn string(&self) -> String {
        String::from_utf8(self.text.iter().copied().collect())
            .expect("only whole strings are added")
    }
}

struct Translator<'a> {
    source: &'a str,
    translation: Translation,
    /// While tracing, the text before and after each open scope.
    delimiters: Option<Vec<(String, String)>>,
    names: Names,
    /// What a scope calls its slice: `next`, unless the user has a name like it.
    slice: String,
    /// The Futhark name for each name that the program has bound.
    bound: Vec<(Name, String)>,
    results: Vec<String>,
    open_loops: usize,
    errors: Vec<Error>,
}

/// Translates `body`, which was lowered from `source`, acting on the Futhark expression `target`.
pub fn translate(source: &str, body: &Block, target: &str, trace: bool) -> Result<Translation> {
    let mut translator = Translator {
        source,
        translation: Translation::default(),
        delimiters: trace.then(Vec::new),
        names: Names::default(),
        slice: slice_name(source, target),
        bound: Vec::new(),
        results: Vec::new(),
        open_loops: 0,
        errors: Vec::new(),
    };
    // A `let` must not hide a function that is called after it.
    let is_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    source
        .split(':')
        .skip(1)
        .filter_map(|call| call.split(|character| !is_name(character)).next())
        .for_each(|name| translator.names.reserve(name));
    let text =
        translator.block(body, Target::new(target), &mut |translator, target| match &translator
            .results[..]
        {
            [] => target,
            [only] => Target::new(only),
            results => Target::new(&format!("({})", results.join(", "))),
        });
    Error::any(translator.errors)?;
    Ok(Translation { text: text.string(), ..translator.translation })
}

fn slice_name(source: &str, target: &str) -> String {
    let words = || {
        [source, target]
            .into_iter()
            .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"_'".contains(c)))
    };
    let mut name = "next".to_owned();
    while words().any(|word| word == name) {
        name.push('\'');
    }
    name
}

/// The `let`s of one scope.
type Lets = String;

impl Translator<'_> {
    /// The scope's expression. `finish` turns its last target into its result.
    fn block(
        &mut self,
        nodes: &Block,
        mut target: Target,
        finish: &mut dyn FnMut(&mut Self, Target) -> Target,
    ) -> Target {
        let (mark, mut lets) = (self.bound.len(), Lets::new());
        for node in nodes {
            target = stacker::maybe_grow(64 << 10, 1 << 20, || self.node(node, target, &mut lets));
            match &node.kind {
                NodeKind::Map { close, .. } | NodeKind::Loop(Loop { close, .. }) => {
                    close.iter().for_each(|&span| self.note(span, &lets, &target))
                }
                _ => self.note(node.site.span(), &lets, &target),
            }
        }
        let result = finish(self, target);
        self.bound.truncate(mark);
        result.surround(&lets, "")
    }

    fn note(&mut self, word: Span, lets: &str, target: &Target) {
        let Some(delimiters) =
            self.delimiters.as_ref().filter(|_| self.translation.steps.len() < LONGEST_TRACE)
        else {
            return;
        };
        let before: String =
            delimiters.iter().map(|delimiter| &*delimiter.0).chain([lets]).collect();
        let after: String = delimiters.iter().rev().map(|delimiter| &*delimiter.1).collect();
        let (word, target) = (self.source[word.range()].to_owned(), target.string());
        self.translation.steps.push(TranslationStep {
            word,
            text: format!("{before}{target}{after}"),
            cursor: before.len(),
            target,
        });
    }

    /// Translates words that are left out of the trace.
    fn aside(&mut self, nodes: &Block, target: Target) -> Target {
        let delimiters = self.delimiters.take();
        let result = self.block(nodes, target, &mut |_, target| target);
        self.delimiters = delimiters;
        result
    }

    /// Translates the body of a scope, which starts from `next` and stands between two texts.
    fn scope(
        &mut self,
        node: &Node,
        lets: &str,
        (before, after): (&str, &str),
        body: &Block,
        finish: &mut dyn FnMut(&mut Self, Target) -> Target,
    ) -> Target {
        self.delimiters
            .iter_mut()
            .for_each(|delimiters| delimiters.push((format!("{lets}{before}"), after.into())));
        self.note(node.site.span(), "", &Target::new(&self.slice));
        let body = self.block(body, Target::new(&self.slice), finish);
        self.delimiters.iter_mut().for_each(|delimiters| drop(delimiters.pop()));
        body.surround(before, after)
    }

    fn lookup(&mut self, name: &Name) -> String {
        let bound = self.bound.iter().rfind(|bound| bound.0 == *name).map(|bound| bound.1.clone());
        // Any other name is the user's own, from the Futhark code around the expression.
        bound.unwrap_or_else(|| name.to_string())
    }

    fn bind(&mut self, name: &Name) -> String {
        let fresh = self.names.fresh(name);
        self.bound.push((name.clone(), fresh.clone()));
        fresh
    }

    /// Binds `target` to `name`, which becomes the target.
    fn share(target: &Target, name: &str, lets: &mut Lets) -> Target {
        *lets += &format!("let {name} = {} in ", target.string());
        Target::new(name)
    }

    /// `target` in a form that can be repeated without repeating its work.
    fn shared(&mut self, target: Target, lets: &mut Lets) -> Target {
        if target.is_atom && target.text.len() <= 32 {
            target
        } else {
            Self::share(&target, &self.names.fresh("target"), lets)
        }
    }

    fn node(&mut self, node: &Node, target: Target, lets: &mut Lets) -> Target {
        match &node.kind {
            NodeKind::Transpose => target.argument("transpose ", ""),
            NodeKind::Roll(Spanned { value: Axis::Position(0), .. }) => target,
            NodeKind::Roll(Spanned { value: Axis::Position(depth @ ..MAX_RANK), .. }) => {
                let rolled = roll(&NAMED.to_string(), *depth, &self.slice);
                let (before, after) = rolled.split_once(NAMED).unwrap_or_default();
                target.argument(before, after)
            }
            NodeKind::Map { with, body, .. } if with.len() < 5 => {
                let mut arrays = format!(") {}", target.argument("", "").string());
                with.iter().for_each(|name| arrays += &format!(" {}", self.lookup(&name.value)));
                let mark = self.bound.len();
                let slices: String =
                    with.iter().map(|name| format!(" {}", self.bind(&name.value))).collect();
                let opening = format!("{} (\\{}{slices} -> ", map_name(1 + with.len()), self.slice);
                let first = self.results.len();
                let mapped =
                    self.scope(node, lets, (&opening, &arrays), body, &mut |translator, target| {
                        match &translator.results[first..] {
                            [] => target,
                            results => target.surround("(", &format!(", {})", results.join(", "))),
                        }
                    });
                self.bound.truncate(mark);
                self.unzipped(mapped, first, lets)
            }
            NodeKind::Loop(own) => self.repeat(node, own, target, lets),
            NodeKind::Let(name) => Self::share(&target, &self.bind(name), lets),
            NodeKind::Out(name) if self.open_loops == 0 => {
                self.results.push(self.names.fresh(name));
                Self::share(&target, &self.results[self.results.len() - 1], lets)
            }
            NodeKind::LetDimensions(names) => {
                let target = self.shared(target, lets);
                for (depth, name) in names
                    .iter()
                    .enumerate()
                    .filter_map(|(depth, name)| Some((depth, name.as_ref()?)))
                {
                    let length =
                        format!("length {}", atom(&roll(&target.string(), depth, &self.slice)));
                    Self::share(&Target::new(&length), &self.bind(name), lets);
                }
                target
            }
            NodeKind::Name(name) => Target::new(&self.lookup(name)),
            NodeKind::Literal(Literal { array, weak }) => {
                Target::new(&literal(array, &|value| match value.number() {
                    Number::Whole(_) if *weak => value.to_string(),
                    Number::Float(float) if *weak && float.is_finite() => value.to_string(),
                    _ => scalar(value),
                }))
            }
            NodeKind::Apply { callee: Callee::Defined(definition), operands } => {
                self.call(definition, operands, target, lets)
            }
            NodeKind::Apply { callee, operands } if operands.is_empty() => {
                let name = &node.site.word()[1..];
                let is_missing = ir::is_word(name)
                    && !matches!(callee, Callee::Native(_))
                    && !SHARED_WORDS.contains(&name);
                if is_missing
                    && !self.translation.missing.iter().any(|known| known == node.site.word())
                {
                    self.translation.missing.push(node.site.word().into());
                }
                target.argument(&format!("{name} "), "")
            }
            _ => {
                let why = match node.kind {
                    NodeKind::Map { .. } => {
                        "steps through more than the five arrays that Futhark's `map5` takes"
                    }
                    NodeKind::Roll(Spanned { value: Axis::Position(_), .. }) => {
                        "is deeper than any array"
                    }
                    _ => "cannot be translated without types",
                };
                let error = node.site.error(Code::Untranslatable, why, "here");
                self.errors
                    .push(error.help("`dimstack emit` writes a whole program, with every word"));
                target
            }
        }
    }

    /// The target that a map gives. If it has named the results from `first` on, it gives tuples, with those after it.
    fn unzipped(&mut self, mapped: Target, first: usize, lets: &mut Lets) -> Target {
        if first == self.results.len() {
            return mapped;
        }
        let tuples = self.names.fresh("results");
        Self::share(&mapped, &tuples, lets);
        for (k, name) in (1..).zip(&self.results[first..]) {
            Self::share(&Target::new(&format!("map (.{k}) {tuples}")), name, lets);
        }
        Target::new(&format!("map (.0) {tuples}"))
    }

    fn call(
        &mut self,
        definition: &Definition,
        operands: &[Spanned<Block>],
        target: Target,
        lets: &mut Lets,
    ) -> Target {
        let target = if operands.is_empty() { target } else { self.shared(target, lets) };
        let mut parameters = Vec::new();
        for (name, operand) in definition.parameters.iter().zip(operands) {
            let (value, fresh) =
                (self.aside(&operand.value, target.clone()), self.names.fresh(name));
            Self::share(&value, &fresh, lets);
            parameters.push((name.clone(), fresh));
        }
        let outside = mem::replace(&mut self.bound, parameters);
        let result = self.aside(&definition.body, target);
        self.bound = outside;
        result
    }

    fn repeat(&mut self, node: &Node, own: &Loop, target: Target, lets: &mut Lets) -> Target {
        let (target, until, next) =
            (self.shared(target, lets), own.until.as_ref(), self.slice.clone());
        let arrays: Vec<String> =
            own.stepped().iter().map(|name| self.lookup(&name.value)).collect();
        let count = match &own.rounds {
            Rounds::Count(count) => {
                self.aside(&count.value, target.clone()).argument("", "").string()
            }
            Rounds::Fold(_) | Rounds::Scan(_) => format!("length {}", arrays[0]),
        };
        // A name that the loop reads before it binds it is the user's own, and is carried too.
        let mut names = own.rebound();
        names.retain(|name| {
            self.bound.iter().any(|bound| bound.0 == **name)
                || ir::first_mention(&own.body, name) == Some(Mention::Read)
        });
        let is_scan = matches!(own.rounds, Rounds::Scan(_));
        let state = |translator: &mut Self, counter: &str, target: &str, store: &str| {
            let mut items = Vec::from_iter(until.map(|_| counter.to_owned()));
            items.push(target.into());
            items.extend(names.iter().map(|name| translator.lookup(name)));
            items.extend(is_scan.then(|| store.to_owned()));
            tuple(items)
        };
        let pattern = state(self, "round', done'", &next, "store'");
        let start = state(
            self,
            "0, false",
            &target.string(),
            &format!("replicate ({count}) {}", target.string()),
        );
        let rounds = match (until, &arrays[..]) {
            (Some(_), _) => format!("while round' < {count} && !done'"),
            (None, []) => format!("for _round < {count}"),
            (None, _) => format!("for round' < {count}"),
        };
        let (mark, mut opening) =
            (self.bound.len(), format!("loop {pattern} = {start} {rounds} do "));
        for (name, array) in own.stepped().iter().zip(&arrays) {
            Self::share(
                &Target::new(&format!("{array}[round']")),
                &self.bind(&name.value),
                &mut opening,
            );
        }
        self.open_loops += 1;
        let whole = self.scope(node, lets, (&opening, ""), &own.body, &mut |translator, target| {
            if until.is_none() && !is_scan {
                return Target::new(&state(translator, "", &target.string(), ""));
            }
            let condition =
                until.map(|until| translator.aside(&until.value, Target::new(&next)).string());
            let counter = format!("round' + 1, {}", condition.unwrap_or_default());
            let state =
                state(translator, &counter, &next, &format!("store' with [round'] = {next}"));
            Target::new(&format!("let {next} = {} in {state}", target.string()))
        });
        self.open_loops -= 1;
        self.bound.truncate(mark);
        if pattern == next {
            return whole;
        }
        let result = self.names.fresh("target");
        let (counter, last) = if is_scan { ("round', _", "_") } else { ("_, _", &*result) };
        Self::share(&whole, &state(self, counter, last, &result), lets);
        if is_scan && until.is_some() {
            Self::share(&Target::new(&format!("take round' {result}")), &result, lets);
        }
        Target::new(&result)
    }
}

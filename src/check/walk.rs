//! Walks the tree, keeps the target and the names, and hands each word to its rule.

use std::mem;

use super::builder::Builder;
use super::inputs::{Lengths, Signature};
use super::names::{Known, Names, name_clash};
use super::typed::{Dim, Typed};
use super::{Checked, Op, Output, Size};
use crate::diagnostic::{Code, Error, Result, Site, Span};
use crate::ir::{Block, Callee, Definition, MAX_WORDS, Node, NodeKind, Tree};
use crate::syntax::{Dimension, Literal, Name, Spanned, Type};
use crate::words::promotion::Kind;

/// The two stacks after one word.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TraceStep {
    /// The word and its operands. The step for the starting target has an empty span.
    pub span: Span,
    /// The target, whose dimensions are the dimension stack.
    pub target: Type,
    /// The dimensions that open `MAP`s hold, outermost first.
    pub auxiliary: Vec<Dimension>,
}

pub struct Checker<'a> {
    pub builder: Builder,
    pub names: Names,
    pub errors: Vec<Error>,
    pub trace: Option<&'a mut Vec<TraceStep>>,
    /// The results that `OUT` has named so far. Each gains a dimension as a scope around it closes.
    pub results: Vec<(Name, Typed)>,
    pub open_scopes: usize,
    pub auxiliary: Vec<Dim>,
    /// The outermost call of a definition, and the names around it.
    call: Option<(Site, Names)>,
    /// Whether the words are the prelude's, whose faults are blamed on the user's call.
    in_prelude: bool,
    /// How many more words may be visited. Loops are checked more than once.
    budget: usize,
}

/// Checks `tree` for inputs of these types, and records its steps if there is a `trace`.
pub fn check(
    tree: &Tree,
    inputs: &[Signature<'_>],
    lengths: Lengths,
    trace: Option<&mut Vec<TraceStep>>,
) -> Result<Checked> {
    let mut checker = Checker {
        builder: Builder::new(Site::new("", Span::default())),
        names: Names::default(),
        errors: Vec::new(),
        trace,
        results: Vec::new(),
        open_scopes: 0,
        auxiliary: Vec::new(),
        call: None,
        in_prelude: false,
        budget: 2 * MAX_WORDS as usize,
    };
    let start = checker.inputs(tree, inputs, lengths)?;
    match tree.body.first() {
        Some(Node { kind: NodeKind::Literal(_) | NodeKind::Name(_), .. }) => {}
        _ if start.is_some() => {}
        first => {
            let error = Error::new(Code::Input, "the program needs an input")
                .help("give it a file or a literal, or open it with a literal");
            checker.errors.push(first.into_iter().fold(error, |error, node| {
                node.site.blame(error, "there is no target for this word")
            }));
        }
    }
    checker.note(Span::default(), &start);
    let result = checker.block(&tree.body, start);
    if checker.budget == 0 {
        let error = Error::new(
            Code::Limit,
            format!("settling the types of nested loops takes more than {} words", 2 * MAX_WORDS),
        );
        return Err(error.help("cast what each loop carries before it starts"));
    }
    Error::any(checker.errors)?;
    let mut checked = checker.builder.checked;
    checked.find_loops_that_stop_apart();
    let named = checker.results.into_iter().map(|(name, value)| output(Some(name), &value));
    checked.outputs.extend(named);
    if checked.outputs.is_empty() {
        checked.outputs.extend(result.map(|result| output(None, &result)));
    }
    Ok(checked)
}

fn output(name: Option<Name>, value: &Typed) -> Output {
    Output { name, value: value.id, declared: Type { weak: false, ..value.written() } }
}

impl Checker<'_> {
    pub fn block(&mut self, nodes: &Block, mut target: Known) -> Known {
        for node in nodes {
            if !self.in_prelude {
                self.budget = self.budget.checked_sub(1)?;
                self.builder.site = match &self.call {
                    Some((call, _)) => node.site.called_from(call),
                    None => node.site.clone(),
                };
            }
            let result = stacker::maybe_grow(128 << 10, 2 << 20, || self.node(node, target));
            target = result
                .map_err(|error| self.errors.push(error))
                .ok()
                .flatten()
                .map(|target| Typed { span: None, ..target });
            node.last_word().into_iter().for_each(|span| self.note(span, &target));
        }
        target
    }

    pub fn note(&mut self, span: Span, target: &Known) {
        if let (Some(trace), Some(target)) = (&mut self.trace, target) {
            trace.push(TraceStep {
                span,
                target: target.written(),
                auxiliary: self.auxiliary.iter().map(Dim::written).collect(),
            });
        }
    }

    pub fn bind(&mut self, name: &Name, value: Known) {
        if let Some(value) = value.as_ref().filter(|_| !self.in_prelude) {
            self.builder.checked.values[value.id].name.get_or_insert_with(|| name.clone());
        }
        self.names.bind(name, value);
    }

    /// Checks words that have their own scope and are left out of the trace.
    fn aside(&mut self, nodes: &Block, target: Known) -> Known {
        let (site, trace, mark) = (self.builder.site.clone(), self.trace.take(), self.names.mark());
        let result = self.block(nodes, target);
        self.names.restore(mark);
        (self.builder.site, self.trace) = (site, trace);
        result
    }

    pub fn operand(&mut self, operand: &Spanned<Block>, target: &Known) -> Known {
        let span = (!self.in_prelude).then_some(operand.span);
        self.aside(&operand.value, target.clone()).map(|value| Typed { span, ..value })
    }

    pub fn lookup(&self, name: &str, span: Span) -> Result<Known> {
        match self.names.get(name) {
            Some(value) => Ok(value.clone()),
            // Suggestions are slow, and only the first reports are shown.
            None if self.errors.len() > 100 => Ok(None),
            None => {
                Err(self.names.unknown(name, span, self.call.as_ref().map(|(_, outside)| outside)))
            }
        }
    }

    fn node(&mut self, node: &Node, target: Known) -> Result<Known> {
        let builder = &mut self.builder;
        match &node.kind {
            NodeKind::Transpose => {
                target.map(|target| builder.permute(&target, &[1, 0])).transpose()
            }
            NodeKind::Roll(axis) => target.map(|target| builder.roll(&target, axis)).transpose(),
            NodeKind::Permute(axes) => {
                target.map(|target| builder.reorder(&target, axes)).transpose()
            }
            NodeKind::Literal(literal) => self.literal(literal).map(Some),
            NodeKind::Name(name) => self.lookup(name, node.site.span()),
            NodeKind::Let(name) => {
                self.bind(name, target.clone());
                Ok(target)
            }
            NodeKind::LetDimensions(names) => self.name_dimensions(names, target),
            NodeKind::Out(name) => {
                self.results.extend(target.clone().map(|target| (name.clone(), target)));
                Ok(target)
            }
            NodeKind::Map { with, body, .. } => self.map(with, body, target, node.whole_span()),
            NodeKind::Loop(words) => self.repeat(words, target, node.whole_span()),
            NodeKind::Apply { callee, operands } => {
                let operands: Vec<Known> =
                    operands.iter().map(|operand| self.operand(operand, &target)).collect();
                let (Some(target), Some(operands)) =
                    (target, operands.into_iter().collect::<Option<Vec<Typed>>>())
                else {
                    return Ok(None);
                };
                match callee {
                    Callee::Primitive(primitive) => {
                        self.builder.primitive(primitive.rule, &target, &operands).map(Some)
                    }
                    Callee::Native(native) => self.builder.native(*native, &target).map(Some),
                    Callee::Prelude(definition) => {
                        Ok(self.call(definition, target, operands, true))
                    }
                    Callee::Defined(definition) => {
                        Ok(self.call(definition, target, operands, false))
                    }
                    Callee::Foreign => unreachable!("a program with a foreign word does not parse"),
                }
            }
        }
    }

    fn literal(&mut self, Literal { array, weak }: &Literal) -> Result<Typed> {
        let builder = &mut self.builder;
        if let Some(value) = array.first().filter(|_| array.rank() == 0) {
            return Ok(builder.constant(value, *weak));
        }
        let dims =
            array.shape().iter().map(|&length| builder.dim(Size::Known(length as i64))).collect();
        builder.checked.literals.push(array.clone());
        builder.typed(
            Op::Literal(builder.checked.literals.len() - 1),
            &[],
            Kind { element: array.element(), weak: *weak },
            dims,
        )
    }

    fn name_dimensions(&mut self, names: &[Option<Name>], target: Known) -> Result<Known> {
        let taken = names.iter().flatten().find_map(|name| Some((name, self.holder_of(name)?)));
        names.iter().flatten().for_each(|name| self.names.bind(name, None));
        if let Some((name, holder)) = taken {
            return Err(self
                .builder
                .site
                .blame(name_clash(name, holder), "the dimension is named here"));
        }
        let Some(mut target) = target else { return Ok(None) };
        self.builder.require_rank(&target, names.len())?;
        for (position, name) in names.iter().enumerate() {
            let Some(name) = name else { continue };
            let renamed =
                Dim { name: Some(name.clone()), ..self.builder.dim(target.dims[position].size) };
            if let Some(twin) =
                names[..position].iter().position(|other| other.as_ref() == Some(name))
            {
                if target.dims[twin].clashes_with(&renamed) {
                    return Err(self.builder.refuse(
                        Code::Shape,
                        format!("gives `{name}` two different lengths"),
                        &target,
                    ));
                }
                target.dims[position].name = None;
                target =
                    self.builder.conform(&target, position, &mut [target.dims[twin].clone()])?;
            } else {
                target.dims[position] = renamed;
            }
            let length = self.builder.length(target.dims[position].size);
            self.bind(name, Some(length));
        }
        Ok(Some(target))
    }

    /// What `name` stands for now, if a dimension may not take the name from it.
    fn holder_of(&self, name: &Name) -> Option<&'static str> {
        let value = self.names.get(name)?.as_ref()?;
        let is_input = self.call.is_none()
            && self.builder.checked.inputs.iter().any(|(input, ..)| input == name);
        let is_array = value.rank() > 0 || matches!(self.builder.value(value.id).op, Op::Slice(_));
        is_input.then_some("an input").or(is_array.then_some("an array"))
    }

    fn call(
        &mut self,
        definition: &Definition,
        target: Typed,
        operands: Vec<Typed>,
        is_prelude: bool,
    ) -> Known {
        let mut outside = mem::take(&mut self.names);
        let was_prelude = mem::replace(&mut self.in_prelude, is_prelude);
        for (name, operand) in definition.parameters.iter().zip(operands) {
            self.names.bind(name, Some(operand));
        }
        let is_outermost = !is_prelude && self.call.is_none();
        if is_outermost {
            self.call = Some((self.builder.site.clone(), mem::take(&mut outside)));
        }
        let result = self.aside(&definition.body, Some(target));
        self.names = self.call.take_if(|_| is_outermost).map_or(outside, |(_, outside)| outside);
        self.in_prelude = was_prelude;
        result
    }
}

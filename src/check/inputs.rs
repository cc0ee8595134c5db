//! Binds the inputs, and checks their types against the declarations.

use rustc_hash::FxHashMap;

use super::names::name_clash;
use super::typed::{Dim, Typed};
use super::walk::Checker;
use super::{Op, Size};
use crate::array::Dims;
use crate::diagnostic::{Code, Error, Result, Site, Span};
use crate::ir::{Declaration, Tree};
use crate::kernels::ElementType;
use crate::syntax::{Dimension, Name, Type};
use crate::words::promotion::Kind;

/// The name and type of an input. An empty name is none.
pub type Signature<'a> = (&'a str, Type);

/// What a declared dimension name stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Lengths {
    /// The length that the input has.
    Actual,
    /// Any length.
    General,
    /// Any length, and so does every dimension whose length is not declared.
    Any,
}

/// The dimension names that the inputs have declared so far, each with the input that set its length.
type Declared = FxHashMap<Name, (Dim, Option<usize>, Name)>;

impl Checker<'_> {
    /// Binds every input, and returns the starting target.
    pub fn inputs(
        &mut self,
        tree: &Tree,
        supplied: &[Signature<'_>],
        lengths: Lengths,
    ) -> Result<Option<Typed>> {
        let filled =
            tree.match_inputs(&supplied.iter().map(|(name, _)| *name).collect::<Dims<_>>())?;
        let mut declared = Declared::default();
        let mut first = None;
        let undeclared =
            (0..supplied.len()).filter(|&k| filled[k].is_none()).map(|k| (None, Some(k)));
        let declarations =
            tree.inputs.iter().enumerate().map(|(k, input)| {
                (Some(input), filled.iter().position(|&filled| filled == Some(k)))
            });
        for (declaration, position) in declarations.chain(undeclared) {
            let given = position.map(|position| &supplied[position]);
            let name: Name = declaration.map_or_else(
                || given.map_or("", |given| given.0).into(),
                |input| input.name.clone(),
            );
            let value = self.input(
                &name,
                declaration,
                given.map(|given| &given.1),
                position,
                (lengths, &mut declared),
            )?;
            if !name.is_empty() {
                self.bind(&name, Some(value.clone()));
            }
            first.get_or_insert(value);
        }
        for (name, (dim, ..)) in &declared {
            if self.names.get(name).is_some() {
                let label =
                    |error: Error, span| error.label(span, "the dimension is declared here");
                return Err(dim.origin.into_iter().fold(name_clash(name, "an input"), label));
            }
            let length = self.builder.length(dim.size);
            self.bind(name, Some(length));
        }
        Ok(first)
    }

    fn input(
        &mut self,
        name: &Name,
        declaration: Option<&Declaration>,
        given: Option<&Type>,
        position: Option<usize>,
        (lengths, declared): (Lengths, &mut Declared),
    ) -> Result<Typed> {
        let span = declaration.map(|input| input.declared.span);
        let wanted = declaration
            .map(|input| &input.declared.value)
            .or(given)
            .expect("an input is declared or given");
        let given = given.unwrap_or(wanted);
        self.builder.site = Site::new(name, span.unwrap_or_default());
        let agrees =
            |(a, b): (&Dimension, &Dimension)| a.length.zip(b.length).is_none_or(|(a, b)| a == b);
        let takes_literal = given.weak
            && (given.element.is_whole() || !wanted.element.is_whole())
            && (!given.element.is_complex() || wanted.element.is_complex());
        if wanted.dimensions.len() != given.dimensions.len()
            || !wanted.dimensions.iter().zip(&given.dimensions).all(agrees)
            || !(wanted.element == given.element || takes_literal)
        {
            let error =
                Error::new(Code::Input, format!("the input `{name}` is {given}, not {wanted}"))
                    .label(span.unwrap_or_default(), "it is declared here");
            let help = (wanted.element != given.element && !takes_literal).then(|| {
                format!("declare it as {}, and cast it with `:{}`", given.element, wanted.element)
            });
            return Err(error.maybe_help(help));
        }

        let number = self.builder.checked.inputs.len();
        let id = self.builder.add(Op::Input(number), &[], given.element, Dims::new());
        self.builder.checked.inputs.push((name.clone(), position.unwrap_or(usize::MAX), id));
        let mut dims = Dims::new();
        for (axis, (wanted, given)) in wanted.dimensions.iter().zip(&given.dimensions).enumerate() {
            let (label, length) =
                (wanted.name.clone().or(given.name.clone()), wanted.length.or(given.length));
            if let Some((label, (dim, known, owner))) =
                label.as_ref().and_then(|label| Some((label, declared.get_mut(label)?)))
            {
                if let Some((known, length)) =
                    known.zip(length).filter(|(known, length)| known != length)
                {
                    return Err(two_lengths(
                        label,
                        [(owner, known, dim.origin), (name, length, span)],
                    ));
                }
                *known = known.or(length);
                dims.push(Dim { origin: span, ..dim.clone() });
                continue;
            }
            let is_fixed = match lengths {
                Lengths::Actual => true,
                Lengths::General => label.is_none(),
                Lengths::Any => declaration.is_some() && wanted.length.is_some(),
            };
            let size = match length.filter(|_| is_fixed) {
                Some(length) => Size::Known(i64::try_from(length).map_err(|_| {
                    Error::new(Code::Limit, format!("the length {length} is over 2^63"))
                })?),
                None => Size::Of(self.builder.add(
                    Op::Dimension(axis),
                    &[id],
                    ElementType::I64,
                    Dims::new(),
                )),
            };
            let dim = Dim { size, name: label.clone(), origin: span };
            declared.extend(label.map(|label| (label, (dim.clone(), length, name.clone()))));
            dims.push(dim);
        }
        self.builder.checked.values[id].shape = dims.iter().map(|dim| dim.size).collect();
        let value =
            Typed { id, dims, kind: Kind { element: given.element, weak: given.weak }, span: None };
        self.builder.convert_to(&value, Kind { element: wanted.element, weak: wanted.weak })
    }
}

fn two_lengths(dimension: &str, sides: [(&Name, usize, Option<Span>); 2]) -> Error {
    let [(first, first_length, _), (second, second_length, _)] = sides;
    let message = format!(
        "`{dimension}` has length {first_length} in `{first}`, and {second_length} in `{second}`"
    );
    let labels = sides.into_iter().rev().filter_map(|(_, length, span)| Some((span?, length)));
    labels.fold(Error::new(Code::Input, message), |error, (span, length)| {
        error.label(span, format!("here it is {length}"))
    })
}

//! A whole Futhark program from the checked values.
//!
//! Every size is a constant or a name in the outermost scope, and each operation that makes a new size
//! is coerced to it. That is what lets Futhark's size types accept nested maps.

use super::expression::{
    CLOSE, INLINE, NAMED, atom, each, expression, map_name, named, put, reference, size,
};
use super::helpers;
use super::names::Names;
use super::updates::Updates;
use crate::check::{Checked, Op, ROOT, ScopeId, Size, ValueId};
use crate::diagnostic::{Code, Error, Result};

/// A value that is used once is written in place, if it is at most this long.
const SHORT: usize = 48;
/// Stands for the body of the scope whose number follows.
const BODY: char = '\u{4}';

/// How several results leave the entry point.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    /// As a tuple, which an executable prints one after another.
    Plain,
    /// As a record with the fields `r0`, `r1`, …, and `lengths`, which is 0 and then all their lengths.
    Server,
}

impl Entry {
    fn results(self, items: impl Iterator<Item = String>, sign: &str, lengths: &str) -> String {
        if self == Self::Plain {
            return tuple(items);
        }
        let fields: String =
            items.enumerate().map(|(k, item)| format!("r{k}{sign} {item}, ")).collect();
        format!("{{{fields}lengths{sign} {lengths}}}")
    }
}

/// The source of `entry main`, after the helpers that it uses.
pub fn emit(checked: &Checked, entry: Entry) -> Result<String> {
    let inputs = checked.inputs.iter().map(|&(.., id)| id);
    let used =
        checked.uses().into_iter().enumerate().filter_map(|(id, uses)| (uses > 0).then_some(id));
    if let Some(value) = inputs
        .chain(used)
        .map(|id| &checked.values[id])
        .find(|value| value.element != value.element.portable())
    {
        let error =
            Error::new(Code::Untranslatable, format!("Futhark has no type `{}`", value.element));
        return Err(error.help(format!(
            "use `{}`, or `dimstack run` without Futhark",
            value.element.portable()
        )));
    }
    let count = checked.values.len();
    let mut emitter = Emitter {
        checked,
        updates: Updates::of(checked),
        needed: checked.uses(),
        templates: vec![String::new(); count],
        endings: vec![String::new(); checked.scopes.len()],
        uses: vec![0; count],
        needs_name: vec![false; count],
        texts: vec![String::new(); count],
        bindings: vec![Vec::new(); checked.scopes.len()],
        names: Names::default(),
    };
    let header = emitter.plan(entry)?;
    emitter.write();
    let (header, body) = (emitter.fill(&header), emitter.body(ROOT));
    let entry = format!("{header} =\n{}\n", indent(&body));
    Ok(helpers::used_by(&entry) + &entry)
}

pub(super) struct Emitter<'a> {
    pub checked: &'a Checked,
    pub updates: Updates,
    /// How often the checked program needs each value. `uses` counts how often the text does.
    pub needed: Vec<usize>,
    pub templates: Vec<String>,
    /// The template of each scope's result.
    endings: Vec<String>,
    uses: Vec<usize>,
    needs_name: Vec<bool>,
    /// What a reference to each value becomes.
    texts: Vec<String>,
    /// The `let`s of each scope.
    bindings: Vec<Vec<String>>,
    names: Names,
}

fn indent(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

pub(super) fn tuple(items: impl IntoIterator<Item = String>) -> String {
    match &items.into_iter().collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        items => format!("({})", items.join(", ")),
    }
}

/// The text before each mark of a template, with the mark and its number, and then the rest.
fn pieces(template: &str) -> impl Iterator<Item = (&str, Option<(char, usize)>)> {
    template.split(CLOSE).map(|piece| match piece.rfind([INLINE, NAMED, BODY]) {
        Some(mark) => {
            (&piece[..mark], piece[mark..].chars().next().zip(piece[mark + 1..].parse().ok()))
        }
        None => (piece, None),
    })
}

impl Emitter<'_> {
    pub(super) fn count(&mut self, template: &str) {
        for (mark, id) in
            pieces(template).filter_map(|piece| piece.1).filter(|(mark, _)| *mark != BODY)
        {
            self.uses[id] += 1;
            self.needs_name[id] |= mark == NAMED;
        }
    }

    /// Writes the template of each value that is used, from the last to the first, and the header's.
    fn plan(&mut self, entry: Entry) -> Result<String> {
        let checked = self.checked;
        let shapes = checked.outputs.iter().flat_map(|output| &checked.values[output.value].shape);
        let lengths: String = shapes.map(|&length| format!(", {}", size(length))).collect();
        let results = entry.results(
            checked.outputs.iter().map(|output| match &checked.values[output.value] {
                value if value.element.is_complex() => {
                    each(&[(named(output.value), value.shape.len())], &|z| {
                        format!("[{0}.0, {0}.1]", z[0])
                    })
                }
                _ => reference(output.value),
            }),
            " =",
            &format!("[0i64{lengths}]"),
        );
        let guards: Vec<String> = (0..checked.values.len())
            .filter(|&id| matches!(checked.values[id].op, Op::Require(_)))
            .map(named)
            .collect();
        self.endings[ROOT] = if guards.is_empty() {
            results
        } else {
            format!("assert {} {}", atom(&guards.join(" && ")), atom(&results))
        };
        self.count(&self.endings[ROOT].clone());
        for (id, value) in checked.values.iter().enumerate().rev() {
            if self.uses[id] == 0 {
                continue;
            }
            self.needs_name[id] |= self.updates.scopes.contains(&value.scope());
            let is_link = |k: usize| self.updates.links.contains(&value.args[k]);
            self.templates[id] = match value.op {
                Op::Input(_) | Op::Dimension(_) | Op::Slice(_) | Op::Carried(..) => continue,
                Op::Final(_) | Op::Rounds => named(value.args[0]),
                Op::Collected(_) => named(value.args[0]) + &size(value.shape[0]),
                Op::Map(scope) => self.map(scope, id),
                Op::Loop(scope) => self.repeat(scope),
                Op::Put if self.updates.links.contains(&id) => {
                    put(checked, value, &named(value.args[0]))
                }
                // A slice would refer to the array that is about to be changed.
                Op::Gather if is_link(0) && !value.shape.is_empty() => {
                    format!("copy {}", atom(&expression(checked, value)?))
                }
                _ => expression(checked, value)?,
            };
            self.count(&self.templates[id].clone());
        }
        Ok(self.header(entry))
    }

    fn header(&self, entry: Entry) -> String {
        let checked = self.checked;
        let is_parameter = |id: ValueId| matches!(checked.values[id].op, Op::Dimension(_));
        let written = |id: ValueId| {
            let value = &checked.values[id];
            let lengths = value.shape.iter().map(|&length| match length {
                Size::Of(id) if !is_parameter(id) => "[]".into(),
                _ => format!("[{}]", size(length)),
            });
            format!(
                "{}{}{}",
                lengths.collect::<String>(),
                if value.element.is_complex() { "[2]" } else { "" },
                value.element.part()
            )
        };
        let mut header = "entry main".to_owned();
        (0..checked.values.len())
            .filter(|&id| is_parameter(id))
            .for_each(|id| header += &format!(" [{}]", named(id)));
        checked
            .inputs
            .iter()
            .for_each(|&(.., id)| header += &format!(" ({}: {})", named(id), written(id)));
        // Without a parameter it would be a constant, which the server computes as it starts.
        if entry == Entry::Server && checked.inputs.is_empty() {
            header += " (_: bool)";
        }
        format!(
            "{header}: {}",
            entry.results(checked.outputs.iter().map(|output| written(output.value)), ":", "[]i64")
        )
    }

    pub(super) fn ending(&mut self, scope: ScopeId, template: String) -> String {
        self.count(&template);
        self.endings[scope] = template;
        format!("{BODY}{scope}{CLOSE}")
    }

    /// The values that close the `MAP` `scope` and that the text uses.
    fn results_of(&self, scope: ScopeId) -> Vec<ValueId> {
        let first = self.checked.scopes[scope].result.expect("the scope has been closed");
        let all =
            (first..self.uses.len()).take_while(|&id| self.checked.values[id].op == Op::Map(scope));
        all.filter(|&id| self.uses[id] > 0).collect()
    }

    /// The first result's template has the whole map, which gives tuples if there are several. The slices' names are
    /// left out of it, so that those which nothing uses can be told.
    fn map(&mut self, scope: ScopeId, id: ValueId) -> String {
        let (checked, results) = (self.checked, self.results_of(scope));
        if id != results[0] {
            return String::new();
        }
        // A result from outside the map stays there.
        let refer = |&result: &ValueId| match checked.values[result].args[0] {
            body if checked.values[body].scope() == scope => reference(body),
            body => named(body),
        };
        let (body, args) =
            (self.ending(scope, tuple(results.iter().map(refer))), &checked.values[id].args);
        let arrays: Vec<String> = args[1..].iter().map(|&array| reference(array)).collect();
        match arrays.len() {
            count @ ..=5 => format!("{} {body} {}", map_name(count), arrays.join(" ")),
            _ => format!(
                "map {body} {}",
                arrays
                    .into_iter()
                    .rev()
                    .reduce(|rest, array| format!("(zip {array} {rest})"))
                    .unwrap_or_default()
            ),
        }
    }

    /// Gives a value its name, which starts with `_` if nothing uses it.
    pub(super) fn name(&mut self, id: ValueId) -> String {
        let value = &self.checked.values[id];
        let word = value.site.word().rsplit([':', '.']).next().unwrap_or_default();
        let wanted = match (&value.op, &value.name) {
            (_, Some(name)) => name,
            (Op::Input(_), _) => "x",
            (Op::Dimension(_), _) => "n",
            (Op::Require(_), _) => "holds",
            (Op::Slice(_), _) => {
                if value.shape.is_empty() {
                    "item"
                } else {
                    "row"
                }
            }
            (Op::Map(_), _) => "mapped",
            (Op::Carried(..) | Op::Final(_), _) => "state",
            (Op::Rounds, _) => "rounds",
            (Op::Collected(_), _) => "history",
            (Op::Permute(_), _) => "turned",
            _ if word.starts_with(|first: char| first.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
            {
                word
            }
            _ => "value",
        };
        let is_used = self.uses[id] > 0 || matches!(value.op, Op::Dimension(_));
        self.texts[id] = format!("{}{}", if is_used { "" } else { "_" }, self.names.fresh(wanted));
        self.texts[id].clone()
    }

    pub(super) fn fill(&mut self, template: &str) -> String {
        let mut text = String::new();
        for (before, mark) in pieces(template) {
            text += before;
            match mark {
                Some((BODY, scope)) => text += &self.scope(scope),
                // Alone, or between the brackets and commas of a list, an expression needs no parentheses.
                Some((_, id)) if template.len() == reference(id).len() => text += &self.texts[id],
                Some((_, id)) => text += &atom(&self.texts[id]),
                None => {}
            }
        }
        text
    }

    /// A scope's `let`s and its result.
    fn body(&mut self, scope: ScopeId) -> String {
        let ending = self.fill(&self.endings[scope].clone());
        let lines = std::mem::take(&mut self.bindings[scope]);
        if lines.is_empty() {
            ending
        } else {
            format!("{}\nin {}", lines.join("\n"), ending.replace('\n', "\n   "))
        }
    }

    /// A map's lambda, or a loop's body.
    fn scope(&mut self, scope: ScopeId) -> String {
        let (body, own) = (self.body(scope), &self.checked.scopes[scope]);
        let body = if body.contains('\n') || body.len() > SHORT || !own.is_map {
            format!("\n{}", indent(&body))
        } else {
            format!(" {body}")
        };
        if !own.is_map {
            return body;
        }
        let slices = own.slices.iter().map(|&slice| self.texts[slice].clone());
        let parameters = match own.slices.len() {
            ..=5 => slices.collect::<Vec<_>>().join(" "),
            _ => {
                slices.rev().reduce(|rest, slice| format!("({slice}, {rest})")).unwrap_or_default()
            }
        };
        format!("(\\{parameters} ->{body})")
    }

    pub(super) fn bind(&mut self, scope: ScopeId, pattern: &str, text: &str) {
        let is_short = !text.contains('\n') && pattern.len() + text.len() <= 80;
        self.bindings[scope].push(if is_short {
            format!("let {pattern} = {text}")
        } else {
            format!("let {pattern} =\n{}", indent(text))
        });
    }

    /// Binds the several results of a `MAP`, when `id` is the first of them.
    fn write_results(&mut self, scope: ScopeId, id: ValueId) {
        let results = self.results_of(scope);
        if id != results[0] {
            return;
        }
        let outer = self.checked.values[id].scope();
        let (tuples, text) = (self.names.fresh("results"), self.fill(&self.templates[id].clone()));
        self.bind(outer, &tuples, &text);
        for (k, result) in results.into_iter().enumerate() {
            let name = self.name(result);
            self.bind(outer, &name, &format!("map (.{k}) {tuples}"));
        }
    }

    /// Fills in the templates, from the first value to the last.
    fn write(&mut self) {
        let checked = self.checked;
        for (id, value) in checked.values.iter().enumerate() {
            match value.op {
                Op::Slice(scope) if !checked.scopes[scope].is_map && self.needed[id] > 0 => {
                    let (name, template) =
                        (self.name(id), format!("{}[round']", named(value.args[0])));
                    let text = self.fill(&template);
                    self.bind(scope, &name, &text);
                }
                Op::Input(_) | Op::Dimension(_) | Op::Slice(_) | Op::Carried(..) => {
                    drop(self.name(id))
                }
                _ if self.uses[id] == 0 => {}
                Op::Final(_) | Op::Rounds | Op::Collected(_) => {}
                Op::Map(scope) if self.results_of(scope).len() > 1 => self.write_results(scope, id),
                Op::Loop(scope) => self.write_loop(scope, id),
                _ => {
                    let text = self.fill(&self.templates[id].clone());
                    let is_result = self.endings[value.scope()] == reference(id);
                    let is_brief =
                        text.len() <= SHORT && !text.contains('\n') && value.name.is_none();
                    if matches!(value.op, Op::Constant(_))
                        || (self.uses[id] == 1 && !self.needs_name[id] && (is_result || is_brief))
                    {
                        self.texts[id] = text;
                    } else {
                        let name = self.name(id);
                        self.bind(value.scope(), &name, &text);
                    }
                }
            }
            if matches!(value.op, Op::Input(_)) && value.element.is_complex() && self.uses[id] > 0 {
                let name = self.texts[id].clone();
                self.bind(
                    ROOT,
                    &name,
                    &each(&[(name.clone(), value.shape.len())], &|pair| {
                        format!("({0}[0], {0}[1])", pair[0])
                    }),
                );
            }
        }
    }
}

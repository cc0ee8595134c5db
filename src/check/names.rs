//! The names that are in scope.

use rustc_hash::FxHashMap;

use super::typed::Typed;
use crate::diagnostic::{Code, Error, Span, closest, excerpt};
use crate::ir;
use crate::syntax::{KEYWORDS, Name};

/// A value, or `None` after a fault that has been reported, so that nothing more is said about it.
pub type Known = Option<Typed>;

#[derive(Default)]
pub struct Names {
    current: FxHashMap<Name, Known>,
    /// What each binding replaced.
    replaced: Vec<(Name, Option<Known>)>,
}

impl Names {
    pub fn get(&self, name: &str) -> Option<&Known> {
        self.current.get(name)
    }

    pub fn bind(&mut self, name: &Name, value: Known) {
        let before = self.current.insert(name.clone(), value);
        self.replaced.push((name.clone(), before));
    }

    /// A point to come back to when a scope ends.
    pub fn mark(&self) -> usize {
        self.replaced.len()
    }

    pub fn restore(&mut self, mark: usize) {
        for (name, before) in self.replaced.drain(mark..).rev() {
            match before {
                Some(value) => self.current.insert(name, value),
                None => self.current.remove(&name),
            };
        }
    }

    /// The error for a name that is not in scope. `outside` holds the names around a definition.
    pub fn unknown(&self, name: &str, span: Span, outside: Option<&Self>) -> Error {
        let shown = excerpt(name);
        let mut known: Vec<&str> = self.current.keys().take(1000).map(|name| &**name).collect();
        known.sort_unstable();
        let help = match &*name.to_uppercase() {
            _ if outside.is_some_and(|outside| outside.get(name).is_some()) => {
                format!("a definition sees only its own operands: pass `{shown}` as one")
            }
            _ if ir::is_word(name) => format!("words start with a colon: write `:{shown}`"),
            "DUP" | "OVER" | "TUCK" | "PICK" => "there is no stack of values: name the target with `AS x`, and write `x` to get it back".into(),
            "DROP" | "NIP" => "there is no stack of values: a name or a literal replaces the target, and `:at(0)` drops a dimension".into(),
            "DO" | "LOOP" | "BEGIN" | "FOR" | "WHILE" => "a loop reads `TIMES(n) … RET`, or `FOLD(y) … RET` to step through `y`".into(),
            keyword @ ("FOLD" | "SCAN") => format!("name the arrays to step through, as in `{keyword}(y)`"),
            "IF" | "ELSE" | "THEN" => "a choice reads `condition :select(a, b)`".into(),
            _ => match closest(name, known.into_iter().chain(KEYWORDS)) {
                Some(similar) => format!("did you mean `{similar}`?"),
                None => format!("pass it as an input, `{shown}=…`, or name a value with `AS {shown}`"),
            },
        };
        Error::new(Code::UnknownName, format!("nothing is named `{shown}`"))
            .label(span, "here")
            .help(help)
    }
}

/// The error for a dimension that would take its name from `holder`, such as "an input".
pub fn name_clash(name: &str, holder: &str) -> Error {
    Error::new(Code::Duplicate, format!("`{}` names both {holder} and a dimension", excerpt(name)))
        .help(format!("a dimension's name is also its length, so {holder} cannot share it"))
}

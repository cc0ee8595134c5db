//! Matches the inputs that are supplied with those that a program declares.

use rustc_hash::FxHashSet;

use super::Tree;
use crate::diagnostic::{Code, Error, Result, count, excerpt};
use crate::syntax::is_name;

impl Tree {
    /// The position of the declaration that each of the inputs with these names fills.
    pub fn match_inputs(&self, names: &[&str]) -> Result<Vec<Option<usize>>> {
        let mut seen = FxHashSet::default();
        for name in names.iter().filter(|name| !name.is_empty()) {
            if !is_name(name) {
                let error =
                    Error::new(Code::Input, format!("`{}` cannot name an input", excerpt(name)));
                return Err(error.help("a name has letters, digits and `_`, and is not a keyword"));
            }
            if !seen.insert(*name) {
                return Err(Error::new(
                    Code::Duplicate,
                    format!("two inputs are named `{}`", excerpt(name)),
                ));
            }
        }
        let mut free = (0..self.inputs.len()).filter(|&k| !seen.contains(&*self.inputs[k].name));
        let positions = names.iter().enumerate().map(|(position, &name)| match name {
            "" if self.inputs.is_empty() && position == 0 => Ok(None),
            "" => free.next().map(Some).ok_or_else(|| {
                Error::new(Code::Input, format!("input {} has no name", position + 1)).help(
                    match self.inputs.len() {
                        0 => "only the first input may lack a name: write `y=…`".into(),
                        declared => {
                            format!("the program declares only {}", count(declared, "input"))
                        }
                    },
                )
            }),
            _ => Ok(self.inputs.iter().position(|input| &*input.name == name)),
        });
        positions.collect()
    }
}

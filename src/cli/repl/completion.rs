//! What the Tab key offers: words, keywords, names, commands, and the files that commands take.

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::{Context, Helper};

use super::session::COMMANDS;

pub struct Completion {
    candidates: Vec<String>,
}

impl Completion {
    pub fn new(mut candidates: Vec<String>) -> Self {
        candidates.extend(dimstack::vocabulary().into_iter().map(|word| format!(":{}", word.name)));
        candidates.extend(
            dimstack::KEYWORDS
                .into_iter()
                .chain(COMMANDS.map(|command| command.0))
                .map(str::to_owned),
        );
        candidates.sort();
        candidates.dedup();
        Self { candidates }
    }
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        position: usize,
        context: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        if line.starts_with(".load ") || line.starts_with(".save ") {
            return FilenameCompleter::new().complete(line, position, context);
        }
        let start = line[..position].rfind([' ', '\t', '(', ',']).map_or(0, |before| before + 1);
        let typed = &line[start..position];
        let matching = self.candidates.iter().filter(|candidate| {
            candidate.starts_with(typed) || candidate.starts_with(&typed.to_uppercase())
        });
        Ok((
            start,
            matching
                .map(|candidate| Pair {
                    display: candidate.clone(),
                    replacement: candidate.clone(),
                })
                .collect(),
        ))
    }
}

impl rustyline::hint::Hinter for Completion {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Completion {}

impl rustyline::validate::Validator for Completion {}

impl Helper for Completion {}

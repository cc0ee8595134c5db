//! `dimstack translate`.

use crate::arguments::Translate;
use crate::inputs::is_program_file;
use crate::{Outcome, terminal};

pub fn run(arguments: &Translate) -> Outcome {
    let words = match &arguments.words[..] {
        [path] if is_program_file(path) => dimstack::read_text(path)?,
        // An argument that ends in a comment must not swallow the next.
        words => words.join(if words.iter().any(|words| words.contains(['-', '\\'])) {
            "\n"
        } else {
            " "
        }),
    };
    let translation = dimstack::translate(&arguments.target, &words, arguments.trace)?;
    if !translation.missing.is_empty() {
        terminal::note(format_args!(
            "Futhark has no {}. `dimstack emit` writes a program that defines what it needs",
            translation.missing.join(" or ")
        ));
    }
    if arguments.trace {
        let mut rows =
            vec![["word", "cursor", "text, with | at the cursor", "target"].map(str::to_owned)];
        rows.extend(translation.steps.into_iter().map(|step| {
            let (before, after) = step.text.split_at(step.cursor);
            [step.word, step.cursor.to_string(), format!("{before}|{after}"), step.target]
        }));
        terminal::print(terminal::columns(&rows) + "\n")?;
    }
    terminal::print(translation.text + "\n")
}

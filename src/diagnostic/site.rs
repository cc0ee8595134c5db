//! The word that some work came from, which is blamed if the work fails.

use std::fmt;
use std::sync::Arc;

use super::{Code, Error, Span};

/// A word of the user's program. Copies are cheap.
#[derive(Clone, Debug)]
pub struct Site(Arc<Place>);

#[derive(Debug)]
struct Place {
    word: Box<str>,
    span: Span,
    /// The outermost call, for a word inside a definition.
    call: Option<Site>,
}

impl Site {
    pub fn new(word: &str, span: Span) -> Self {
        Self(Arc::new(Place { word: word.into(), span, call: None }))
    }

    pub fn called_from(&self, call: &Self) -> Self {
        Self(Arc::new(Place {
            word: self.0.word.clone(),
            span: self.0.span,
            call: Some(call.clone()),
        }))
    }

    pub fn word(&self) -> &str {
        &self.0.word
    }

    pub fn span(&self) -> Span {
        self.0.span
    }

    /// An error whose message is the word followed by `predicate`, with `remark` under the word.
    pub fn error(
        &self,
        code: Code,
        predicate: impl fmt::Display,
        remark: impl Into<String>,
    ) -> Error {
        self.blame(Error::new(code, format!("{self} {predicate}")), remark)
    }

    /// Points `error` at the word.
    pub fn blame(&self, error: Error, remark: impl Into<String>) -> Error {
        let error = error.label(self.span(), remark);
        match &self.0.call {
            Some(call) => error.label(call.span(), format!("in this call of {call}")),
            None => error,
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", super::excerpt(self.word()))
    }
}

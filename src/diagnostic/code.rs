//! The kinds of fault. `docs/errors.md` has an entry for each.

use std::fmt;

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        /// A kind of fault. It displays as `E012`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* $name = $number,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

codes! {
    /// The text is not a program.
    Syntax = 1,
    /// A literal is ragged or does not fit its type.
    Literal = 2,
    /// A keyword closes nothing, or stands where it may not.
    Scope = 3,
    /// No word has this name.
    UnknownWord = 4,
    /// No input, value or dimension has this name.
    UnknownName = 5,
    /// A word has the wrong number or kind of operands.
    Operands = 6,
    /// One of the stated limits is passed.
    Limit = 7,
    /// The inputs do not match the program.
    Input = 8,
    /// A name is given twice.
    Duplicate = 9,
    /// The stack has too few or too many dimensions.
    Rank = 10,
    /// A word cannot take this element type.
    ElementType = 11,
    /// Two shapes do not agree.
    Shape = 12,
    /// A length is not one that the word can use.
    Length = 13,
    /// A length would differ between slices or rounds.
    Ragged = 14,
    /// A loop changes the type of what it carries.
    Carried = 15,
    /// Futhark cannot express this.
    Untranslatable = 16,
    /// An integer result does not fit.
    Overflow = 17,
    /// An index or a label is out of range.
    Index = 18,
    /// A value does not fit the type that it is cast to.
    Cast = 19,
    /// A value is outside a word's domain.
    Domain = 20,
    /// The job needs more memory than it may use.
    Memory = 21,
    /// A file cannot be read or written.
    Io = 22,
    /// A file's contents are malformed or ambiguous, or a result does not fit the format.
    Format = 23,
    /// Whoever read the output has stopped.
    ClosedPipe = 24,
    /// The run was asked to stop.
    Interrupted = 25,
    /// Streamed triplets are not in the order of their rows.
    Unsorted = 26,
    /// The Futhark compiler, or a program that it compiled, failed.
    Futhark = 27,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "E{:03}", *self as u8)
    }
}

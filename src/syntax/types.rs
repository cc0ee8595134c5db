//! Types as they are written: `[cell][3]f32`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{KEYWORDS, is_name};
use crate::array::MAX_RANK;
use crate::diagnostic::{Code, Error, Result, closest, excerpt};
use crate::kernels::ElementType;

/// What is known of one dimension.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dimension {
    /// Its name, if it has one.
    pub name: Option<Arc<str>>,
    /// Its length, if that is known.
    pub length: Option<usize>,
}

/// The type of an input or a result.
///
/// ```
/// let counts: dimstack::Type = "[cell][3]f32".parse()?;
/// assert_eq!(counts.dimensions[1].length, Some(3));
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    /// The dimensions, outermost first.
    pub dimensions: Vec<Dimension>,
    /// The type of the elements.
    pub element: ElementType,
    /// Whether the value takes the precision of the floats that it meets, as an unsuffixed literal does.
    pub weak: bool,
}

impl Type {
    /// The type of an array with these lengths.
    pub fn new(element: ElementType, shape: &[usize]) -> Self {
        let dimensions =
            shape.iter().map(|&length| Dimension { name: None, length: Some(length) }).collect();
        Self { dimensions, element, weak: false }
    }

    /// The lengths, if all are known.
    pub fn shape(&self) -> Option<Vec<usize>> {
        self.dimensions.iter().map(|dimension| dimension.length).collect()
    }

    /// Splits `[a][3][]rest` into its dimensions and the rest.
    pub(super) fn dimensions(mut text: &str) -> Result<(Vec<Dimension>, &str)> {
        let mut dimensions = Vec::new();
        while let Some((inside, rest)) =
            text.strip_prefix('[').and_then(|text| text.split_once(']'))
        {
            let inside = inside.trim();
            dimensions.push(match inside.parse::<i64>().map(usize::try_from) {
                Ok(Ok(length)) => Dimension { name: None, length: Some(length) },
                _ if inside.is_empty() => Dimension::default(),
                _ if is_name(inside) => Dimension { name: Some(inside.into()), length: None },
                _ if let Some((name, length)) = inside.split_once('=')
                    && is_name(name)
                    && let Ok(Ok(length)) = length.parse::<i64>().map(usize::try_from) =>
                {
                    Dimension { name: Some(name.into()), length: Some(length) }
                }
                _ if KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(inside)) => {
                    return Err(keyword_as_name(inside));
                }
                _ => {
                    return Err(Error::new(
                        Code::Syntax,
                        format!("`{}` is neither a length nor a name", excerpt(inside)),
                    ));
                }
            });
            text = rest;
        }
        if dimensions.len() > MAX_RANK {
            return Err(Error::new(
                Code::Limit,
                format!("a type has {} dimensions, and the limit is {MAX_RANK}", dimensions.len()),
            ));
        }
        Ok((dimensions, text))
    }
}

pub(super) fn keyword_as_name(text: &str) -> Error {
    Error::new(
        Code::Syntax,
        format!("`{text}` is the keyword `{}`, and cannot be a name", text.to_uppercase()),
    )
    .help("keywords are case-insensitive: choose another name")
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (dimensions, element) = Self::dimensions(text)?;
        let unknown = || {
            let names = ElementType::ALL.map(ElementType::name);
            let spelled_out = element
                .replace("float", "f")
                .replace("uint", "u")
                .replace("int", "i")
                .replace("complex", "c");
            let help = match closest(&spelled_out, names) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!(
                    "a type reads like `[n][3]f32`, and its elements are one of {}",
                    names.join(", ")
                ),
            };
            Error::new(Code::Syntax, format!("`{}` does not end in an element type", excerpt(text)))
                .help(help)
        };
        Ok(Self {
            dimensions,
            element: ElementType::named(element).ok_or_else(unknown)?,
            weak: false,
        })
    }
}

/// Shows the name, or else the length.
impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, self.length) {
            (Some(name), Some(length)) if f.alternate() => write!(f, "[{name}={length}]"),
            (Some(name), _) => write!(f, "[{name}]"),
            (None, Some(length)) => write!(f, "[{length}]"),
            (None, None) => f.write_str("[]"),
        }
    }
}

/// With `{:#}`, a dimension shows both its name and its length.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dimensions.iter().try_for_each(|dimension| dimension.fmt(f))?;
        self.element.fmt(f)
    }
}

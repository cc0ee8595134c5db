//! Bytes to and from arrays, one file for each format.

mod npy;
mod npz;
mod origin;
mod staged;
mod text;

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;

pub use origin::{Origin, read_text};
pub use staged::Staged;

use crate::diagnostic::{Code, Error, Result, excerpt};
use crate::kernels::Threads;
use crate::syntax::Type;
use crate::value::{Outputs, Value};

macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident $name:literal [$($extension:literal),*],)*) => {
        /// A file format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Format {
            $($(#[$doc])* $variant,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that `--from` and `--to` take.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The extensions that stand for it.
            pub fn extensions(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($extension),*],)* }
            }
        }
    };
}

formats! {
    /// NumPy's single array.
    Npy "npy" ["npy"],
    /// NumPy's archive of arrays, and SciPy's sparse matrices.
    Npz "npz" ["npz"],
    /// A literal, as in a program.
    Text "text" [],
    /// Nested JSON lists, or an object of them.
    Json "json" ["json"],
    /// Futhark's values as text.
    Futhark "futhark" ["in", "out", "data"],
}

impl Format {
    /// The format that a path's extension stands for, in any letter case and before any `.gz`.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        let path = path.as_ref();
        let name = if is_compressed(path) { Path::new(path.file_stem()?) } else { path };
        let extension = name.extension()?.to_str()?.to_ascii_lowercase();
        Self::ALL.iter().copied().find(|format| format.extensions().contains(&&*extension))
    }

    /// Whether one file can hold several results.
    pub fn holds_several(self) -> bool {
        matches!(self, Self::Npz | Self::Text | Self::Json | Self::Futhark)
    }

    /// Whether its files are text, which a terminal can show.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::Futhark)
    }
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found =
            Self::ALL.iter().copied().find(|format| format.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            malformed(format!("`{}` is not a format", excerpt(name))).help(format_list())
        })
    }
}

fn format_list() -> String {
    format!(
        "the formats are {}",
        Format::ALL.iter().map(|format| format.name()).collect::<Vec<_>>().join(", ")
    )
}

pub fn unknown_extension(option: &str) -> Error {
    malformed("the extension names no format")
        .help(format!("name the format with `{option}`: {}", format_list()))
}

/// What a reader is asked for.
#[derive(Clone, Debug)]
pub struct Request {
    /// The text after `#`: a member, or columns.
    pub pick: Option<String>,
    pub declared: Option<Type>,
    /// Whether the type is enough.
    pub header_only: bool,
    pub threads: Threads,
}

/// What a reader gives.
pub enum Content {
    Value(Value),
    Type(Type),
}

impl<T: Into<Value>> From<T> for Content {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

fn malformed(message: impl Into<String>) -> Error {
    Error::new(Code::Format, message)
}

impl Request {
    fn refuse_pick(&self, format: Format) -> Result<()> {
        match &self.pick {
            Some(pick) => Err(malformed(format!(
                "`#{}` picks nothing, because a {format} file holds one array",
                excerpt(pick)
            ))),
            None => Ok(()),
        }
    }

    /// The position of the member that was picked, or of the only one.
    fn choose(&self, members: &[impl AsRef<str>]) -> Result<usize> {
        let listed = || {
            let shown =
                members.iter().take(20).map(|member| format!("`{}`", excerpt(member.as_ref())));
            shown.chain((members.len() > 20).then(|| "…".into())).collect::<Vec<_>>().join(", ")
        };
        match (&self.pick, members) {
            (_, []) => Err(malformed("it holds no array")),
            (None, [_]) => Ok(0),
            (None, [first, ..]) => Err(malformed(format!("it holds several arrays: {}", listed()))
                .help(format!("pick one, as in `FILE#{}`", excerpt(first.as_ref())))),
            (Some(pick), _) => {
                members.iter().position(|member| member.as_ref() == pick).ok_or_else(|| {
                    malformed(format!("it holds no `{}`, only {}", excerpt(pick), listed()))
                })
            }
        }
    }
}

/// Reads one input. `notes` gets what the user should know of how it was read.
pub fn read(
    origin: Origin,
    format: Format,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Content> {
    let _ = notes;
    match format {
        Format::Npy => npy::read(origin, request),
        Format::Npz => npz::read(origin, request),
        Format::Text | Format::Json | Format::Futhark => text::read(origin, request),
    }
}

pub fn write(
    out: &mut (dyn Write + Send),
    format: Format,
    results: &Outputs,
    threads: Threads,
) -> Result<()> {
    let only = || match results.iter().collect::<Vec<_>>()[..] {
        [(_, value)] => Ok(value),
        _ => Err(malformed(format!(
            "{format} holds one array, and there are {} results",
            results.iter().len()
        ))
        .help("write them to one `.npz` or `.json`, or give each a file: `-o NAME=FILE`")),
    };
    match format {
        Format::Npy => npy::write(out, &only()?.to_array()?),
        Format::Npz => npz::write(out, results),
        Format::Text | Format::Json | Format::Futhark => text::write(out, format, results, threads),
    }?;
    Ok(out.flush()?)
}

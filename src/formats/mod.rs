//! Bytes to and from arrays, one file for each format.

mod array_file;
mod budget;
#[cfg(feature = "arrow")]
pub mod columnar;
mod decimal;
mod dump;
pub mod futhark;
mod input_file;
mod lines;
mod mtx;
mod npy;
mod npz;
mod origin;
mod output_path;
mod png;
mod scipy;
pub mod scratch;
mod staged;
mod table;
pub mod temporary;
mod text;
mod triplets;
#[cfg(feature = "zarr")]
mod zarr;

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

pub use array_file::ArrayFile;
pub use budget::Budget;
pub use dump::{ChunkDump, DumpFormat};
pub use origin::{Origin, read_text};
pub use output_path::OutputPath;
pub use staged::Staged;
pub use table::TableOptions;
pub use temporary::remove_temporary_files;

use crate::array::{Array, Sink};
use crate::diagnostic::{Code, Error, Result, excerpt};
use crate::kernels::{ElementType, Threads};
use crate::sparse::Coo;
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
            fn extensions(self) -> &'static [&'static str] {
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
    /// Matrix Market.
    Mtx "mtx" ["mtx"],
    /// A table, written with commas and read with any of the usual separators.
    Csv "csv" ["csv"],
    /// The same, written with tabs.
    Tsv "tsv" ["tsv", "txt", "dat"],
    /// A literal, as in a program.
    Text "text" [],
    /// Nested JSON lists, or an object of them.
    Json "json" ["json"],
    /// Futhark's values as text.
    Futhark "futhark" ["in", "out", "data"],
    /// Futhark's values in binary. Reading either of the two takes both.
    FutharkBinary "futhark-binary" [],
    /// Arrow IPC, as a file or a stream.
    Arrow "arrow" ["arrow", "arrows", "feather"],
    /// Parquet.
    Parquet "parquet" ["parquet"],
    /// A Zarr array, which is a folder.
    Zarr "zarr" ["zarr"],
    /// A picture of a matrix. It is only written.
    Png "png" ["png"],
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
        matches!(self, Self::Npz | Self::Text | Self::Json | Self::Futhark | Self::FutharkBinary)
    }

    /// Whether its files are text, which a terminal can show.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Mtx | Self::Csv | Self::Tsv | Self::Text | Self::Json | Self::Futhark)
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
    pub table: TableOptions,
    /// What the ids of triplets count from.
    pub index_base: Option<u8>,
    /// What to call the input in a message that comes only once it is used.
    pub name: Arc<str>,
    pub budget: Budget,
    /// Whether the type is enough.
    pub header_only: bool,
    pub threads: Threads,
}

/// What a reader gives.
#[expect(clippy::large_enum_variant, reason = "there is one for each file")]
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

/// The error for a format that this build leaves out.
#[cfg(not(all(feature = "arrow", feature = "zarr")))]
fn left_out(feature: &str) -> Error {
    malformed(format!("this build of dimstack lacks the `{feature}` feature"))
}

/// The type that dimstack records in a comment or in metadata, as `dimstack [3][4]f32`.
fn recorded_type(comment: &str) -> Option<Type> {
    let recorded: Type = comment
        .trim_start_matches(['#', '%', ' '])
        .strip_prefix("dimstack ")?
        .trim()
        .parse()
        .ok()?;
    recorded.shape().map(|_| recorded)
}

/// The positions of the columns that `#a,b` names. They are also numbered from 1, unless their names
/// could be such numbers.
fn pick_columns(pick: &str, names: Option<&[&str]>, width: usize) -> Result<Vec<usize>> {
    let names = names.unwrap_or_default();
    let (wanted, mut positions) = (
        if names.contains(&pick) { vec![pick] } else { pick.split(',').map(str::trim).collect() },
        Vec::new(),
    );
    let is_numbered =
        names.iter().any(|name| name.parse().is_ok_and(|number: usize| number <= width));
    for name in wanted {
        let found: Vec<usize> = (0..names.len()).filter(|&k| names[k] == name).collect();
        let position = match (&found[..], name.parse::<usize>()) {
            (&[position], _) => position,
            ([], Ok(number)) if (1..=width).contains(&number) && !is_numbered => number - 1,
            ([], _) => {
                let known = if names.is_empty() {
                    format!("it has no header, and its columns are numbered 1 to {width}")
                } else {
                    format!("its columns are {}", listed(names))
                };
                return Err(malformed(format!("it has no column `{}`", excerpt(name))).help(known));
            }
            _ => {
                return Err(malformed(format!("it has several columns named `{}`", excerpt(name)))
                    .help("pick one by its number, counted from 1"));
            }
        };
        if positions.contains(&position) {
            return Err(malformed(format!("the column `{}` is picked twice", excerpt(name))));
        }
        positions.push(position);
    }
    Ok(positions)
}

fn listed(names: &[impl AsRef<str>]) -> String {
    let shown = names.iter().take(20).map(|name| format!("`{}`", excerpt(name.as_ref())));
    shown.chain((names.len() > 20).then(|| "…".into())).collect::<Vec<_>>().join(", ")
}

/// The one line that names the columns that a table is read without.
fn left_out_note(mut columns: Vec<String>) -> Option<String> {
    if columns.len() > 20 {
        columns[19] = format!("and {} more", columns.len() - 19);
        columns.truncate(20);
    }
    (!columns.is_empty()).then(|| format!("left out {}", columns.join("; ")))
}

impl Request {
    fn element(&self) -> Option<ElementType> {
        self.declared.as_ref().map(|declared| declared.element)
    }

    /// A matrix of one row or one column as the vector or the scalar that is declared.
    fn settled(&self, table: Array) -> Result<Array> {
        Ok(
            match (self.declared.as_ref().map(|declared| declared.dimensions.len()), table.shape())
            {
                (Some(1), &[1, length] | &[length, 1]) => table.to_row_major()?.reshaped(&[length]),
                (Some(0), [1, 1]) => table.reshaped(&[]),
                _ => table,
            },
        )
    }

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
        match (&self.pick, members) {
            (_, []) => Err(malformed("it holds no array")),
            (None, [_]) => Ok(0),
            (None, [first, ..]) => {
                Err(malformed(format!("it holds several arrays: {}", listed(members)))
                    .help(format!("pick one, as in `FILE#{}`", excerpt(first.as_ref()))))
            }
            (Some(pick), _) => {
                members.iter().position(|member| member.as_ref() == pick).ok_or_else(|| {
                    malformed(format!("it holds no `{}`, only {}", excerpt(pick), listed(members)))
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
    match (format, origin) {
        #[cfg(feature = "zarr")]
        (Format::Zarr, Origin::Folder(path)) => zarr::read(&path, request, notes),
        #[cfg(not(feature = "zarr"))]
        (Format::Zarr, Origin::Folder(_)) => Err(left_out("zarr")),
        (Format::Zarr, _) => Err(malformed("a Zarr array is a folder")),
        (_, Origin::Folder(_)) => Err(Error::new(Code::Io, "it is a folder, not a file")),
        (Format::Npy, origin) => npy::read(origin, request),
        (Format::Npz, origin) => npz::read(origin, request),
        (Format::Mtx, origin) => mtx::read(origin, request),
        (Format::Csv | Format::Tsv, origin) => table::read(origin, request, notes),
        (Format::Text | Format::Json | Format::Futhark | Format::FutharkBinary, origin) => {
            text::read(origin, request)
        }
        #[cfg(feature = "arrow")]
        (Format::Arrow | Format::Parquet, origin) => columnar::read(origin, format, request, notes),
        #[cfg(not(feature = "arrow"))]
        (Format::Arrow | Format::Parquet, _) => Err(left_out("arrow")),
        (Format::Png, _) => Err(malformed("pictures are only written, not read")),
    }
}

/// What Arrow and Parquet are written for.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    File,
    /// It may be read before it is whole, so Arrow is written as a stream.
    Stream,
    /// A name that ends in `.gz`. Parquet then has gzip inside it, and not around it, as pandas expects.
    GzipFile,
}

/// The results in types that other programs have.
fn portable(results: &Outputs) -> Result<Outputs> {
    let convert = |(name, value): (Option<&str>, &Value)| {
        let element = value.element().portable();
        let value = if element == value.element() {
            value.clone()
        } else if let Value::Sparse(matrix) = value.load()? {
            Coo { values: matrix.values.converted(element)?, ..matrix }.into()
        } else {
            value.to_array()?.to_row_major()?.converted(element)?.into()
        };
        Ok((name.map(str::to_owned), value))
    };
    results.iter().map(convert).collect()
}

/// Writes the results.
pub fn write(
    out: &mut (dyn Write + Send),
    format: Format,
    medium: Medium,
    results: &Outputs,
    threads: Threads,
) -> Result<()> {
    let results = &if format == Format::Text { results.clone() } else { portable(results)? };
    let only = || match results.iter().collect::<Vec<_>>()[..] {
        [(_, value)] => value.load(),
        _ => Err(malformed(format!(
            "{format} holds one array, and there are {} results",
            results.iter().len()
        ))
        .help("write them to one `.npz` or `.json`, or give each a file: `-o NAME=FILE`")),
    };
    match format {
        Format::Npy => npy::write(out, &only()?.to_array()?),
        Format::Npz => npz::write(out, results),
        Format::Mtx => mtx::write(out, &only()?, threads),
        Format::Csv => table::write(out, &only()?, ',', threads),
        Format::Tsv => table::write(out, &only()?, '\t', threads),
        Format::Text | Format::Json | Format::Futhark => text::write(out, format, results, threads),
        Format::FutharkBinary => {
            results.iter().try_for_each(|(_, value)| futhark::write(out, &value.to_array()?))
        }
        #[cfg(feature = "arrow")]
        Format::Arrow | Format::Parquet => columnar::write(out, format, medium, &only()?),
        #[cfg(not(feature = "arrow"))]
        Format::Arrow | Format::Parquet => {
            let _ = medium;
            Err(left_out("arrow"))
        }
        Format::Zarr => Err(malformed("a Zarr array is a folder, and cannot go to a stream")
            .help("write it with `-o NAME.zarr`")),
        Format::Png => png::write(out, &only()?),
    }?;
    Ok(out.flush()?)
}

/// Writes the results beside `path`.
pub fn stage(path: &Path, format: Format, results: &Outputs, threads: Threads) -> Result<Staged> {
    if let (Format::Zarr, [(_, value)]) = (format, &results.iter().collect::<Vec<_>>()[..])
        && let Some(mut file) = ArrayFile::open(path, format)?
    {
        file.write_whole(&value.to_array()?, threads)?;
        return file.finish();
    }
    if format == Format::Parquet && is_compressed(path) {
        return Staged::write_plain(path, |out| {
            write(out, format, Medium::GzipFile, results, threads)
        });
    }
    let is_stream =
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("arrows"));
    let medium = if is_stream { Medium::Stream } else { Medium::File };
    Staged::write(path, |out| write(out, format, medium, results, threads))
}

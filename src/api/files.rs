//! Reading inputs from files, and writing results to them.

use std::io::{Read, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use super::{Input, Options};
use crate::diagnostic::Result;
use crate::formats::{
    self, Budget, Content, Format, Medium, Origin, Request, Staged, TableOptions,
};
use crate::syntax::Type;
use crate::value::Outputs;

/// How to read a file. Each field settles something that a file may leave open.
///
/// ```no_run
/// let table = dimstack::ReadOptions::default().read("scores.npy")?;
/// let means = dimstack::Program::parse(":mean")?.run([("x", table.input)])?;
/// means.save("means.npy")?;
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The format of a file whose extension names none.
    pub format: Option<Format>,
    /// The member to read, or the columns, separated by commas.
    pub pick: Option<String>,
    /// The type that the program declares. It gives the element type of text, the size of a table of
    /// triplets, and that a table of one row or one column is a vector.
    pub declared: Option<Type>,
    /// Whether a table's first row is a header, where its cells do not show that.
    pub header: Option<bool>,
    /// The cells that stand for a missing value in a table of text, besides `NA` and its kin. A number stands
    /// for all its spellings, and the empty text for a blank line in a table of one column.
    pub missing: Vec<String>,
    /// The lines of a table of text that are left out, counted from 1.
    pub drop_lines: Vec<RangeInclusive<usize>>,
    /// Whether blank lines are left out of a table of one column, as they are of a wider one.
    pub drop_blank_lines: bool,
    /// Whether `"` quotes a table's cells, where they do not show that.
    pub quotes: Option<bool>,
    /// Whether the ids of triplets count from 0 or from 1.
    pub index_base: Option<u8>,
    /// Whether to give only the type, where a header holds it.
    pub header_only: bool,
    /// The threads and memory that reading may use.
    pub options: Options,
}

/// An input that has been read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The input.
    pub input: Input,
    /// What the user should know of how it was read, such as columns that were left out.
    pub notes: Vec<String>,
}

impl ReadOptions {
    /// Reads a file in the format that its extension names. A large `.npy`, a Zarr array and a large table
    /// of Arrow triplets are only opened, and are read as far as a program uses them.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Loaded> {
        self.open(path.as_ref(), Format::of_path(&path).or(self.format))
    }

    /// The same in the given format, whatever the extension is.
    pub fn read_as(&self, path: impl AsRef<Path>, format: Format) -> Result<Loaded> {
        self.open(path.as_ref(), Some(format))
    }

    fn open(&self, path: &Path, format: Option<Format>) -> Result<Loaded> {
        let name = path.display().to_string();
        let loaded = Origin::open(path).and_then(|origin| {
            let format = format.or(path.is_dir().then_some(Format::Zarr));
            self.load(origin, format.ok_or_else(|| formats::unknown_extension("--from"))?, &name)
        });
        loaded.map_err(|error| error.within(name))
    }

    /// Reads a stream, such as standard input. Messages call it `name`.
    pub fn read_from(
        &self,
        name: &str,
        stream: impl Read + Send + 'static,
        format: Format,
    ) -> Result<Loaded> {
        self.load(Origin::Stream(Box::new(stream)), format, name)
            .map_err(|error| error.within(name))
    }

    fn load(&self, origin: Origin, format: Format, name: &str) -> Result<Loaded> {
        let settings = &self.options.settings;
        let request = Request {
            pick: self.pick.clone(),
            declared: self.declared.clone(),
            table: TableOptions {
                header: self.header,
                missing: self.missing.clone(),
                drop_lines: self.drop_lines.clone(),
                drop_blank_lines: self.drop_blank_lines,
                quotes: self.quotes,
            },
            index_base: self.index_base,
            name: name.into(),
            budget: Budget(settings.target),
            header_only: self.header_only,
            threads: settings.threads,
        };
        let mut notes = Vec::new();
        let input = match formats::read(origin, format, &request, &mut notes)? {
            Content::Value(value) => value.into(),
            Content::Type(only) => only.into(),
        };
        Ok(Loaded { input, notes })
    }
}

impl Outputs {
    /// Writes the results in the format that the extension names. If that fails, a file that was there
    /// stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let format = Format::of_path(path)
            .ok_or_else(|| formats::unknown_extension("--to").within(path.display()))?;
        self.stage(path, format, &Options::default())?.commit()
    }

    /// Writes the results beside `path`, ready to take its place.
    pub fn stage(
        &self,
        path: impl AsRef<Path>,
        format: Format,
        options: &Options,
    ) -> Result<Staged> {
        let path = path.as_ref();
        formats::stage(path, format, self, options.settings.threads)
            .map_err(|error| error.within(path.display()))
    }

    /// Writes the results to a stream, such as standard output.
    pub fn write_to(
        &self,
        mut stream: impl Write + Send,
        format: Format,
        options: &Options,
    ) -> Result<()> {
        formats::write(&mut stream, format, Medium::Stream, self, options.settings.threads)
    }
}

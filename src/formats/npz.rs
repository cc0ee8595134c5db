//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{Read, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy::{self, Fields, Header};
use super::origin::Seekable;
use super::{Content, Origin, Request, malformed};
use crate::array::Array;
use crate::diagnostic::{Error, Result, excerpt};
use crate::value::Outputs;

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            error => malformed(format!("it is not a whole npz archive: {error}")),
        }
    }
}

pub struct Archive {
    zip: ZipArchive<Box<dyn Seekable>>,
    /// The arrays' names, without `.npy`.
    pub members: Vec<String>,
}

impl Archive {
    /// Has `read` go on from a member's header.
    pub fn member<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(Fields, u64, &mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        if !self.members.iter().any(|member| member == name) {
            return Err(malformed(format!("the member `{name}` is missing")));
        }
        let mut file = self.zip.by_name(&format!("{name}.npy"))?;
        // Deflate shrinks by a factor of 1032 at most, whatever the directory claims.
        let size = file.size().min(file.compressed_size().saturating_mul(1032));
        let value = Fields::read(&mut file).and_then(|fields| read(fields, size, &mut file));
        value.map_err(|error| error.within(format_args!("member `{}`", excerpt(name))))
    }

    pub fn header(&mut self, name: &str) -> Result<Header> {
        self.member(name, |fields, _, _| fields.interpret())
    }

    pub fn array(&mut self, name: &str) -> Result<Array> {
        self.member(name, |fields, size, file| {
            let header = fields.interpret()?;
            header.require_data(size)?;
            let array = header.read_data(file)?;
            // The checksum is compared only at the end.
            std::io::copy(file, &mut std::io::sink())?;
            Ok(array)
        })
    }
}

pub fn read(origin: Origin, request: &Request) -> Result<Content> {
    let zip = ZipArchive::new(origin.seekable()?)?;
    let members = zip
        .file_names()
        .filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned()))
        .collect();
    let mut archive = Archive { zip, members };
    let name = archive.members[request.choose(&archive.members)?].clone();
    Ok(if request.header_only {
        Content::Type(archive.header(&name)?.ty())
    } else {
        archive.array(&name)?.into()
    })
}

pub fn write(out: &mut dyn Write, results: &Outputs) -> Result<()> {
    let mut zip = ZipWriter::new_stream(out);
    for (name, value) in results.iter() {
        let array = value.to_array()?;
        let is_large = array.len() * array.element().size() >= 1 << 31;
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(is_large);
        zip.start_file(format!("{}.npy", name.unwrap_or("arr_0")), options)?;
        npy::write(&mut zip, &array)?;
    }
    zip.finish()?;
    Ok(())
}

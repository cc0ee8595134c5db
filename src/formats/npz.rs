//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{Read, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy::{self, Fields, Header};
use super::origin::Seekable;
use super::{Budget, Content, Origin, Request, malformed, scipy};
use crate::array::Array;
use crate::diagnostic::{Error, Result, excerpt};
use crate::value::{Outputs, Value};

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
    budget: Budget,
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
        let budget = self.budget;
        self.member(name, |fields, size, file| {
            let header = fields.interpret()?;
            header.require_data(size)?;
            let array = header.read_data(file, budget)?;
            // The checksum is compared only at the end.
            std::io::copy(file, &mut std::io::sink())?;
            Ok(array)
        })
    }
}

pub fn read(origin: Origin, request: &Request) -> Result<Content> {
    let zip = ZipArchive::new(origin.seekable(request.budget)?)?;
    let members = zip
        .file_names()
        .filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned()))
        .collect();
    let mut archive = Archive { zip, members, budget: request.budget };
    // A sparse matrix is several members: at the top as SciPy saves it, or in a folder among other results.
    let mut matrices = Vec::new();
    for name in archive.members.clone() {
        let has = |folder: &&str| {
            ["shape", "data"]
                .iter()
                .all(|part| archive.members.contains(&format!("{folder}{part}")))
        };
        if let Some(folder) = name.strip_suffix("format").filter(has)
            && archive.member(&name, |fields, _, _| Ok(fields.descr.contains(['S', 'U'])))?
        {
            matrices.push(folder.to_owned());
        }
    }
    let is_matrix = |folder: &str| matrices.iter().any(|matrix| matrix == folder);
    if request.pick.is_none() && is_matrix("") {
        return scipy::read(&mut archive, "", request);
    }
    let result = |member: &String| {
        member
            .split_once('/')
            .filter(|(folder, _)| is_matrix(&format!("{folder}/")))
            .map_or(member.clone(), |(folder, _)| folder.into())
    };
    let mut results: Vec<String> = archive.members.iter().map(result).collect();
    results.dedup();
    let name = &results[request.choose(&results)?];
    match (archive.members.contains(name), request.header_only) {
        (false, _) => scipy::read(&mut archive, &format!("{name}/"), request),
        (true, true) => Ok(Content::Type(archive.header(name)?.ty())),
        (true, false) => Ok(archive.array(name)?.into()),
    }
}

pub fn write(out: &mut dyn Write, results: &Outputs) -> Result<()> {
    let mut zip = ZipWriter::new_stream(out);
    let mut add = |name: String, descr: &str, shape: &[usize], bytes: &[u8]| {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(bytes.len() >= 1 << 31);
        zip.start_file(format!("{name}.npy"), options)?;
        zip.write_all(&npy::header(descr, shape))?;
        Ok::<_, Error>(zip.write_all(bytes)?)
    };
    for (position, (name, value)) in results.iter().enumerate() {
        let name = name.map_or(format!("arr_{position}"), str::to_owned);
        let members = match value.load()? {
            Value::Sparse(matrix) => {
                let folder =
                    if results.iter().len() > 1 { format!("{name}/") } else { String::new() };
                let (format, members) = scipy::members(&matrix)?;
                add(format!("{folder}format"), "|S3", &[], format.as_bytes())?;
                members
                    .into_iter()
                    .map(|(part, array)| (format!("{folder}{part}"), array))
                    .collect()
            }
            dense => vec![(name, dense.to_array()?.to_row_major()?)],
        };
        members.into_iter().try_for_each(|(name, array)| {
            add(name, &npy::descr(array.element()), array.shape(), array.bytes())
        })?;
    }
    zip.finish()?;
    Ok(())
}

//! Record batches from a file, which can be read again, or from a pipe, which is kept on disk if need be.

use std::io::{BufReader, BufWriter, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::diagnostic::{Code, Error, Result};
use crate::formats::input_file::{FileCursor, InputFile};
use crate::formats::{Format, Origin, malformed};
use crate::kernels::{Threads, lock};

/// The size of a batch of Parquet.
const BATCH_CELLS: usize = 1 << 20;
const FEWEST_ROWS: usize = 1 << 8;
const MOST_ROWS: usize = 1 << 16;

pub type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, error) => error.into(),
            error => malformed(error.to_string()),
        }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(error) => error
                .downcast::<std::io::Error>()
                .map_or_else(|other| malformed(other.to_string()), |error| (*error).into()),
            error => malformed(error.to_string()),
        }
    }
}

impl Length for InputFile {
    fn len(&self) -> u64 {
        self.length()
    }
}

impl ChunkReader for InputFile {
    type T = BufReader<FileCursor>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(self.cursor(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<bytes::Bytes> {
        if length as u64 > self.length().saturating_sub(start) {
            return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        self.fill([(&mut bytes[..], start)], Threads::ONE).map_err(std::io::Error::other)?;
        Ok(bytes.into())
    }
}

/// The decoders trust parts of a file, and panic where those are corrupt.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(malformed("it is corrupt")))
}

type Reader = Box<dyn RecordBatchReader + Send>;

enum State {
    File(InputFile, Format),
    Pipe(Reader),
    Spent,
}

pub struct Table {
    pub schema: SchemaRef,
    state: Mutex<State>,
}

/// A temporary file with the rest of `stream`.
fn spooled(mut stream: impl Read) -> Result<InputFile> {
    let mut file = tempfile::tempfile()?;
    std::io::copy(&mut stream, &mut file)?;
    Ok(InputFile::new(file)?)
}

/// A reader of the file from its start. It may leave out the columns that are not `wanted`.
fn reader(file: &InputFile, format: Format, wanted: Option<&[usize]>) -> Result<Reader> {
    if format == Format::Parquet {
        let builder = ParquetRecordBatchReaderBuilder::try_new(file.clone())?;
        let width = wanted.map_or(builder.schema().fields().len(), <[usize]>::len);
        let builder =
            builder.with_batch_size((BATCH_CELLS / width.max(1)).clamp(FEWEST_ROWS, MOST_ROWS));
        let mask = wanted.map_or(ProjectionMask::all(), |wanted| {
            ProjectionMask::roots(builder.parquet_schema(), wanted.iter().copied())
        });
        let schema = builder.schema().clone();
        let batches = builder.with_projection(mask).build()?;
        return Ok(Box::new(arrow_array::RecordBatchIterator::new(batches, schema)));
    }
    let mut start = [0; 6];
    file.cursor(0).read_exact(&mut start)?;
    match &start {
        b"ARROW1" => Ok(Box::new(FileReader::try_new_buffered(file.cursor(0), None)?)),
        [b'F', b'E', b'A', b'1', ..] => {
            Err(malformed("it is Feather version 1, which is not Arrow")
                .help("save it again with `version=2`"))
        }
        _ => stream_reader(Box::new(file.cursor(0))),
    }
}

/// A stream that stops between two batches would pass for a whole one, but for the mark at its end.
fn stream_reader(stream: Box<dyn Read + Send>) -> Result<Reader> {
    struct Unending(Box<dyn Read + Send>);
    impl Read for Unending {
        fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
            match self.0.read(out)? {
                0 if !out.is_empty() => Err(std::io::Error::other(
                    malformed("the Arrow stream stops before its end")
                        .help("it may have been cut short, or its writer not closed"),
                )),
                read => Ok(read),
            }
        }
    }
    Ok(Box::new(StreamReader::try_new(BufReader::new(Unending(stream)), None)?))
}

impl Table {
    pub fn open(origin: Origin, format: Format) -> Result<Self> {
        guarded(|| {
            let file = match origin {
                Origin::File(file) => file,
                Origin::Gzip(_) | Origin::Folder(_) => spooled(origin.stream()?)?,
                Origin::Stream(mut stream) => {
                    let mut start = [0; 6];
                    stream.read_exact(&mut start)?;
                    let stream = Cursor::new(start).chain(stream);
                    if format == Format::Arrow && &start != b"ARROW1" {
                        let reader = stream_reader(Box::new(stream))?;
                        return Ok(Self {
                            schema: reader.schema(),
                            state: Mutex::new(State::Pipe(reader)),
                        });
                    }
                    spooled(stream)?
                }
            };
            Ok(Self {
                schema: reader(&file, format, None)?.schema(),
                state: Mutex::new(State::File(file, format)),
            })
        })
    }

    /// One pass over the `wanted` columns, in that order. After the `last`, a pipe cannot be read again.
    pub fn batches(&self, last: bool, wanted: Option<&[usize]>) -> Result<RecordBatches> {
        let mut state = lock(&self.state);
        let mut columns: Vec<usize> =
            wanted.map_or_else(|| (0..self.schema.fields().len()).collect(), Vec::from);
        let mut batches = guarded(|| match std::mem::replace(&mut *state, State::Spent) {
            State::Spent => Err(Error::new(Code::Io, "a pipe can be read only once")),
            State::Pipe(batches) if last => Ok(batches),
            State::Pipe(batches) => {
                let file = tempfile::tempfile()?;
                let mut writer = StreamWriter::try_new(BufWriter::new(&file), &self.schema)?;
                batches.into_iter().try_for_each(|batch| writer.write(&batch?))?;
                writer.finish().and_then(|()| writer.flush())?;
                drop(writer);
                let file = InputFile::new(file)?;
                let batches = reader(&file, Format::Arrow, None);
                *state = State::File(file, Format::Arrow);
                batches
            }
            State::File(file, format) => {
                let batches = reader(&file, format, Some(&columns));
                if format == Format::Parquet {
                    let mut kept = columns.clone();
                    kept.sort_unstable();
                    for column in &mut columns {
                        *column = kept.partition_point(|other| other < column);
                    }
                }
                *state = State::File(file, format);
                batches
            }
        })?;
        let columns: Arc<[usize]> = columns.into();
        Ok(Box::new(std::iter::from_fn(move || {
            guarded(|| {
                Ok(batches.next().transpose()?.map(|batch| batch.project(&columns)).transpose()?)
            })
            .transpose()
        })))
    }
}

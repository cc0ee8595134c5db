//! NumPy's `.npy`, versions 1 to 3.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;

use super::input_file::InputFile;
use super::{Budget, Content, Format, Origin, Request, malformed};
use crate::array::region::{counts, indices, row_major_grain};
use crate::array::{
    Array, ChunkStore, Dims, Layout, Order, Proxy, Region, Sink, Source, Stride, ranges_of,
};
use crate::diagnostic::{Code, Error, Result, excerpt};
use crate::kernels::{ElementType, Threads};
use crate::syntax::Type;

const MAGIC: &[u8] = b"\x93NUMPY";
/// A file up to this long is read at once, and a longer one as far as it is used.
const SMALL_FILE: u64 = 1 << 20;
/// The bytes that are worth a system call.
const RUN: usize = 32 << 10;
const LONGEST_HEADER: usize = 1 << 20;

/// NumPy's letter for the kind of a type.
fn kind(element: ElementType) -> char {
    use ElementType::*;
    match element {
        Bool => 'b',
        I8 | I16 | I32 | I64 => 'i',
        U8 | U16 | U32 | U64 => 'u',
        F16 | F32 | F64 => 'f',
        BF16 => unreachable!("it is written as {}", element.portable()),
        C64 | C128 => 'c',
    }
}

/// A header's fields, before they are interpreted.
pub struct Fields {
    pub descr: String,
    order: Order,
    shape: Vec<usize>,
    /// Where the data starts.
    length: u64,
}

pub struct Header {
    pub element: ElementType,
    pub layout: Layout,
    pub is_swapped: bool,
    pub length: u64,
}

impl Fields {
    pub fn read(from: &mut dyn Read) -> Result<Self> {
        let mut start = Vec::new();
        from.take(8).read_to_end(&mut start)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => {
                return Err(malformed(format!("npy version {major}.{minor} is not known")));
            }
            _ if start.is_empty() => return Err(malformed("it is empty")),
            _ if start.starts_with(b"PK") => {
                return Err(
                    malformed("it is an npz archive, not an npy file").help("rename it to `.npz`")
                );
            }
            _ => return Err(malformed("it does not start as an npy file does")),
        };
        let mut length = [0; 4];
        from.read_exact(&mut length[..width])?;
        let length = u32::from_le_bytes(length) as usize;
        if length > LONGEST_HEADER {
            return Err(Error::new(
                Code::Limit,
                format!("its header is {length} bytes long, and the limit is {LONGEST_HEADER}"),
            ));
        }
        let mut text = vec![0; length];
        from.read_exact(&mut text)?;
        let text = String::from_utf8_lossy(&text);

        // The header is a Python dictionary, and each value ends at the first `close`.
        let after = |key: &str| {
            ['\'', '"']
                .iter()
                .find_map(|quote| {
                    text.split_once(&format!("{quote}{key}{quote}"))?
                        .1
                        .trim_start()
                        .strip_prefix(':')
                })
                .map(str::trim_start)
        };
        let wrong = |key: &str| {
            malformed(format!("its header has no valid `{key}`: {}", excerpt(text.trim())))
        };
        let descr = match after("descr").ok_or_else(|| wrong("descr"))? {
            list if list.starts_with('[') => {
                return Err(malformed("it holds a record array, whose fields have several types")
                    .help("save one field, as in `np.save(path, a['x'])`"));
            }
            text => text.split(['\'', '"']).nth(1).ok_or_else(|| wrong("descr"))?.to_owned(),
        };
        let order = match after("fortran_order") {
            Some(value) if value.starts_with("True") => Order::ColumnMajor,
            Some(value) if value.starts_with("False") => Order::RowMajor,
            _ => return Err(wrong("fortran_order")),
        };
        let shape = after("shape").and_then(|value| {
            let lengths = value
                .strip_prefix('(')?
                .split_once(')')?
                .0
                .split(',')
                .map(str::trim)
                .filter(|length| !length.is_empty());
            // Python 2 wrote `3L`.
            lengths.map(|length| length.trim_end_matches('L').parse().ok()).collect()
        });
        Ok(Self {
            descr,
            order,
            shape: shape.ok_or_else(|| wrong("shape"))?,
            length: (8 + width + length) as u64,
        })
    }

    pub fn interpret(&self) -> Result<Header> {
        let code = self.descr.trim_start_matches(['<', '>', '|', '=']);
        let element = ElementType::all_portable()
            .find(|&element| code == format!("{}{}", kind(element), element.size()))
            .ok_or_else(|| {
                let what = match code.chars().next() {
                    Some('O') => "an object array",
                    Some('U' | 'S' | 'a') => "strings",
                    Some('M' | 'm') => "dates or durations",
                    Some('V') => "raw bytes, as NumPy saves a type that it lacks, such as bfloat16",
                    _ => "an element type that is not supported",
                };
                malformed(format!("it holds {what} (`{}`)", excerpt(&self.descr)))
                    .help("save it with a numeric type, as in `a.astype(float)`")
            })?;
        let is_swapped =
            self.descr.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' });
        Ok(Header {
            element,
            layout: Layout::checked(&self.shape, self.order)?,
            is_swapped,
            length: self.length,
        })
    }
}

impl Header {
    pub fn ty(&self) -> Type {
        Type::new(self.element, self.layout.shape())
    }

    /// Refuses a header that promises more than the `available` bytes, which include it.
    pub fn require_data(&self, available: u64) -> Result<()> {
        let (promised, held) = (
            self.layout.len() as u128 * self.element.size() as u128,
            available.saturating_sub(self.length),
        );
        if promised <= held.into() {
            return Ok(());
        }
        Err(malformed(format!(
            "its header promises {promised} bytes of {}, and it holds only {held}",
            self.ty()
        ))
        .help("the file may have been cut short"))
    }

    /// Reads the data that follows the header.
    pub fn read_data(&self, from: &mut dyn Read, budget: Budget) -> Result<Array> {
        budget.afford(self.layout.len() as f64 * self.element.size() as f64)?;
        // Pages are touched only as data arrives, so a false promise costs nothing.
        let mut array = Array::blank_in(self.element, self.layout.clone())?;
        from.read_exact(array.storage_mut())?;
        array.normalise(self.is_swapped);
        Ok(array)
    }
}

pub fn read(origin: Origin, request: &Request) -> Result<Content> {
    request.refuse_pick(Format::Npy)?;
    let Origin::File(file) = origin else {
        let has_checksum = matches!(origin, Origin::Gzip(_));
        let mut stream = origin.stream()?;
        let header = Fields::read(&mut stream)?.interpret()?;
        if request.header_only {
            return Ok(Content::Type(header.ty()));
        }
        let array = header.read_data(&mut stream, request.budget)?;
        if has_checksum {
            std::io::copy(&mut stream, &mut std::io::sink())?;
        }
        return Ok(array.into());
    };
    let mut cursor = file.cursor(0);
    let header = Fields::read(&mut cursor)?.interpret()?;
    header.require_data(file.length())?;
    if file.length() <= SMALL_FILE {
        return Ok(header.read_data(&mut cursor, request.budget)?.into());
    }
    // Column-major data is the row-major data of the reversed shape.
    let mut order: Vec<usize> = (0..header.layout.shape().len()).collect();
    if !header.layout.is_row_major() {
        order.reverse();
    }
    let shape: Dims<usize> = order.iter().map(|&axis| header.layout.shape()[axis]).collect();
    Ok(Proxy::of(source(file, header, shape, request.name.clone())?)?.permute(order)?.into())
}

/// The data after a header, as a row-major array of this shape.
pub fn source(
    file: InputFile,
    header: Header,
    shape: Dims<usize>,
    name: Arc<str>,
) -> Result<Arc<dyn Source>> {
    let [grain, _] = grains(header.element, &shape);
    let data = Data(Arc::new(DataFile { file, header, shape, grain, name }));
    let pieces = Proxy::new(data.clone())?;
    pieces.set_cache_limit(0);
    Ok(Arc::new(Reader { data, pieces }))
}

/// The shapes of the pieces that are best read whole, and written whole. Writing costs far more than reading
/// where it is scattered.
pub fn grains(element: ElementType, shape: &[usize]) -> [Dims<usize>; 2] {
    [RUN, 16 * RUN].map(|bytes| row_major_grain(shape, bytes / element.size()))
}

/// Where the runs of adjacent elements in a box of a row-major array start, and their length. A box
/// that takes steps along its last dimension has runs of 1.
fn runs(shape: &[usize], region: &Region) -> (impl Iterator<Item = usize> + Send + use<>, usize) {
    let whole = region
        .iter()
        .zip(shape)
        .rev()
        .take_while(|(stride, length)| stride.count == **length)
        .count();
    let outer = region.len() - whole;
    let outer = outer - usize::from(outer > 0 && region[outer - 1].step == 1);
    let (lengths, region): (Dims<usize>, Dims<Stride>) = (shape.into(), region.into());
    let length = region[outer..].iter().map(|stride| stride.count).product();
    let starts = indices(&counts(&region[..outer])).map(move |index| {
        (0..lengths.len()).fold(0, |position, d| {
            position * lengths[d] + region[d].at(index.get(d).copied().unwrap_or(0))
        })
    });
    (starts, length)
}

struct DataFile {
    file: InputFile,
    header: Header,
    shape: Dims<usize>,
    grain: Dims<usize>,
    name: Arc<str>,
}

/// The data of a file, as chunks that are each one run.
#[derive(Clone)]
struct Data(Arc<DataFile>);

impl Data {
    fn read(&self, region: &Region, threads: Threads) -> Result<Array> {
        let DataFile { file, header, shape, name, .. } = &*self.0;
        let (mut array, size) =
            (Array::blank(header.element, &counts(region))?, header.element.size());
        let (starts, length) = runs(shape, region);
        let offsets = starts.map(|start| header.length + (start * size) as u64);
        let buffers = array.storage_mut::<u8>().chunks_mut(length * size).zip(offsets);
        file.fill(buffers, threads).map_err(|error| error.within(name))?;
        array.normalise(header.is_swapped);
        Ok(array)
    }
}

impl ChunkStore for Data {
    fn element(&self) -> ElementType {
        self.0.header.element
    }

    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    fn chunk_shape(&self) -> &[usize] {
        &self.0.grain
    }

    fn fetch(&self, ids: &[u64]) -> Result<Vec<Array>> {
        ids.iter()
            .map(|&id| {
                self.read(
                    &ranges_of(self, id).into_iter().map(Stride::range).collect::<Dims<_>>(),
                    Threads::ONE,
                )
            })
            .collect()
    }

    fn is_concurrent(&self) -> bool {
        true
    }
}

/// Reads long runs straight into place, and picks short ones out of chunks.
struct Reader {
    data: Data,
    pieces: Proxy,
}

impl Source for Reader {
    fn element(&self) -> ElementType {
        self.data.element()
    }

    fn shape(&self) -> &[usize] {
        self.data.shape()
    }

    fn grain(&self) -> Dims<usize> {
        self.data.0.grain.clone()
    }

    fn is_seekable(&self) -> bool {
        true
    }

    fn read(&self, region: &Region, threads: Threads) -> Result<Array> {
        let length = runs(self.shape(), region).1;
        match length * self.element().size() >= RUN / 8
            || length == counts(region).iter().product::<usize>()
        {
            true => self.data.read(region, threads),
            false => self.pieces.source.read(region, threads),
        }
    }
}

/// A file that is written a box at a time.
pub struct Writer {
    pub file: Arc<File>,
    pub shape: Dims<usize>,
    /// Where the data starts.
    pub start: u64,
}

impl Sink for Writer {
    fn begin(&mut self, element: ElementType, shape: &[usize]) -> Result<Dims<usize>> {
        let bytes = Layout::checked(shape, Order::RowMajor)?.len() as f64 * element.size() as f64;
        require_space(&self.file, bytes)?;
        let header = header(&descr(element), shape);
        write_all_at(&self.file, &header, 0)?;
        (self.shape, self.start) = (shape.into(), header.len() as u64);
        let [_, grain] = grains(element, shape);
        Ok(grain)
    }

    fn write(&mut self, origin: &[usize], block: &Array, _: Threads) -> Result<()> {
        let region: Dims<Stride> = origin
            .iter()
            .zip(block.shape())
            .map(|(&start, &count)| Stride { start, step: 1, count })
            .collect();
        let ((starts, length), size) = (runs(&self.shape, &region), block.element().size());
        // Writes to one file take turns in the kernel, so more threads would only wait.
        for (run, start) in block.bytes().chunks((length * size).max(1)).zip(starts) {
            write_all_at(&self.file, run, self.start + (start * size) as u64)?;
        }
        Ok(())
    }
}

#[cfg(unix)]
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> std::io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
pub fn write_all_at(file: &File, mut bytes: &[u8], mut offset: u64) -> std::io::Result<()> {
    while !bytes.is_empty() {
        let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
        (bytes, offset) = (&bytes[written..], offset + written as u64);
    }
    Ok(())
}

/// Refuses a result that the disk has no room for, before the work of filling it.
pub fn require_space(file: &File, bytes: f64) -> Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(free) = rustix::fs::fstatvfs(file)
        .ok()
        .filter(|disk| disk.f_blocks > 0)
        .map(|disk| disk.f_bavail as f64 * disk.f_frsize as f64)
        && bytes > free
    {
        let (needed, free) =
            (crate::diagnostic::byte_size(bytes), crate::diagnostic::byte_size(free));
        return Err(Error::new(
            Code::Io,
            format!("the result takes {needed}, and the disk has {free} free"),
        )
        .help("a sparse result stays small as `.npz` or `.mtx`"));
    }
    // Only a hint: a file system fills room that it has set aside much faster.
    #[cfg(target_os = "linux")]
    if bytes > 1e6 {
        let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, bytes as u64);
    }
    let _ = (file, bytes);
    Ok(())
}

/// The header for row-major data.
pub fn header(descr: &str, shape: &[usize]) -> Vec<u8> {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    let comma = if shape.len() == 1 { "," } else { "" };
    let text = format!(
        "{{'descr': '{descr}', 'fortran_order': False, 'shape': ({}{comma}), }}",
        lengths.join(", ")
    );
    let length = (text.len() + 11).next_multiple_of(64) - 10;
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{text:<0$}\n", length - 1).as_bytes()]
        .concat()
}

pub fn descr(element: ElementType) -> String {
    let order = if element.size() == 1 {
        '|'
    } else if cfg!(target_endian = "little") {
        '<'
    } else {
        '>'
    };
    format!("{order}{}{}", kind(element), element.size())
}

pub fn write(out: &mut dyn Write, array: &Array) -> Result<()> {
    out.write_all(&header(&descr(array.element()), array.shape()))?;
    Ok(out.write_all(array.to_row_major()?.bytes())?)
}

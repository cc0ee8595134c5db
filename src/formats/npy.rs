//! NumPy's `.npy`, versions 1 to 3.

use std::io::{Read, Write};

use super::origin::read_at;
use super::{Content, Format, Origin, Request, malformed};
use crate::array::{Array, Layout, Order};
use crate::diagnostic::{Code, Error, Result, excerpt};
use crate::kernels::ElementType;
use crate::syntax::Type;

const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: usize = 1 << 20;

/// NumPy's letter for the kind of a type.
pub fn kind(element: ElementType) -> char {
    element.name().chars().next().expect("a type has a name")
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
        let element = ElementType::ALL
            .into_iter()
            .find(|&element| code == format!("{}{}", kind(element), element.size()))
            .ok_or_else(|| {
                let what = match code.chars().next() {
                    Some('O') => "an object array",
                    Some('U' | 'S' | 'a') => "strings",
                    Some('M' | 'm') => "dates or durations",
                    Some('V') => "a record array",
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
    pub fn read_data(&self, from: &mut dyn Read) -> Result<Array> {
        // Pages are touched only as data arrives, so a false promise costs nothing.
        let mut array = Array::blank_in(self.element, self.layout.clone())?;
        from.read_exact(array.storage_mut())?;
        array.normalise(self.is_swapped);
        Ok(array)
    }
}

pub fn read(origin: Origin, request: &Request) -> Result<Content> {
    request.refuse_pick(Format::Npy)?;
    match origin {
        Origin::Stream(mut stream) => {
            let header = Fields::read(&mut stream)?.interpret()?;
            Ok(if request.header_only {
                Content::Type(header.ty())
            } else {
                header.read_data(&mut stream)?.into()
            })
        }
        Origin::File(mut file, length) => {
            let header = Fields::read(&mut file)?.interpret()?;
            header.require_data(length)?;
            if request.header_only {
                return Ok(Content::Type(header.ty()));
            }
            let mut array = Array::blank_in(header.element, header.layout.clone())?;
            read_at(&file, header.length, array.storage_mut(), request.threads)?;
            array.normalise(header.is_swapped);
            Ok(array.into())
        }
    }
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

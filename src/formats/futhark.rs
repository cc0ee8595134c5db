//! Futhark's binary values. Its textual ones are literals, which `text` reads.

use std::io::Write;

use super::malformed;
use crate::array::{Array, Layout, Order};
use crate::diagnostic::Result;
use crate::kernels::ElementType;

/// What a value starts with: a mark, and the version.
pub const MARK: &[u8] = b"b\x02";

/// The value at the start of `bytes`, and its length.
pub fn parse(bytes: &[u8]) -> Result<(Array, usize)> {
    let short = || malformed("a binary value ends inside its header");
    let (&[_, _, rank, ref name @ ..], rest) = bytes.split_first_chunk::<7>().ok_or_else(short)?;
    let name = String::from_utf8_lossy(name);
    let element = ElementType::all_portable()
        .find(|element| element.name() == name.trim() && !element.is_complex());
    let element = element.ok_or_else(|| {
        malformed(format!("a binary value has the unknown type `{}`", name.trim().escape_debug()))
    })?;
    let (lengths, data) = rest.split_at_checked(8 * usize::from(rank)).ok_or_else(short)?;
    let shape: Vec<usize> = lengths
        .as_chunks()
        .0
        .iter()
        .map(|&length| usize::try_from(u64::from_le_bytes(length)).unwrap_or(usize::MAX))
        .collect();
    let promised = Layout::checked(&shape, Order::RowMajor)?.len() as u128 * element.size() as u128;
    if promised > data.len() as u128 {
        return Err(malformed(format!(
            "a binary value promises {promised} bytes, and only {} follow",
            data.len()
        ))
        .help("the file may have been cut short"));
    }
    Ok((
        Array::from_le_bytes(element, shape, &data[..promised as usize])?,
        bytes.len() - data.len() + promised as usize,
    ))
}

/// A complex value gets a last dimension of 2.
pub fn write(out: &mut dyn Write, array: &Array) -> Result<()> {
    let array = array.as_pairs()?.to_row_major()?;
    out.write_all(
        &[MARK, &[array.rank() as u8], format!("{:>4}", array.element().name()).as_bytes()]
            .concat(),
    )?;
    array.shape().iter().try_for_each(|&length| out.write_all(&(length as u64).to_le_bytes()))?;
    Ok(if cfg!(target_endian = "little") {
        out.write_all(array.bytes())
    } else {
        out.write_all(&array.to_le_bytes()?)
    }?)
}

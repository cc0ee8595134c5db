//! The fast way to read the numbers that fill most files: short decimals, taken eight digits at a time.

use std::hint::select_unpredictable as pick;

use crate::kernels::ElementType;

const TENS: [u32; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The value and the number of the digits that start eight bytes.
#[inline(always)]
fn digits(bytes: &[u8; 8]) -> (i64, usize) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let bytes = u64::from_le_bytes(*bytes) ^ (EACH * 0x30);
    let count = ((bytes | bytes.wrapping_add(EACH * 0x76)) & (EACH * 0x80)).trailing_zeros() / 8;
    // Each multiplication joins neighbours: digits to pairs, pairs to fours, and those to one number.
    let pairs = (bytes.unbounded_shl(64 - 8 * count).wrapping_mul(10 << 8 | 1) >> 8)
        & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    ((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, count as usize)
}

/// The integer of up to 16 digits at the start of `text`, and its length. There is none near the end of the text.
#[inline(always)]
pub fn integer(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(*text.first()? == b'-');
    let (mut value, mut count) = digits(text[sign..].first_chunk()?);
    if count == 8 {
        let (low, more) = digits(text[sign + 8..].first_chunk()?);
        (value, count) = (value * i64::from(TENS[more]) + low, count + more);
    }
    (count > 0).then_some((pick(sign == 1, -value, value), sign + count))
}

/// The number at the start of `text` and its length, if it has fewer than eight digits on each side of the point.
/// Both sides of the division are then exact, so it rounds just once.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<(f64, usize)> {
    let text: &[u8; 24] = text.first_chunk()?;
    let sign = usize::from(text[0] == b'-');
    let (whole, count) = match text[sign..] {
        [digit @ b'0'..=b'9', b'.', ..] => (i64::from(digit - b'0'), 1),
        _ => digits(text[sign..].first_chunk()?),
    };
    let point = sign + count;
    let (fraction, places, length) = match text[point] {
        b'.' => text[point + 1..]
            .first_chunk()
            .map(digits)
            .map(|(value, places)| (value, places, point + 1 + places))?,
        _ => (0, 0, point),
    };
    if !(1..8).contains(&count) || places == 8 || text[length] | 0x20 == b'e' {
        return None;
    }
    let magnitude = (whole * i64::from(TENS[places]) + fraction) as f64 / f64::from(TENS[places]);
    Some((f64::from_bits(magnitude.to_bits() | (sign as u64) << 63), length))
}

/// Reads the plain number at the start of `text` into `slot`, and returns its length. Any other number, and any
/// type but the commonest, gives 0 and is left to `number::parse`.
#[inline(always)]
pub fn read_plain(text: &[u8], element: ElementType, slot: &mut [u8]) -> usize {
    #[inline(always)]
    fn store<T: bytemuck::Pod>(slot: &mut [u8], number: Option<(T, usize)>) -> usize {
        number.map_or(0, |(value, length)| {
            slot[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
            length
        })
    }
    match element {
        ElementType::F64 => match short_decimal(text) {
            None => store(slot, fast_float2::parse_partial::<f64, _>(text).ok()),
            short => store(slot, short),
        },
        ElementType::F32 => store(slot, fast_float2::parse_partial::<f32, _>(text).ok()),
        ElementType::I64 => store(slot, integer(text)),
        _ => 0,
    }
}

#[test]
fn plain_numbers_read_as_the_standard_library_reads_them() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let mut run =
            |most: usize| (0..rng.usize(..most)).map(|_| rng.digit(10)).collect::<String>();
        let (whole, fraction) = (run(9) + &run(7) + "7", run(11));
        let sign = ["", "-"][rng.usize(..2)];
        let number = match rng.u8(..4) {
            0 => format!("{sign}{whole}.{fraction}"),
            1 => format!("{sign}{whole}.{fraction}E{:+}", rng.i32(-30..8)),
            2 => format!("{sign}0.{fraction}"),
            _ => format!("{sign}{whole}"),
        };
        let (text, mut slot) = (format!("{number},{:24}", 1), [0; 8]);
        assert_eq!(read_plain(text.as_bytes(), ElementType::F64, &mut slot), number.len());
        assert_eq!(slot, number.parse::<f64>().unwrap().to_ne_bytes(), "{number}");
        if let Ok(value) = number.parse::<i64>() {
            assert_eq!(integer(text.as_bytes()), Some((value, number.len())));
        }
    }
}

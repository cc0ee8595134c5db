//! How single numbers are spelled, in programs and in every text format.

use num_complex::Complex64;

use crate::kernels::{ElementType, Number, Scalar};

/// The type that the spelling of a number asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spelling {
    pub element: ElementType,
    pub suffixed: bool,
}

/// Splits a suffix such as `i32` off a number, or the `f32.` off `f32.nan`.
fn split_suffix(text: &[u8]) -> (&[u8], Option<ElementType>) {
    let named = |name: &[u8]| ElementType::named(str::from_utf8(name).ok()?);
    let float_named = |name: &[u8]| named(name).filter(|element| element.is_float());
    if let (Some([b'.', rest @ ..]), Some(element)) =
        (text.get(3..), text.get(..3).and_then(float_named))
        && matches!(rest, b"inf" | b"nan")
    {
        return (rest, Some(element));
    }
    if let [b'-', b'f', _, _, b'.', b'i', b'n', b'f'] = text
        && let Some(element) = float_named(&text[1..4])
    {
        return (b"-inf", Some(element));
    }
    let is_hexadecimal = text.starts_with(b"0x") || text.starts_with(b"-0x");
    if let (Some(number), false) = (text.strip_suffix(b"bf16"), is_hexadecimal) {
        return (number, Some(ElementType::BF16));
    }
    let digits = text.iter().rev().take(4).take_while(|byte| byte.is_ascii_digit()).count();
    let (number, suffix) = text.split_at(text.len().saturating_sub(digits + 1));
    match suffix {
        [b'f', _, ..] if is_hexadecimal => (text, None),
        [b'i' | b'u' | b'f' | b'c', _, ..] if truth(number).is_none() => {
            named(suffix).map_or((text, None), |element| (number, Some(element)))
        }
        _ => (text, None),
    }
}

/// An integer in decimal, or in Futhark's `0x` and `0b` forms.
pub fn whole(text: &[u8]) -> Option<i128> {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    if (1..=18).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) {
        return Some(
            sign * i128::from(
                digits.iter().fold(0u64, |value, digit| value * 10 + u64::from(digit - b'0')),
            ),
        );
    }
    let (radix, digits) = match digits {
        [b'0', b'x', digits @ ..] if !digits.is_empty() => (16, digits),
        [b'0', b'b', digits @ ..] if !digits.is_empty() => (2, digits),
        [b'0'..=b'9', ..] => (10, digits),
        _ => return None,
    };
    let mut digits =
        digits.iter().filter(|&&byte| byte != b'_').map(|&byte| char::from(byte).to_digit(radix));
    // Saturating keeps a huge integer out of every type's range.
    digits
        .try_fold(0i128, |value, digit| {
            Some(value.saturating_mul(radix.into()).saturating_add(digit?.into()))
        })
        .map(|value| sign * value)
}

fn float<T: fast_float2::FastFloat>(text: &[u8]) -> Option<T> {
    let is_grouping =
        |pair: &[u8]| pair[1] != b'_' || pair[0] == b'_' || pair[0].is_ascii_hexdigit();
    fast_float2::parse(text).ok().or_else(|| match text {
        b"null" => fast_float2::parse("nan").ok(),
        _ if text.contains(&b'_') && text.windows(2).all(is_grouping) && text[0] != b'_' => {
            float(&text.iter().copied().filter(|&byte| byte != b'_').collect::<Vec<_>>())
        }
        // Fortran's `1.0D+00`.
        _ if text.contains(&b'.') => fast_float2::parse(
            text.iter()
                .map(|&byte| if byte | 0x20 == b'd' { b'e' } else { byte })
                .collect::<Vec<_>>(),
        )
        .ok(),
        _ => fast_float2::parse(whole(text)?.to_string()).ok(),
    })
}

/// The real and imaginary parts of `2i`, `1+2i` or Python's `(1+2j)`.
fn parts(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b"(").and_then(|text| text.strip_suffix(b")")).unwrap_or(text);
    let text = text.strip_suffix(b"i").or(text.strip_suffix(b"j"))?;
    let sign =
        (1..text.len()).rfind(|&k| b"+-".contains(&text[k]) && !b"eE".contains(&text[k - 1]));
    Some(sign.map_or((b"0", text), |sign| text.split_at(sign)))
}

/// The type of the number that `text` spells, if it spells one.
pub fn spelling(text: &[u8]) -> Option<Spelling> {
    let (number, suffix) = split_suffix(text);
    let element = match whole(number) {
        Some(whole) if whole > u64::MAX.into() || whole < i64::MIN.into() => ElementType::F64,
        Some(whole) if whole > i64::MAX.into() => ElementType::U64,
        Some(_) => ElementType::I64,
        None if float::<f64>(number).is_some() => ElementType::F64,
        None if truth(number).is_some() => ElementType::Bool,
        None => parse(number, ElementType::C128)?.element(),
    };
    Some(Spelling { element: suffix.unwrap_or(element), suffixed: suffix.is_some() })
}

pub fn truth(text: &[u8]) -> Option<bool> {
    match text {
        b"true" | b"True" | b"TRUE" => Some(true),
        b"false" | b"False" | b"FALSE" => Some(false),
        _ => None,
    }
}

/// The number that `text` spells, if `element` can hold it. Floats are rounded once.
pub fn parse(text: &[u8], element: ElementType) -> Option<Scalar> {
    let text = split_suffix(text).0;
    let real = |text| match element.part() {
        ElementType::F32 => float::<f32>(text).map(f64::from),
        _ => float::<f64>(text),
    };
    let number = match element {
        _ if element.is_float() => Number::Float(real(text)?),
        _ if element.is_complex() => {
            let (re, im) = parts(text).unwrap_or((text, b"0"));
            Number::Complex(Complex64::new(real(re)?, real(im)?))
        }
        _ => Number::Whole(whole(text).or(truth(text).map(i128::from)).or_else(|| {
            // `3.0` and `1e3` are whole, as long as an `f64` tells integers apart.
            float::<f64>(text)
                .filter(|float| float.fract() == 0.0 && float.abs() < 2f64.powi(53))
                .map(|float| float as i128)
        })?),
    };
    Scalar::new(element, number)
}

/// The narrowest type that holds numbers of two unsuffixed spellings.
pub fn join(a: ElementType, b: ElementType) -> Option<ElementType> {
    use ElementType::*;
    let rank = |element| [I64, U64, F64, C128].iter().position(|&known| known == element);
    if a == b { Some(a) } else { Some(if rank(a)? > rank(b)? { a } else { b }) }
}

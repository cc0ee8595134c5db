//! Boolean matrices whose rows are packed into 64-bit words, lowest bit first.

use super::{Isa, Threads};

/// Rows per task.
const BAND: usize = 128;

/// Packs bytes that are 0 or 1.
pub fn pack(bytes: &[u8], words: &mut [u64]) {
    for (word, bytes) in words.iter_mut().zip(bytes.chunks(64)) {
        let mut padded = [0; 64];
        padded[..bytes.len()].copy_from_slice(bytes);
        // The multiplication gathers the lowest bit of eight bytes in the highest byte.
        let gather =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        *word = padded.as_chunks().0.iter().rfold(0, |word, eight| word << 8 | gather(eight));
    }
}

pub fn unpack(words: &[u64], bytes: &mut [u8]) {
    for (word, bytes) in words.iter().zip(bytes.chunks_mut(64)) {
        let spread = word.to_le_bytes().map(|eight| {
            let isolated = (u64::from(eight) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
            (((isolated + 0x7f7f_7f7f_7f7f_7f7f) >> 7) & 0x0101_0101_0101_0101).to_le_bytes()
        });
        bytes.copy_from_slice(&spread.as_flattened()[..bytes.len()]);
    }
}

#[inline(always)]
fn include(row: &mut [u64], other: &[u64]) {
    row.iter_mut().zip(other).for_each(|(word, other)| *word |= other);
}

/// Warshall's transitive closure, 64 pivots at a time. Column `c` leads to row `row_of[c]`, and
/// columns past the end of `row_of` lead nowhere.
pub fn close(isa: Isa, threads: Threads, matrix: &mut [u64], width: usize, row_of: &[usize]) {
    let threads = threads.for_work(matrix.len());
    let mut pivots = vec![0; 64 * width];
    for (word, rows) in row_of.chunks(64).enumerate() {
        for (pivot, &row) in pivots.chunks_mut(width).zip(rows) {
            pivot.copy_from_slice(&matrix[row * width..][..width]);
        }
        for k in 0..rows.len() {
            let through = pivots[k * width..][..width].to_vec();
            let reaching = pivots.chunks_mut(width).filter(|pivot| pivot[word] >> k & 1 == 1);
            reaching.for_each(|pivot| include(pivot, &through));
        }
        let in_use = u64::MAX >> (64 - rows.len());
        threads.each(matrix.chunks_mut(BAND * width), |band| {
            isa.vectorize(
                #[inline(always)]
                || {
                    for row in band.chunks_mut(width) {
                        let mut left = row[word] & in_use;
                        while left != 0 {
                            let pivot = &pivots[left.trailing_zeros() as usize * width..][..width];
                            include(row, pivot);
                            // A closed pivot already holds the rows of the pivots that it reaches.
                            left &= (left - 1) & !pivot[word];
                        }
                    }
                },
            );
        });
    }
}

/// Adds to each row of `out` the rows of `right` that the same row of `left` names. Bits of `left`
/// past the last row of `right` name nothing.
pub fn multiply(
    isa: Isa,
    threads: Threads,
    (out, out_width): (&mut [u64], usize),
    (left, left_width): (&[u64], usize),
    (right, right_width): (&[u64], usize),
) {
    if out.is_empty() || left.is_empty() || right.is_empty() {
        return;
    }
    let threads = threads.for_work(left.len().saturating_mul(out_width));
    let bands = out.chunks_mut(BAND * out_width).zip(left.chunks(BAND * left_width));
    threads.each(bands, |(out, left)| {
        isa.vectorize(
            #[inline(always)]
            || {
                // Word by word, so that 64 rows of `right` stay in the cache for the whole band.
                for (word, others) in right.chunks(64 * right_width).take(left_width).enumerate() {
                    let in_use = u64::MAX >> (64 - others.len() / right_width);
                    for (row, names) in out.chunks_mut(out_width).zip(left.chunks(left_width)) {
                        let mut names = names[word] & in_use;
                        while names != 0 {
                            include(
                                row,
                                &others[names.trailing_zeros() as usize * right_width..]
                                    [..right_width],
                            );
                            names &= names - 1;
                        }
                    }
                }
            },
        );
    });
}

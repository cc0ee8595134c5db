//! Runs [`Routine::Put`](crate::ops::Routine::Put).

use super::jobs::Slots;
use crate::array::{Array, Order};
use crate::diagnostic::Result;
use crate::schedule::Place;

/// The array to update: the first argument itself if nothing else has or needs it, and otherwise a copy.
pub fn own_copy(slots: &mut Slots, places: &[Place], is_last_use: bool) -> Result<Array> {
    let (slot, mut array) = (places[0].slot, slots.packed(&places[0]));
    if is_last_use && places[1..].iter().all(|place| place.slot != slot) {
        slots.0[slot] = None;
    }
    if array.is_sole_owner() { Ok(array) } else { array.copied_to(Order::RowMajor) }
}

/// Copies each slice of `values` along `axis` to its position in `array`, in order.
pub fn put(array: &mut Array, axis: usize, positions: &Array, values: &Array) {
    let (length, count) = (array.shape()[axis], positions.shape()[axis]);
    let size = values.bytes().len() / positions.len();
    let lanes = array.storage_mut::<u8>().chunks_mut(length * size);
    let updates = positions.values::<i64>().chunks(count).zip(values.bytes().chunks(count * size));
    for (lane, (positions, values)) in lanes.zip(updates) {
        for (&position, slice) in positions.iter().zip(values.chunks(size)) {
            lane[position as usize * size..][..size].copy_from_slice(slice);
        }
    }
}

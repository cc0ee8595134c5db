//! Arrays in memory: their layout, their storage and their views.

mod bit_matrix;
mod buffer;
mod chunks;
mod dense;
mod layout;
#[cfg(feature = "ndarray")]
mod ndarray;
mod nested;
mod nonzero;
mod proxy;
pub(crate) mod region;
mod synced;
mod text;
mod vectors;
mod view_mut;

pub use bit_matrix::{BitMatrix, Padding};
pub(crate) use buffer::{Buffer, release_idle_memory};
pub use chunks::ChunkStore;
pub(crate) use chunks::ranges_of;
pub use dense::Array;
pub(crate) use layout::Dims;
pub use layout::{Layout, MAX_RANK, Order};
pub use nested::Nested;
pub use proxy::Proxy;
pub(crate) use region::{Region, Sink, Source, Stride};
pub use synced::{Contents, Location, SyncedArray, Transfer};
pub(crate) use synced::{Device, Resident};
pub(crate) use text::{Notation, shape_text};
pub use view_mut::ViewMut;

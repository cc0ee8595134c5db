//! The dense array: shared storage under a layout.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::{Pod, checked};

use super::{Buffer, Layout, Order, ViewMut, shape_text};
use crate::diagnostic::{Code, Error, Result, count};
use crate::kernels::{self, Element, ElementType, Isa, Loop, Nest, Scalar};

/// An array of any element type and rank.
///
/// Clones and views share storage and take constant time. A write to shared storage copies it first,
/// so no other holder ever sees a change.
///
/// ```
/// use dimstack::Array;
///
/// let matrix = Array::from_vec([2, 3], vec![1, 2, 3, 4, 5, 6])?;
/// let view = matrix.permute([1, 0])?.subset(0, 1.., 1)?;
/// assert_eq!(view.to_string(), "[[2, 5], [3, 6]]");
/// assert_eq!(view.project(1, 0)?.to_vec::<i32>()?, [2, 3]);
/// assert!(view.shares_storage(&matrix));
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    buffer: Arc<Buffer>,
    element: ElementType,
    layout: Layout,
    derived: bool,
}

impl Array {
    /// An array that takes over `values`, which are in row-major order.
    pub fn from_vec<T: Element>(shape: impl AsRef<[usize]>, values: Vec<T>) -> Result<Self> {
        Self::from_vec_in(Order::RowMajor, shape, values)
    }

    /// An array that takes over `values`, which are in the given order.
    ///
    /// ```
    /// use dimstack::{Array, Order};
    ///
    /// let matrix = Array::from_vec_in(Order::ColumnMajor, [2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(matrix.to_string(), "[[1, 3], [2, 4]]");
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn from_vec_in<T: Element>(
        order: Order,
        shape: impl AsRef<[usize]>,
        values: Vec<T>,
    ) -> Result<Self> {
        let layout = Layout::checked(shape.as_ref(), order)?;
        if layout.len() != values.len() {
            let (shape, needed) = (shape_text(layout.shape()), count(layout.len(), "value"));
            return Err(Error::new(
                Code::Shape,
                format!("the shape {shape} needs {needed}, not {}", values.len()),
            ));
        }
        Ok(Self::from_parts(Buffer::from_vec(values), T::TYPE, layout))
    }

    /// A row-major array from the little-endian bytes of its elements, as a chunk record holds them.
    pub fn from_le_bytes(
        element: ElementType,
        shape: impl AsRef<[usize]>,
        bytes: &[u8],
    ) -> Result<Self> {
        let layout = Layout::checked(shape.as_ref(), Order::RowMajor)?;
        if layout.len().checked_mul(element.size()) != Some(bytes.len()) {
            return Err(Error::new(
                Code::Shape,
                format!(
                    "{} bytes are not {} of {element}",
                    bytes.len(),
                    shape_text(layout.shape())
                ),
            ));
        }
        let mut array = Self::blank_in(element, layout)?;
        array.storage_mut().copy_from_slice(bytes);
        array.normalise(cfg!(target_endian = "big"));
        Ok(array)
    }

    /// The little-endian bytes of the elements, in row-major order.
    pub fn to_le_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = self.to_row_major()?.bytes().to_vec();
        if cfg!(target_endian = "big") {
            bytes.chunks_exact_mut(self.element.part().size()).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }

    /// A row-major array of zeros.
    pub fn zeros(element: ElementType, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::full(shape, Scalar::zero(element))
    }

    /// A row-major array whose every element is `value`.
    pub fn full(shape: impl AsRef<[usize]>, value: impl Into<Scalar>) -> Result<Self> {
        Self::full_in(Order::RowMajor, shape, value)
    }

    /// An array, stored in the given order, whose every element is `value`.
    pub fn full_in(
        order: Order,
        shape: impl AsRef<[usize]>,
        value: impl Into<Scalar>,
    ) -> Result<Self> {
        let value = value.into();
        let mut array = Self::blank_in(value.element(), Layout::checked(shape.as_ref(), order)?)?;
        array.overwrite(value);
        Ok(array)
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The length of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some dimension has length 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where the elements lie in the storage.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether this is a view of another array rather than an original.
    pub fn is_derived(&self) -> bool {
        self.derived
    }

    /// Whether the two arrays use the same storage.
    pub fn shares_storage(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
    }

    /// The view whose dimension `i` is dimension `order[i]` of this array.
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self.view(self.layout.permute(order.as_ref())?))
    }

    /// The view of every `step`th position of `range` along `dimension`. A negative step runs
    /// backwards from the range's last position.
    pub fn subset(
        &self,
        dimension: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        Ok(self.view(self.layout.subset(dimension, range, step)?))
    }

    /// The view at one position of `dimension`, which it no longer has.
    pub fn project(&self, dimension: usize, index: usize) -> Result<Self> {
        Ok(self.view(self.layout.project(dimension, index)?))
    }

    /// The element at `index`.
    pub fn get<T: Element>(&self, index: impl AsRef<[usize]>) -> Result<T> {
        self.require(T::TYPE)?;
        Ok(self.read(self.layout.position(index.as_ref())?))
    }

    /// Replaces the element at `index`.
    pub fn set<T: Element>(&mut self, index: impl AsRef<[usize]>, value: T) -> Result<()> {
        self.view_mut()?.set(index, value)
    }

    /// A view through which this array can be written. Shared storage is copied first.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        if Arc::get_mut(&mut self.buffer).is_none() {
            *self = self.copied_to(Order::RowMajor)?;
        }
        Ok(ViewMut::new(self))
    }

    /// The elements in logical order.
    pub fn iter<T: Element>(&self) -> Result<impl ExactSizeIterator<Item = T>> {
        self.require(T::TYPE)?;
        Ok(self.layout.positions().map(|position| self.read(position)))
    }

    /// The elements in logical order, whatever their type.
    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> {
        self.layout.positions().map(|position| self.scalar_at(position))
    }

    /// The elements in logical order, in a new vector.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        match self.as_slice() {
            Some(values) => Ok(values.to_vec()),
            None => Ok(self.iter()?.collect()),
        }
    }

    /// The elements, if they have the type `T` and are row-major, as every program's result is.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (T::TYPE == self.element && self.layout.is_row_major()).then(|| self.typed(self.bytes()))
    }

    /// The longest runs of storage that hold only this array's elements, in storage order.
    ///
    /// ```
    /// let matrix = dimstack::Array::from_vec([2, 3], vec![1, 2, 3, 4, 5, 6])?;
    /// let right = matrix.subset(1, 1.., 1)?;
    /// assert_eq!(right.fragments::<i32>()?.collect::<Vec<_>>(), [[2, 3], [5, 6]]);
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn fragments<T: Element>(&self) -> Result<impl Iterator<Item = &[T]>> {
        self.require(T::TYPE)?;
        let bytes = self.buffer.bytes();
        Ok(self
            .layout
            .fragments()
            .map(|run| self.typed(&bytes[run.start * size_of::<T>()..run.end * size_of::<T>()])))
    }

    pub(super) fn require(&self, element: ElementType) -> Result<()> {
        if element == self.element {
            return Ok(());
        }
        Err(Error::new(
            Code::ElementType,
            format!("the array holds {}, not {element}", self.element),
        ))
    }

    fn typed<'a, T: Element>(&self, bytes: &'a [u8]) -> &'a [T] {
        if bytes.is_empty() { &[] } else { checked::cast_slice(bytes) }
    }

    fn read<T: Element>(&self, position: usize) -> T {
        *checked::from_bytes(&self.buffer.bytes()[position * size_of::<T>()..][..size_of::<T>()])
    }
}

/// What the engine and the file formats need.
impl Array {
    /// `layout` must lie within `buffer`.
    pub(crate) fn from_parts(buffer: Buffer, element: ElementType, layout: Layout) -> Self {
        Self { buffer: Arc::new(buffer), element, layout, derived: false }
    }

    /// A row-major array with arbitrary contents, all of which the caller overwrites.
    pub(crate) fn blank(element: ElementType, shape: &[usize]) -> Result<Self> {
        Self::blank_in(element, Layout::packed(shape, Order::RowMajor)?)
    }

    /// The same, for any packed layout.
    pub(crate) fn blank_in(element: ElementType, layout: Layout) -> Result<Self> {
        Ok(Self::from_parts(
            Buffer::new(layout.len().saturating_mul(element.size()))?,
            element,
            layout,
        ))
    }

    /// [`Array::from_le_bytes`], which takes over bytes that need no change.
    #[cfg(feature = "zarr")]
    pub(crate) fn from_le_vec(
        element: ElementType,
        shape: &[usize],
        bytes: Vec<u8>,
    ) -> Result<Self> {
        let layout = Layout::checked(shape, Order::RowMajor)?;
        if !bytes.as_ptr().cast::<u64>().is_aligned()
            || layout.len().checked_mul(element.size()) != Some(bytes.len())
        {
            return Self::from_le_bytes(element, shape, &bytes);
        }
        let mut array = Self::from_parts(Buffer::from_vec(bytes), element, layout);
        array.normalise(cfg!(target_endian = "big"));
        Ok(array)
    }

    pub(crate) fn vector<T: Element>(values: Vec<T>) -> Self {
        Self::from_vec([values.len()], values).expect("a vector has its own length")
    }

    /// `layout` must be derived from this array's own.
    pub(crate) fn view(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), element: self.element, layout, derived: true }
    }

    /// The whole storage, as a vector.
    pub(crate) fn storage(&self) -> Self {
        let length = self.buffer.bytes().len() / self.element.size();
        self.view(Layout::packed(&[length], Order::RowMajor).expect("storage fits in memory"))
    }

    /// This row-major array under another shape of the same volume.
    pub(crate) fn reshaped(self, shape: &[usize]) -> Self {
        Self {
            layout: self.layout.reshape(shape).expect("a row-major array of the same volume"),
            ..self
        }
    }

    pub(crate) fn into_original(self) -> Self {
        Self { derived: false, ..self }
    }

    pub(crate) fn copied_to(&self, order: Order) -> Result<Self> {
        let layout = Layout::packed(self.shape(), order)?;
        let mut copy = Self::blank_in(self.element, layout.clone())?;
        copy.write(&layout, self);
        Ok(copy)
    }

    /// This array, or a copy if it is not row-major.
    pub(crate) fn to_row_major(&self) -> Result<Self> {
        if self.layout.is_row_major() { Ok(self.clone()) } else { self.copied_to(Order::RowMajor) }
    }

    /// The address of the first element.
    pub(crate) fn start(&self) -> *mut u8 {
        self.buffer.start().wrapping_add(self.layout.offset().wrapping_mul(self.element.size()))
    }

    /// The bytes of a row-major array.
    pub(crate) fn bytes(&self) -> &[u8] {
        assert!(self.layout.is_row_major());
        let size = self.element.size();
        if self.is_empty() {
            &[]
        } else {
            &self.buffer.bytes()[self.layout.offset() * size..][..self.len() * size]
        }
    }

    /// The elements of a row-major array, as any plain type that their bytes fill.
    pub(crate) fn values<T: Pod>(&self) -> &[T] {
        if self.is_empty() { &[] } else { bytemuck::cast_slice(self.bytes()) }
    }

    /// Whether it is row-major, fills its storage and shares it with nothing, so that it can be changed in place.
    pub(crate) fn is_sole_owner(&mut self) -> bool {
        self.layout.is_row_major()
            && self.len() * self.element.size() == self.buffer.bytes().len()
            && Arc::get_mut(&mut self.buffer).is_some()
    }

    /// The whole storage of an array that is not shared.
    pub(crate) fn storage_mut<T: Pod>(&mut self) -> &mut [T] {
        Arc::get_mut(&mut self.buffer).expect("storage that is not shared").values_mut()
    }

    /// Makes the values of an array that has just been read valid here: in this machine's byte order,
    /// and 0 or 1 for `bool`.
    pub(crate) fn normalise(&mut self, is_swapped: bool) {
        let element = self.element;
        match element.part().size() {
            1 if element == ElementType::Bool => {
                self.storage_mut::<u8>().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0))
            }
            size if is_swapped => {
                self.storage_mut::<u8>().chunks_exact_mut(size).for_each(<[u8]>::reverse)
            }
            _ => {}
        }
    }

    /// Fills the whole storage of an array that is not shared with a value of its type.
    pub(crate) fn overwrite(&mut self, value: Scalar) {
        for_size!(self.element, T => self.storage_mut::<T>().fill(*bytemuck::from_bytes(value.bytes())));
    }

    /// The elements of this row-major array from `first` on, under another shape.
    pub(crate) fn part(&self, first: usize, shape: &[usize]) -> Self {
        let length = shape.iter().product::<usize>();
        let part = self.clone().reshaped(&[self.len()]).subset(0, first..first + length, 1);
        Self {
            derived: self.derived || length < self.len(),
            ..part.expect("a part lies within its array").reshaped(shape)
        }
    }

    pub(crate) fn scalar_at(&self, position: usize) -> Scalar {
        let size = self.element.size();
        Scalar::from_bytes(self.element, &self.buffer.bytes()[position * size..][..size])
    }

    /// The first element.
    pub(crate) fn first(&self) -> Option<Scalar> {
        (!self.is_empty()).then(|| self.scalar_at(self.layout.offset()))
    }

    /// Copies `source` to the place in this unshared array that `place`, a layout derived from its
    /// own, describes. `source` has this array's type, and the place's shape or none.
    pub(crate) fn write(&mut self, place: &Layout, source: &Self) {
        assert!(Arc::get_mut(&mut self.buffer).is_some());
        // SAFETY: nothing else has this storage.
        unsafe { self.write_shared(place, source) };
    }

    /// # Safety
    ///
    /// As for [`Array::write`], and nothing else may use that place meanwhile.
    pub(super) unsafe fn write_shared(&self, place: &Layout, source: &Self) {
        assert!(
            source.element == self.element
                && (source.rank() == 0 || source.shape() == place.shape())
        );
        if place.len() == 0 {
            return;
        }
        let size = self.element.size();
        let mut loops: Vec<Loop> = (0..place.shape().len())
            .map(|d| Loop {
                length: place.shape()[d],
                strides: [
                    place.strides()[d],
                    source.layout.strides().get(d).copied().unwrap_or(0),
                    0,
                    0,
                ],
            })
            .filter(|dimension| dimension.length > 1)
            .collect();
        loops.sort_by_key(|dimension| std::cmp::Reverse(dimension.strides[0].abs()));
        let nest = Nest::for_copy(loops, size);
        let out = self.buffer.start().wrapping_add(place.offset() * size);
        let mut block = nest.block([out, source.start(), out, out]);
        // SAFETY: both layouts lie within their storage, and the caller has the place to itself.
        unsafe { nest.run(kernels::copy(Isa::best(), self.element), &mut block) };
    }
}

impl<T: Element> From<T> for Array {
    fn from(value: T) -> Self {
        Scalar::from(value).into()
    }
}

impl From<Scalar> for Array {
    fn from(value: Scalar) -> Self {
        Self::full([], value).expect("one element fits")
    }
}

impl<T: Element> From<Vec<T>> for Array {
    fn from(values: Vec<T>) -> Self {
        Self::vector(values)
    }
}

/// Arrays are equal when their types, shapes and values are. Layouts do not matter.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        (self.element, self.shape()) == (other.element, other.shape())
            && self.scalars().zip(other.scalars()).all(|(a, b)| a.number() == b.number())
    }
}

/// Shows the layout, not the values.
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array")
            .field("element", &format_args!("{}", self.element))
            .field("offset", &self.layout.offset())
            .field("shape", &self.shape())
            .field("strides", &self.layout.strides())
            .field("derived", &self.derived)
            .finish()
    }
}

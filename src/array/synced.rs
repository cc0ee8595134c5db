//! One value with cached copies, by element type and by where they live.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use super::{Array, Layout, Order, ViewMut, shape_text};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Scalar, lock};

/// An array on a device, which frees it when the last reference goes.
pub type Resident = Arc<dyn Any + Send + Sync>;

/// Somewhere other than this process that can hold arrays.
pub trait Device: Send + Sync {
    fn upload(self: Arc<Self>, array: &Array) -> Result<Resident>;
    fn download(&self, resident: &Resident) -> Result<Array>;
}

/// Where a copy lives: in this process, or in a [`RunningProgram`](crate::RunningProgram).
#[derive(Clone, Default)]
pub struct Location(pub(crate) Option<Arc<dyn Device>>);

impl Location {
    /// This process's own memory.
    pub const HOST: Self = Self(None);
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        let address =
            |location: &Self| location.0.as_ref().map(|device| Arc::as_ptr(device).cast::<()>());
        address(self) == address(other)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "device" } else { "host" })
    }
}

/// Whether a copy that is about to be written must first get the present values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// It must.
    Keep,
    /// It need not, because all of it will be overwritten. It may start as zeros.
    Overwrite,
}

#[derive(Clone)]
enum Stored {
    Host(Array),
    Device(Arc<dyn Device>, Resident),
}

impl Stored {
    fn location(&self) -> Location {
        match self {
            Self::Host(_) => Location::HOST,
            Self::Device(device, _) => Location(Some(device.clone())),
        }
    }
}

#[derive(Default)]
struct State {
    /// All are current. The head comes first, and the others were made from it.
    copies: Vec<(ElementType, Stored)>,
    /// A value that every element has, and no copy holds yet.
    pending: Option<Scalar>,
    /// For a child, its parent's count when the copies were made.
    modifications: u64,
}

struct Shared {
    shape: Vec<usize>,
    /// The type that it has until it is first written.
    element: ElementType,
    parent: Option<(SyncedArray, Range<usize>)>,
    state: Mutex<State>,
}

/// One value with cached copies for each element type and [`Location`]. Clones are the same value.
///
/// As the input of repeated runs it is converted and uploaded only once for each change.
///
/// ```
/// use dimstack::{Array, Contents, ElementType::*, SyncedArray};
///
/// let synced = SyncedArray::new(Array::from(vec![1u8, 2]));
/// assert_eq!(synced.get(F32)?.to_vec::<f32>()?, [1.0, 2.0]);
/// assert_eq!(synced.copies().len(), 2);
///
/// synced.write(F32, Contents::Keep, |mut view| view.set([0], 7f32))?;
/// assert_eq!((synced.copies().len(), synced.get(U8)?.to_vec::<u8>()?), (1, vec![7, 2]));
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone)]
pub struct SyncedArray(Arc<Shared>);

impl SyncedArray {
    /// A value whose head is `array`.
    pub fn new(array: Array) -> Self {
        Self::with(
            array.element(),
            array.shape().into(),
            State { copies: vec![(array.element(), Stored::Host(array))], ..State::default() },
        )
    }

    /// Zeros that take no memory until they are used.
    pub fn zeros(element: ElementType, shape: impl AsRef<[usize]>) -> Result<Self> {
        Layout::checked(shape.as_ref(), Order::RowMajor)?;
        Ok(Self::with(
            element,
            shape.as_ref().into(),
            State { pending: Some(Scalar::zero(element)), ..State::default() },
        ))
    }

    pub(crate) fn on_device(
        element: ElementType,
        shape: Vec<usize>,
        device: Arc<dyn Device>,
        resident: Resident,
    ) -> Self {
        Self::with(
            element,
            shape,
            State { copies: vec![(element, Stored::Device(device, resident))], ..State::default() },
        )
    }

    fn with(element: ElementType, shape: Vec<usize>, state: State) -> Self {
        Self(Arc::new(Shared { shape, element, parent: None, state: Mutex::new(state) }))
    }

    /// A child's copies are dropped as soon as its parent has changed.
    fn state(&self) -> MutexGuard<'_, State> {
        let current = self.0.parent.as_ref().map(|(parent, _)| parent.modification_count());
        let mut state = lock(&self.0.state);
        if let Some(modifications) = current.filter(|&current| current != state.modifications) {
            *state = State { modifications, ..State::default() };
        }
        state
    }

    fn root(&self) -> &Self {
        self.0.parent.as_ref().map_or(self, |(parent, _)| parent)
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The type of the head, or of the value that it is to be filled with.
    pub fn element(&self) -> ElementType {
        let state = self.root().state();
        state
            .copies
            .first()
            .map(|head| head.0)
            .or(state.pending.map(|value| value.element()))
            .unwrap_or(self.0.element)
    }

    /// The copy that was written last, unless there is no copy.
    pub fn head(&self) -> Option<(ElementType, Location)> {
        self.root().copies().into_iter().next()
    }

    /// The copies that are current.
    pub fn copies(&self) -> Vec<(ElementType, Location)> {
        self.state().copies.iter().map(|(element, stored)| (*element, stored.location())).collect()
    }

    /// How often the value has been written, filled or cleared.
    pub fn modification_count(&self) -> u64 {
        self.root().state().modifications
    }

    /// Whether it has been zeroed, and no copy made since.
    pub fn is_zeroing(&self) -> bool {
        self.root().state().pending.is_some_and(|value| value.is_zero())
    }

    /// Whether it has been cleared, and not written since.
    pub fn is_cleared(&self) -> bool {
        let state = self.root().state();
        state.copies.is_empty() && state.pending.is_none()
    }

    /// The values in this process. They are fetched and converted only if there is no such copy. Floats
    /// are rounded, and a value that an integer type cannot hold exactly is an error.
    pub fn get(&self, element: ElementType) -> Result<Array> {
        self.host_copy(&mut self.state(), element)
    }

    /// Makes sure that there is a copy of this type at `location`.
    pub fn get_at(&self, element: ElementType, location: &Location) -> Result<()> {
        self.copy(&mut self.state(), element, location).map(drop)
    }

    /// Starts [`SyncedArray::get_at`] on another thread. Other calls wait until it is done.
    pub fn start_transfer(&self, element: ElementType, location: &Location) -> Transfer {
        let (synced, location) = (self.clone(), location.clone());
        let (started, has_started) = std::sync::mpsc::channel::<()>();
        let thread = std::thread::spawn(move || {
            let mut state = synced.state();
            drop(started);
            synced.copy(&mut state, element, &location).map(drop)
        });
        // The channel closes once the thread has the lock, which no later call can then overtake.
        let _ = has_started.recv();
        Transfer(thread)
    }

    pub(crate) fn resident(&self, element: ElementType, location: &Location) -> Result<Resident> {
        match self.copy(&mut self.state(), element, location)? {
            Stored::Device(_, resident) => Ok(resident),
            Stored::Host(array) => Ok(Arc::new(array)),
        }
    }

    fn host_copy(&self, state: &mut State, element: ElementType) -> Result<Array> {
        match self.copy(state, element, &Location::HOST)? {
            Stored::Host(array) => Ok(array),
            Stored::Device(device, resident) => device.download(&resident),
        }
    }

    fn copy(&self, state: &mut State, element: ElementType, location: &Location) -> Result<Stored> {
        if let Some((_, stored)) =
            state.copies.iter().find(|copy| copy.0 == element && copy.1.location() == *location)
        {
            return Ok(stored.clone());
        }
        let stored =
            match (&location.0, &self.0.parent, state.copies.first().cloned(), state.pending) {
                (Some(device), ..) => Stored::Device(
                    device.clone(),
                    device.clone().upload(&self.host_copy(state, element)?)?,
                ),
                (_, Some((parent, rows)), ..) => Stored::Host(
                    parent
                        .get(parent.element())?
                        .subset(0, rows.clone(), 1)?
                        .to_row_major()?
                        .converted(element)?,
                ),
                (.., Some((own, _)), _) if own != element => {
                    Stored::Host(self.host_copy(state, own)?.to_row_major()?.converted(element)?)
                }
                (.., Some((_, Stored::Device(device, resident))), _) => {
                    Stored::Host(device.download(&resident)?)
                }
                // The head keeps the value's own type, so that reading never rounds it.
                (.., Some(value)) => {
                    state
                        .copies
                        .push((value.element(), Stored::Host(Array::full(self.shape(), value)?)));
                    state.pending = None;
                    return self.copy(state, element, location);
                }
                _ => {
                    return Err(Error::new(
                        Code::Input,
                        "the synced array has been cleared, and has no values",
                    ));
                }
            };
        Ok(state.copies.push_mut((element, stored)).1.clone())
    }

    /// Makes the copy of this type at `location` the head, and drops the others. On a child it only
    /// rounds the child's values to that type, because its parent keeps the head.
    pub fn cast(
        &self,
        element: ElementType,
        location: &Location,
        contents: Contents,
    ) -> Result<()> {
        if self.0.parent.is_some() {
            return self
                .write(element, contents, |_| Ok(()))
                .and_then(|()| self.get_at(element, location));
        }
        self.make_head(&mut self.state(), element, location, contents)
    }

    fn make_head(
        &self,
        state: &mut State,
        element: ElementType,
        location: &Location,
        contents: Contents,
    ) -> Result<()> {
        let is_there =
            state.copies.iter().any(|copy| copy.0 == element && copy.1.location() == *location);
        let mut zeros = State { pending: Some(Scalar::zero(element)), ..State::default() };
        let head = self.copy(
            if is_there || contents == Contents::Keep { &mut *state } else { &mut zeros },
            element,
            location,
        )?;
        *state = State {
            copies: vec![(element, head)],
            pending: None,
            modifications: state.modifications + 1,
        };
        Ok(())
    }

    /// Casts to this type in this process, and lets `edit` write the values. `edit` must not use this array.
    pub fn write<R>(
        &self,
        element: ElementType,
        contents: Contents,
        edit: impl FnOnce(ViewMut<'_>) -> Result<R>,
    ) -> Result<R> {
        if let Some((parent, rows)) = &self.0.parent {
            let mut own = if contents == Contents::Keep {
                self.get(element)?
            } else {
                Array::zeros(element, self.shape())?
            };
            let result = edit(own.view_mut()?)?;
            let own = own.converted(parent.element())?;
            return parent.write_rows(rows.clone(), &own).map(|()| result);
        }
        let mut state = self.state();
        self.make_head(&mut state, element, &Location::HOST, contents)?;
        match &mut state.copies[0].1 {
            Stored::Host(array) => edit(array.view_mut()?),
            Stored::Device(..) => unreachable!("the head was just made in this process"),
        }
    }

    fn write_rows(&self, rows: Range<usize>, values: &Array) -> Result<()> {
        self.write(values.element(), Contents::Keep, |view| view.subset(0, rows, 1)?.assign(values))
    }

    fn replace(&self, copies: Vec<(ElementType, Stored)>, pending: Option<Scalar>) {
        let mut state = self.state();
        *state = State { copies, pending, modifications: state.modifications + 1 };
    }

    /// Gives every element this value and its type. Nothing is written until it is read, unless this is a child.
    pub fn fill(&self, value: impl Into<Scalar>) -> Result<()> {
        let value = value.into();
        if self.0.parent.is_some() {
            return self.write(value.element(), Contents::Overwrite, |mut view| {
                view.assign(&value.into())
            });
        }
        self.replace(Vec::new(), Some(value));
        Ok(())
    }

    /// Fills it with zeros of its own type.
    pub fn zero(&self) -> Result<()> {
        self.fill(Scalar::zero(self.element()))
    }

    /// Takes the values of `other`, which has the same shape. The two stay separate.
    pub fn copy_from(&self, other: &Self) -> Result<()> {
        if self.shape() != other.shape() {
            return Err(Error::new(
                Code::Shape,
                format!(
                    "cannot copy {} to {}",
                    shape_text(other.shape()),
                    shape_text(self.shape())
                ),
            ));
        }
        if self.0.parent.is_some() || other.0.parent.is_some() || other.is_cleared() {
            let values = other.get(other.element())?;
            return self
                .write(values.element(), Contents::Overwrite, |mut view| view.assign(&values));
        }
        let state = other.state();
        let (copies, pending) = (state.copies.clone(), state.pending);
        drop(state);
        self.replace(copies, pending);
        Ok(())
    }

    /// Frees every copy. Reading is then an error until it is written. A child frees only its own copies.
    pub fn clear(&self) {
        if self.0.parent.is_some() {
            self.state().copies.clear()
        } else {
            self.replace(Vec::new(), None)
        }
    }

    /// The child that is some positions of the top dimension. What is written to either shows in both.
    pub fn narrow(&self, rows: Range<usize>) -> Result<Self> {
        let shape = Layout::checked(self.shape(), Order::RowMajor)?
            .subset(0, rows.clone(), 1)?
            .shape()
            .into();
        let first = self.0.parent.as_ref().map_or(0, |(_, own)| own.start);
        let parent = Some((self.root().clone(), first + rows.start..first + rows.end));
        Ok(Self(Arc::new(Shared {
            shape,
            element: self.0.element,
            parent,
            state: Mutex::default(),
        })))
    }
}

impl fmt::Debug for SyncedArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SyncedArray")
            .field("shape", &self.shape())
            .field("copies", &self.copies())
            .finish()
    }
}

/// A transfer that is under way.
#[derive(Debug)]
pub struct Transfer(JoinHandle<Result<()>>);

impl Transfer {
    /// Waits for it to end.
    pub fn wait(self) -> Result<()> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

//! Runs a plan's jobs in order, and holds each result only while it is needed.

use super::{Address, Frame, Settings, matrices, product, sort, tiles, update};
use crate::array::{Array, Dims};
use crate::diagnostic::Result;
use crate::kernels::{Block, Plane, Reducer};
use crate::ops::{Register, Routine};
use crate::schedule::{Job, Place, Plan, SlotId, Work};
use crate::sparse::blocks;

/// The arrays of a plan's slots.
pub struct Slots(pub Vec<Option<Array>>);

/// An argument of a routine: a strided part of an array that outlives the job.
pub struct Strided {
    pub start: Address,
    pub element: crate::kernels::ElementType,
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
}

impl Slots {
    pub fn array(&self, slot: SlotId) -> &Array {
        self.0[slot].as_ref().expect("a slot is filled before it is used")
    }

    /// The array at a row-major place.
    pub fn packed(&self, place: &Place) -> Array {
        let array = self.array(place.slot);
        if array.shape() == &place.shape[..] {
            array.clone()
        } else {
            array.part(place.offset as usize, &place.shape)
        }
    }

    fn strided(&self, place: &Place) -> Strided {
        let array = self.array(place.slot);
        let start = Address(Address(array.start()).plus(place.offset, array.element().size()));
        Strided {
            start,
            element: array.element(),
            shape: place.shape.clone(),
            strides: place.strides.clone(),
        }
    }
}

/// Runs `plan` on the arrays in `frame`, and puts its results `into` registers.
pub fn run_plan(
    plan: &Plan,
    into: &[Register],
    frame: &mut Frame,
    settings: &Settings,
) -> Result<()> {
    let sources = plan.slots.iter().map(|slot| {
        let (register, part) = slot.source?;
        let array = frame.part(register, part);
        // `verify` has checked the accesses against the slots, so the arrays must be what the slots say.
        assert!(
            array.element() == slot.element
                && array.shape() == &slot.shape[..]
                && array.layout().is_row_major()
        );
        Some(array.clone())
    });
    let slots = &mut Slots(sources.collect());
    let spent =
        plan.slots.iter().filter(|slot| slot.last_use.is_some()).filter_map(|slot| slot.source);
    spent.for_each(|(register, _)| frame.put(register, None));
    // No job is needed to fill an empty slot.
    for (slot, array) in
        plan.slots.iter().zip(&mut slots.0).filter(|(slot, _)| slot.shape.contains(&0))
    {
        *array = Some(Array::blank(slot.element, &slot.shape)?);
    }
    for (number, job) in plan.jobs.iter().enumerate() {
        settings.check_interrupt()?;
        if let Work::Routine(Routine::Put(_), places) = &job.work {
            let is_last_use = plan.slots[places[0].slot].last_use == Some(number);
            slots.0[job.writes[0]] = Some(update::own_copy(slots, places, is_last_use)?);
        }
        for &slot in &job.writes {
            if slots.0[slot].is_none() {
                let array = Array::blank(plan.slots[slot].element, &plan.slots[slot].shape);
                slots.0[slot] =
                    Some(array.map_err(|error| job.site.blame(error, "for this word's result"))?);
            }
        }
        match &job.work {
            _ if job.only_if.is_some_and(|flags| !slots.array(flags).bytes().contains(&1)) => {}
            Work::Stage(tiled) => tiles::run(tiled, slots, settings)?,
            Work::Routine(routine, places) => {
                let lanes = if job.workspace > 0.0 {
                    1 + (plan.spare / job.workspace) as usize
                } else {
                    usize::MAX
                };
                run_routine(*routine, places, job, lanes, slots, settings)?
            }
        }
        for &slot in job.reads.iter().filter(|&&slot| plan.slots[slot].last_use == Some(number)) {
            slots.0[slot] = None;
        }
    }
    plan.results
        .iter()
        .zip(into)
        .for_each(|(place, &register)| frame.put_array(register, slots.packed(place)));
    Ok(())
}

/// The budget has room for the workspaces of `lanes` lanes or matrices at once.
fn run_routine(
    routine: Routine,
    places: &[Place],
    job: &Job,
    lanes: usize,
    slots: &mut Slots,
    settings: &Settings,
) -> Result<()> {
    let mut out = slots.0[job.writes[0]].take().expect("the result was just allocated");
    let first = || slots.strided(&places[0]);
    match routine {
        Routine::Product => product::run(&first(), &slots.strided(&places[1]), &mut out, settings)?,
        Routine::Sort(axis) => {
            sort::run(&first(), axis, &sort::Wanted::Values, lanes, &mut out, settings)
        }
        Routine::ArgSort(axis) => {
            sort::run(&first(), axis, &sort::Wanted::Order, lanes, &mut out, settings)
        }
        Routine::Ranks(axis) => {
            let ranks = slots
                .packed(&places[1])
                .values::<i64>()
                .iter()
                .map(|&rank| rank as usize)
                .collect();
            sort::run(&first(), axis, &sort::Wanted::Ranks(ranks), lanes, &mut out, settings);
        }
        Routine::Put(axis) => {
            update::put(&mut out, axis, &slots.packed(&places[1]), &slots.packed(&places[2]))
        }
        Routine::Segments(reducer) => segments(
            reducer,
            &slots.packed(&places[0]),
            &slots.packed(&places[1]),
            &mut out,
            settings,
        ),
        Routine::SparseProduct => {
            let [offsets, columns, values, dense] = [0, 1, 2, 3].map(|k| slots.packed(&places[k]));
            crate::sparse::product::times_dense(
                [&offsets, &columns, &values],
                &dense,
                &mut out,
                settings.target.isa,
                settings.threads,
            )?;
        }
        Routine::Eigen { .. } | Routine::Solve | Routine::Closure | Routine::BooleanProduct => {
            let args: Vec<Array> = places.iter().map(|place| slots.packed(place)).collect();
            matrices::run(routine, &args, lanes, &mut out, &job.site, settings)?;
        }
    }
    slots.0[job.writes[0]] = Some(out);
    Ok(())
}

/// Runs [`Routine::Segments`].
fn segments(
    reducer: Reducer,
    values: &Array,
    offsets: &Array,
    out: &mut Array,
    settings: &Settings,
) {
    let (kernel, start, size) = (
        reducer.segments(settings.target.isa, values.element()),
        Address(out.start()),
        out.element().size(),
    );
    let ends = offsets.values::<i64>();
    settings.threads.for_work(values.len() / 4 + out.len()).each(blocks(ends), |lines| {
        let sides =
            [Plane::vector(values.start()), Plane::vector(ends[lines.start..].as_ptr().cast())];
        // SAFETY: the offsets are a pattern's, with a value for each entry, and each task has its own lines.
        unsafe {
            kernel.run(&Block::new(
                1,
                lines.len(),
                Plane::vector(start.plus(lines.start as isize, size)),
                &sides,
            ))
        };
    });
}

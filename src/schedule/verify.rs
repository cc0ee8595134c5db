//! Proves of a plan what the kernels take on trust: that every access stays inside its array, that nothing is
//! read before it is written, and that no two tasks write to one place.
//!
//! It shares no reasoning with the fuser and the tiler. It takes only two things as given: the bounds of the
//! whole numbers that serve as positions, and the invariants of sparse patterns.

use super::plan::Slot;
use super::stage::{Axes, Role, Statement, StatementKind, members};
use super::{Job, Place, Plan, Tiled, Work};
use crate::ops::Routine;

/// What is wrong with a plan.
type Flaw = &'static str;

fn require(holds: bool, flaw: Flaw) -> Result<(), Flaw> {
    holds.then_some(()).ok_or(flaw)
}

/// Positions that are `offset` plus some multiple of each stride, from 0 to one less than its count.
#[derive(Clone)]
struct Lattice {
    offset: i128,
    strides: smallvec::SmallVec<[(i128, i128); 6]>,
}

impl Lattice {
    fn of(place: &Place) -> Self {
        let strides = place.strides.iter().zip(&place.shape);
        Self {
            offset: place.offset as i128,
            strides: strides.map(|(&stride, &count)| (stride as i128, count as i128)).collect(),
        }
    }

    fn lies_in(&self, slot: &Slot) -> bool {
        let spans = || self.strides.iter().map(|(stride, count)| stride.saturating_mul(count - 1));
        let low = spans().fold(self.offset, |low, span| low.saturating_add(span.min(0)));
        let high = spans().fold(self.offset, |high, span| high.saturating_add(span.max(0)));
        let length =
            slot.shape.iter().fold(1i128, |volume, &length| volume.saturating_mul(length as i128));
        self.strides.iter().any(|&(_, count)| count == 0) || (0 <= low && high < length)
    }

    /// Whether each stride steps past all that the smaller ones reach, so that no position comes twice.
    fn has_no_repeats(mut self) -> bool {
        self.strides.retain(|&mut (_, count)| count > 1);
        self.strides.sort_unstable_by_key(|(stride, _)| stride.abs());
        let step = |reach: i128, (stride, count): &(i128, i128)| {
            (stride.abs() > reach).then(|| reach + stride.abs() * (count - 1))
        };
        self.strides.iter().try_fold(0, step).is_some()
    }
}

pub fn verify(plan: &Plan) -> Result<(), Flaw> {
    let mut is_filled: Vec<bool> =
        plan.slots.iter().map(|slot| slot.source.is_some() || slot.shape.contains(&0)).collect();
    for (number, job) in plan.jobs.iter().enumerate() {
        require(
            job.reads.iter().all(|&slot| is_filled[slot]),
            "a slot is read before it is filled, or after it is freed",
        )?;
        require(
            job.writes
                .iter()
                .all(|slot| plan.slots[*slot].source.is_none() && !job.reads.contains(slot)),
            "a job writes to a slot that is being read",
        )?;
        match &job.work {
            Work::Stage(tiled) => stage(tiled, job, &plan.slots)?,
            Work::Routine(own, places) => routine(*own, places, job, &plan.slots)?,
        }
        job.writes.iter().for_each(|&slot| is_filled[slot] = true);
        job.reads
            .iter()
            .for_each(|&slot| is_filled[slot] = plan.slots[slot].last_use != Some(number));
    }
    let is_sound = |place: &Place| {
        is_filled[place.slot] && Lattice::of(place).lies_in(&plan.slots[place.slot])
    };
    require(plan.results.iter().all(is_sound), "a result lies outside what has been filled")
}

fn stage(tiled: &Tiled, job: &Job, slots: &[Slot]) -> Result<(), Flaw> {
    let stage = &tiled.stage;
    let (kept, folded) = (
        stage.those(|axis| axis.role == Role::Kept),
        stage.those(|axis| axis.role == Role::Folded),
    );
    for (k, statement) in stage.statements.iter().enumerate() {
        require(
            statement.args.iter().chain(&statement.only_if).all(|&arg| arg < k),
            "a value is used before it is computed",
        )?;
        if let (StatementKind::Reduce(_, reduced), false) = (&statement.kind, stage.is_test(k)) {
            let is_spanned = |axis: usize| tiled.shape.extents[axis] == stage.axes[axis].length;
            require(members(*reduced).all(is_spanned), "a tile reduces only part of an axis")?;
        }
        let Some(access) = statement.memory() else { continue };
        let slot = &slots[access.slot];
        let listed = if statement.writes() { &job.writes[..] } else { &job.reads[..] };
        require(listed.contains(&access.slot), "a job uses a slot that it does not list")?;
        let element = if let StatementKind::Scan(reducer) = statement.kind {
            reducer.running_type(statement.element)
        } else {
            statement.element
        };
        require(element == slot.element, "an access has the wrong type")?;
        let all = access.position.axes();
        require(positions(tiled, statement, all)?.lies_in(slot), "an access leaves its array")?;
        if !statement.writes() {
            continue;
        }
        // Tasks differ in their kept tiles, or else in their parts, each of which has totals of its own.
        require(
            positions(tiled, statement, kept)?.has_no_repeats(),
            "two tasks write to one place",
        )?;
        let has_own_totals =
            matches!(statement.kind, StatementKind::Accumulate(_) | StatementKind::Scatter(..));
        require(has_own_totals || tiled.parts == 1, "two parts write to one place")?;
        if let StatementKind::Store = statement.kind {
            require(
                positions(tiled, statement, kept | folded)?.has_no_repeats(),
                "two tiles store to one place",
            )?;
        } else {
            require(all & !kept == 0, "totals move along an axis that is reduced")?;
        }
    }
    Ok(())
}

/// The positions that a statement's access reaches along `axes`, and by its index if it has one.
fn positions(tiled: &Tiled, statement: &Statement, axes: Axes) -> Result<Lattice, Flaw> {
    let along =
        |axis: usize| (statement.stride(axis) as i128, tiled.stage.axes[axis].length as i128);
    let offset = statement.access.as_ref().map_or(0, |access| access.position.offset as i128);
    let mut lattice = Lattice { offset, strides: members(axes).map(along).collect() };
    if let StatementKind::Gather(stride) | StatementKind::Scatter(_, stride) = statement.kind {
        let index = &tiled.stage.statements[statement.args[statement.args.len() - 1]];
        let (low, high) = index.bounds.ok_or("an index is not a whole number")?;
        if stride != 0 {
            lattice.offset += low * stride as i128;
            lattice.strides.push((stride as i128, high - low + 1));
        }
    }
    Ok(lattice)
}

fn routine(routine: Routine, places: &[Place], job: &Job, slots: &[Slot]) -> Result<(), Flaw> {
    let lies_inside = |place: &Place| {
        job.reads.contains(&place.slot) && Lattice::of(place).lies_in(&slots[place.slot])
    };
    require(places.iter().all(lies_inside), "a routine's argument leaves its array")?;
    let (out, shape) = (&slots[job.writes[0]].shape[..], |k: usize| &places[k].shape[..]);
    let agree_but = |axis: usize, a: &[usize], b: &[usize]| {
        a.len() == b.len() && (0..a.len()).all(|k| k == axis || a[k] == b[k])
    };
    let (rows, columns) = (out.len().saturating_sub(2), out.len() - 1);
    let fits = match routine {
        Routine::Product | Routine::BooleanProduct => {
            agree_but(columns, shape(0), out)
                && agree_but(rows, shape(1), out)
                && shape(0)[columns] == shape(1)[rows]
        }
        Routine::Sort(_) | Routine::ArgSort(_) | Routine::Closure => shape(0) == out,
        Routine::Ranks(axis) => agree_but(axis, shape(0), out) && shape(1) == [out[axis]],
        Routine::Put(axis) => {
            shape(0) == out && agree_but(axis, shape(2), out) && *shape(1) == shape(2)[..=axis]
        }
        Routine::Eigen { .. } => agree_but(rows, shape(0), out) && shape(0)[rows] == out[columns],
        Routine::Solve => agree_but(columns, shape(0), out) && shape(1) == out,
        Routine::Segments(_) => shape(1) == [out[0] + 1],
        Routine::SparseProduct => {
            shape(0) == [out[0] + 1] && shape(1) == shape(2) && shape(3)[1] == out[1]
        }
    };
    require(fits, "a routine's shapes do not agree")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::{Site, Span};
    use crate::graph::Graph;
    use crate::kernels::ElementType::{F32, F64, I64};
    use crate::kernels::{Isa, Reducer};

    /// A gather that feeds column totals, running sums of rows, and a sort.
    fn sound_plan() -> Plan {
        let mut graph = Graph::new(Site::new("", Span::default()), Isa::best(), true);
        let (matrix, rows) = (graph.array(0, F64, &[50_000, 40]), graph.array(1, I64, &[90_000]));
        let picked = graph.gather(matrix, 0, rows);
        let totals = graph.reduce(Reducer::Max, picked, &[0]);
        let results =
            [graph.sort(Routine::Sort(0), totals, None), graph.scan(Reducer::Sum, matrix, 1)];
        super::super::plan(&graph, &results).unwrap()
    }

    /// The stage that has a statement of some kind, and that statement's number.
    fn find(plan: &mut Plan, is_wanted: fn(&StatementKind) -> bool) -> (&mut Tiled, usize) {
        let found = plan.jobs.iter_mut().find_map(|job| {
            let Work::Stage(tiled) = &mut job.work else { return None };
            let k =
                tiled.stage.statements.iter().position(|statement| is_wanted(&statement.kind))?;
            Some((tiled, k))
        });
        found.unwrap()
    }

    fn statement(plan: &mut Plan, is_wanted: fn(&StatementKind) -> bool) -> &mut Statement {
        let (tiled, k) = find(plan, is_wanted);
        &mut tiled.stage.statements[k]
    }

    fn position(plan: &mut Plan, is_wanted: fn(&StatementKind) -> bool) -> &mut crate::ops::Affine {
        &mut statement(plan, is_wanted).access.as_mut().unwrap().position
    }

    #[test]
    fn each_kind_of_mistake_is_found() {
        use StatementKind::*;
        type Damage = fn(&mut Plan);
        let mistakes: [(Damage, &str); 12] = [
            (|plan| position(plan, |kind| matches!(kind, Load)).offset += 1, "an access leaves"),
            (|plan| position(plan, |kind| matches!(kind, Store)).offset -= 1, "an access leaves"),
            (
                |plan| statement(plan, |kind| matches!(kind, Apply(_))).bounds = Some((0, 50_000)),
                "an access leaves",
            ),
            (|plan| statement(plan, |kind| matches!(kind, Gather(_))).element = F32, "wrong type"),
            (
                |plan| position(plan, |kind| matches!(kind, Accumulate(_))).terms.clear(),
                "two tasks",
            ),
            (|plan| position(plan, |kind| matches!(kind, Store)).terms[0].1 = 39, "two tiles"),
            (|plan| find(plan, |kind| matches!(kind, Scan(_))).0.parts = 2, "two parts"),
            (
                |plan| statement(plan, |kind| matches!(kind, Gather(_))).args[0] = 99,
                "before it is computed",
            ),
            (|plan| plan.jobs.reverse(), "before it is filled"),
            (|plan| plan.jobs[0].reads.clear(), "does not list"),
            (|plan| plan.results[0].offset = 1, "a result lies outside"),
            (|plan| plan.slots[plan.results[0].slot].shape[0] = 41, "do not agree"),
        ];
        assert_eq!(verify(&sound_plan()), Ok(()));
        for (damage, mention) in mistakes {
            let mut plan = sound_plan();
            damage(&mut plan);
            assert!(
                verify(&plan).is_err_and(|flaw| flaw.contains(mention)),
                "{mention}: {:?}",
                verify(&plan)
            );
        }
    }
}

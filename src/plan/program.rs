//! The kernel calls that compute one tile of a given size.

use smallvec::SmallVec;

use super::graph::operation_cost;
use super::stage::{Axes, Role, Stage, Step, StepKind, members};
use crate::array::Dims;
use crate::kernels::{self, Isa, Kernel, Loop, Nest, Reducer, Scalar};

/// How a stage is cut up.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The axes that a tile spans more than one position of, with the one that kernels run along last.
    pub order: Dims<usize>,
    /// A tile's length along each axis.
    pub extents: Dims<usize>,
}

impl Shape {
    fn those(&self, axes: Axes) -> impl DoubleEndedIterator<Item = usize> {
        self.order.iter().copied().filter(move |axis| axes >> axis & 1 == 1)
    }

    pub fn volume(&self, axes: Axes) -> usize {
        members(axes).map(|axis| self.extents[axis]).product()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    Fixed(isize),
    /// Where the tile starts along this axis.
    Origin(usize),
}

/// One operation on a tile.
pub struct Instruction {
    pub kernel: Kernel,
    pub nest: Nest,
    /// The result and the arguments, as positions in the table of addresses.
    pub operands: [usize; 4],
    pub parameter: Parameter,
    pub fresh: bool,
    /// The entry of a `bool`. The instruction is skipped unless that is true.
    pub only_if: Option<usize>,
    pub step: usize,
}

/// The table of addresses has two entries for each step: its access, and its temporary or constant.
pub struct Program {
    pub instructions: Vec<Instruction>,
    /// Each temporary's entry in the table, and its offset in a thread's scratch memory.
    pub temporaries: Vec<(usize, usize)>,
    pub constants: Vec<(usize, Scalar)>,
    pub scratch_bytes: usize,
    /// Roughly the processor cycles that one tile takes.
    pub cycles: f64,
}

/// Where a step's value is, and its stride along each axis.
#[derive(Clone, Default)]
struct Operand {
    entry: usize,
    strides: Dims<isize>,
    size: usize,
}

/// Where a step's value lives.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    None,
    Temporary,
    /// At the access of this step, which is itself or the store that follows.
    Memory(usize),
}

/// Values are used and made in place wherever memory runs the way that kernels do.
pub fn homes(stage: &Stage, order: &[usize]) -> Vec<Home> {
    let is_direct = |step: &Step| {
        order
            .iter()
            .rfind(|&&axis| step.varies >> axis & 1 == 1)
            .is_none_or(|&axis| step.stride(axis) == 1)
    };
    let mut homes = Vec::with_capacity(stage.steps.len());
    for (k, step) in stage.steps.iter().enumerate() {
        homes.push(match step.kind {
            StepKind::Constant(_)
            | StepKind::Store
            | StepKind::Accumulate(_)
            | StepKind::Scatter(..) => Home::None,
            // A lone copy goes straight from memory to memory.
            StepKind::Load
                if is_direct(step)
                    || stage.steps.len() == 2 && matches!(stage.steps[1].kind, StepKind::Store) =>
            {
                Home::Memory(k)
            }
            _ => Home::Temporary,
        });
        if let (StepKind::Store, [value]) = (&step.kind, &step.args[..])
            && homes[*value] == Home::Temporary
            && stage.steps[*value].varies == step.varies
            && is_direct(step)
        {
            homes[*value] = Home::Memory(k);
        }
    }
    homes
}

struct Compiler<'a> {
    stage: &'a Stage,
    shape: &'a Shape,
    isa: Isa,
    values: Vec<Operand>,
    program: Program,
    /// The offset and size of each part of the scratch memory that is not in use.
    free: Vec<(usize, usize)>,
}

impl Program {
    pub fn new(stage: &Stage, shape: &Shape, isa: Isa) -> Self {
        let steps = &stage.steps;
        let program = Self {
            instructions: Vec::with_capacity(steps.len()),
            temporaries: Vec::new(),
            constants: Vec::new(),
            scratch_bytes: 0,
            cycles: 30.0,
        };
        let mut compiler = Compiler {
            stage,
            shape,
            isa,
            values: Vec::with_capacity(steps.len()),
            program,
            free: Vec::new(),
        };
        let homes = homes(stage, &shape.order);
        // For each step, its last user and its part of the scratch memory.
        let mut lives = vec![(0, None); steps.len()];
        for (k, step) in steps.iter().enumerate() {
            step.args.iter().chain(&step.only_if).for_each(|&arg| lives[arg].0 = k);
        }
        for (k, step) in steps.iter().enumerate() {
            let value = match homes[k] {
                Home::Memory(owner) => compiler.memory(owner),
                Home::None => {
                    Operand { entry: 2 * k + 1, strides: Dims::new(), size: step.element.size() }
                }
                Home::Temporary => {
                    // A value that is copied from or to memory takes the order that it has there.
                    let user = &steps[lives[k].0];
                    let like = [step, user]
                        .into_iter()
                        .find(|step| matches!(step.kind, StepKind::Load | StepKind::Store));
                    let (value, part) = compiler.temporary(k, like);
                    lives[k].1 = Some(part);
                    value
                }
            };
            compiler.values.push(value);
            compiler.step(k, homes[k], &homes);
            for &arg in step.args.iter().chain(&step.only_if) {
                let (last, part) = &mut lives[arg];
                compiler.free.extend(part.take_if(|_| *last == k));
            }
        }
        compiler.program
    }
}

impl Compiler<'_> {
    fn memory(&self, k: usize) -> Operand {
        let step = &self.stage.steps[k];
        let size = match step.kind {
            StepKind::Iota => 1,
            StepKind::RunningSum => step.element.widest().size(),
            _ => step.element.size(),
        };
        Operand {
            entry: 2 * k,
            strides: (0..self.stage.axes.len()).map(|axis| step.stride(axis)).collect(),
            size,
        }
    }

    fn temporary(&mut self, k: usize, like: Option<&Step>) -> (Operand, (usize, usize)) {
        let step = &self.stage.steps[k];
        let mut order: Dims<usize> = self.shape.those(step.varies).collect();
        if let (Some(like), [outer @ .., _]) = (like, &mut order[..]) {
            outer.sort_by_key(|&axis| std::cmp::Reverse(like.stride(axis).unsigned_abs()));
        }
        let mut strides: Dims<isize> = smallvec::smallvec![0; self.stage.axes.len()];
        let mut volume = 1;
        for &axis in order.iter().rev() {
            strides[axis] = volume as isize;
            volume *= self.shape.extents[axis];
        }
        let bytes = (volume * step.element.size()).next_multiple_of(64);
        // The part that was freed last is the likeliest to be in the cache.
        let part = match self.free.iter().rposition(|part| (bytes..=bytes * 8).contains(&part.1)) {
            Some(found) => self.free.remove(found),
            None => {
                self.program.scratch_bytes += bytes;
                (self.program.scratch_bytes - bytes, bytes)
            }
        };
        self.program.temporaries.push((2 * k + 1, part.0));
        (Operand { entry: 2 * k + 1, strides, size: step.element.size() }, part)
    }

    /// The loops over `axes`, outermost first, in the order of the memory of `operands[guide]`.
    fn loops(&self, axes: Axes, operands: &[&Operand], guide: usize) -> SmallVec<[Loop; 4]> {
        let stride = |k: usize, axis: usize| {
            operands.get(k).and_then(|operand| operand.strides.get(axis)).copied().unwrap_or(0)
        };
        let to_loop = |axis| Loop {
            length: self.shape.extents[axis],
            strides: [0, 1, 2, 3].map(|k| stride(k, axis)),
        };
        let mut loops: SmallVec<[Loop; 4]> = self.shape.those(axes).map(to_loop).collect();
        if let [outer @ .., _] = &mut loops[..] {
            outer.sort_by_key(|outer| std::cmp::Reverse(outer.strides[guide].unsigned_abs()));
        }
        loops
    }

    fn push(
        &mut self,
        k: usize,
        kernel: Kernel,
        nest: Nest,
        operands: &[&Operand],
        (per_row, per_element): (f64, f64),
    ) -> &mut Instruction {
        let (rows, columns) = (nest.rows.length as f64, nest.columns.length as f64);
        let remainder = (nest.columns.length % 8) as f64;
        let only_if = self.stage.steps[k].only_if.map(|test| self.values[test].entry);
        self.program.cycles += if only_if.is_some() { 0.0 } else { nest.calls() as f64 }
            * (25.0 + rows * (per_row + remainder * (1.0 + per_element) + columns * per_element));
        let operands = [0, 1, 2, 3].map(|k| operands.get(k).map_or(0, |operand| operand.entry));
        self.program.instructions.push_mut(Instruction {
            kernel,
            nest,
            operands,
            parameter: Parameter::Fixed(0),
            fresh: false,
            only_if,
            step: k,
        })
    }

    fn copy(&mut self, k: usize, to: &Operand, from: &Operand) {
        let step = &self.stage.steps[k];
        let mut loops =
            self.loops(step.varies, &[to, from], usize::from(matches!(step.kind, StepKind::Load)));
        if let Some(unit) =
            loops.iter().position(|candidate| candidate.strides[0] == 1 && candidate.length > 1)
        {
            let unit = loops.remove(unit);
            loops.push(unit);
        }
        let nest = Nest::for_copy(loops, to.size);
        let (short, vectors) = (nest.rows.length.min(nest.columns.length), to.size as f64 / 64.0);
        let cost = match (nest.columns.strides[0], nest.columns.strides[1], nest.rows.strides[1]) {
            (1, -1..=2, _) => (12.0, 2.0 * vectors),
            (1, _, 1) if short * to.size >= 16 || short <= 4 => {
                (0.0, (4.0 * vectors).max(1.5 / short as f64).min(0.5))
            }
            _ => (6.0, 1.5),
        };
        self.push(k, kernels::copy(self.isa, step.element), nest, &[to, from], cost);
    }

    fn step(&mut self, k: usize, home: Home, homes: &[Home]) {
        let (stage, isa) = (self.stage, self.isa);
        let step = &stage.steps[k];
        let (value, memory) = (
            self.values[k].clone(),
            step.access.as_ref().map(|_| self.memory(k)).unwrap_or_default(),
        );
        let args: SmallVec<[Operand; 3]> =
            step.args.iter().map(|&arg| self.values[arg].clone()).collect();
        let types: Dims<_> = step.args.iter().map(|&arg| stage.steps[arg].element).collect();
        let vectors = args.iter().map(|arg| arg.size).fold(value.size, usize::max) as f64 / 64.0;
        let (kernel, operands, cost): (_, SmallVec<[&Operand; 4]>, _) = match step.kind {
            StepKind::Constant(constant) => {
                return self.program.constants.push((value.entry, constant));
            }
            StepKind::Load if home == Home::Memory(k) => return,
            StepKind::Load => return self.copy(k, &value, &memory),
            StepKind::Store if homes[step.args[0]] == Home::Memory(k) => return,
            StepKind::Store => return self.copy(k, &memory, &args[0]),
            StepKind::Reduce(reducer, reduced) => {
                return self.reduce(k, reducer, reduced, &value, &args);
            }
            StepKind::Accumulate(reducer) => {
                return self.reduce(
                    k,
                    reducer,
                    stage.those(|axis| axis.role == Role::Folded),
                    &memory,
                    &args,
                );
            }
            StepKind::Iota => {
                (kernels::iota(isa), [&value, &memory].into_iter().collect(), (8.0, vectors))
            }
            StepKind::Gather(_) => (
                kernels::gather(isa, step.element, types[0]),
                [&value, &memory, &args[0]].into_iter().collect(),
                (12.0, 1.5),
            ),
            StepKind::Apply(operation) => (
                operation.kernel(isa, types[types.len() - 1]),
                std::iter::once(&value).chain(&args).collect(),
                (10.0, 1.5 * f64::from(operation_cost(operation)) * vectors),
            ),
            StepKind::RunningSum => (
                kernels::running_sum(isa, step.element),
                [&value, &args[0], &memory].into_iter().collect(),
                (10.0, 1.2),
            ),
            StepKind::Scatter(reducer, _) => (
                reducer.scatter(isa, step.element, types[1]),
                std::iter::once(&memory).chain(&args).collect(),
                (10.0, 2.0),
            ),
        };
        let sizes = [0, 1, 2, 3].map(|k| operands.get(k).map_or(0, |operand| operand.size));
        let nest = Nest::for_each_element(self.loops(step.varies, &operands, 0), sizes);
        // These three run at full speed only along memory that is contiguous on both sides.
        let cost = match (&step.kind, nest.columns.strides) {
            (StepKind::Gather(_), [_, 1, 0, _])
            | (StepKind::RunningSum | StepKind::Scatter(..), [1, 1, 0 | 1, _])
                if !matches!(
                    (&step.kind, nest.columns.strides[2]),
                    (StepKind::RunningSum, 0) | (StepKind::Scatter(..), 1)
                ) =>
            {
                (cost.0, 2.0 * vectors)
            }
            _ => cost,
        };
        let instruction = self.push(k, kernel, nest, &operands, cost);
        if let StepKind::Gather(stride) | StepKind::Scatter(_, stride) = step.kind {
            instruction.parameter = Parameter::Fixed(stride);
        }
    }

    fn reduce(
        &mut self,
        k: usize,
        reducer: Reducer,
        reduced: Axes,
        out: &Operand,
        args: &[Operand],
    ) {
        let step = &self.stage.steps[k];
        let operands: SmallVec<[&Operand; 4]> = std::iter::once(out).chain(args).collect();
        let sizes = [0, 1, 2, 3].map(|k| operands.get(k).map_or(0, |operand| operand.size));
        let loops = self.loops(step.varies | reduced, &operands, 1);
        // Totals stay in registers down the rows, or take one value from each. A position counts rows or columns, so
        // what is reduced must be one of the two.
        let is_along = loops.last().is_some_and(|last| last.strides[0] == 0);
        let nest =
            Nest::new(loops, sizes, |rows, _| Some(u8::from((rows.strides[0] == 0) != is_along)));
        let is_inner = matches!(step.kind, StepKind::Reduce(..));
        let fresh = is_inner && nest.outer.iter().all(|outer| outer.strides[0] != 0);
        if is_inner && !fresh {
            let identity = Operand { entry: 2 * k, strides: Dims::new(), size: out.size };
            self.program.constants.push((identity.entry, reducer.identity(step.element)));
            self.copy(k, out, &identity);
        }
        let vectors = out.size.max(args[0].size) as f64 / 64.0;
        let is_fast = matches!(nest.columns.strides, [0 | 1, 1, 0 | 1, _] | [0 | 1, 0, 1, _]);
        let cost = match (is_fast, is_along) {
            (false, _) => (6.0, 4.0),
            (true, true) => (30.0, vectors),
            (true, false) => (if nest.rows.strides[0] == 0 { 3.0 } else { 12.0 }, vectors),
        };
        let kernel = reducer.fold(self.isa, self.stage.steps[step.args[0]].element, step.element);
        let Loop { length: columns, strides } = nest.columns;
        let is_flat = args.len() == 1
            && strides[..2] == [1, 1]
            && nest.rows.strides[..2] == [0, columns as isize];
        let group = if is_flat { kernels::rows_as_one(nest.rows.length, columns) } else { 1 };
        // Rows that are taken as one share the cost of a row, and leave no remainder.
        let remainder = (columns % 8) as f64 * (1.0 + cost.1);
        let cost = if group > 1 { (cost.0 / group as f64 - remainder, cost.1) } else { cost };
        let instruction = self.push(k, kernel, nest, &operands, cost);
        instruction.fresh = fresh;
        if let Some(axis) = members(reduced).next().filter(|_| !is_inner) {
            instruction.parameter = Parameter::Origin(axis);
        }
    }
}

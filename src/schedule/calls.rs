//! The kernel calls that compute one tile of a given size.

use smallvec::SmallVec;

use super::cost::{CACHE_LINE, CALL, Rate, TILE_START};
use super::stage::{Axes, Role, Stage, Statement, StatementKind, members};
use crate::array::Dims;
use crate::kernels::{self, Isa, Kernel, Loop, Nest, Reducer, Scalar};
use crate::ops;

/// How a stage is cut up.
#[derive(Clone, Debug)]
pub struct Tile {
    /// The axes that a tile spans more than one position of, with the one that kernels run along last.
    pub order: Dims<usize>,
    /// A tile's length along each axis.
    pub extents: Dims<usize>,
}

impl Tile {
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
pub struct Call {
    pub kernel: Kernel,
    pub nest: Nest,
    /// The result and the arguments, as positions in the table of addresses.
    pub operands: [usize; 4],
    pub parameter: Parameter,
    pub fresh: bool,
    /// The entry of a `bool`. The call is skipped unless that is true.
    pub only_if: Option<usize>,
    pub statement: usize,
}

/// The table of addresses has two entries for each statement: its access, and its temporary or constant.
pub struct TileCalls {
    pub calls: Vec<Call>,
    /// Each temporary's entry in the table, and its offset in a thread's scratch memory.
    pub temporaries: Vec<(usize, usize)>,
    pub constants: Vec<(usize, Scalar)>,
    pub scratch_bytes: usize,
    /// Roughly the processor cycles that one tile takes.
    pub cycles: f64,
}

/// Where a statement's value is, and its stride along each axis.
#[derive(Clone, Default)]
struct Operand {
    entry: usize,
    strides: Dims<isize>,
    size: usize,
}

/// Where a statement's value lives.
#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    None,
    Temporary,
    /// At the access of this statement, which is itself or the store that follows.
    Memory(usize),
}

/// Values are used and made in place wherever memory runs the way that kernels do.
pub fn locations(stage: &Stage, order: &[usize]) -> Vec<Location> {
    let is_direct = |statement: &Statement| {
        order
            .iter()
            .rfind(|&&axis| statement.varies >> axis & 1 == 1)
            .is_none_or(|&axis| statement.stride(axis) == 1)
    };
    let mut locations = Vec::with_capacity(stage.statements.len());
    for (k, statement) in stage.statements.iter().enumerate() {
        locations.push(match statement.kind {
            StatementKind::Constant(_)
            | StatementKind::Store
            | StatementKind::Accumulate(_)
            | StatementKind::Scatter(..) => Location::None,
            // A lone copy goes straight from memory to memory.
            StatementKind::Load
                if is_direct(statement)
                    || stage.statements.len() == 2
                        && matches!(stage.statements[1].kind, StatementKind::Store) =>
            {
                Location::Memory(k)
            }
            _ => Location::Temporary,
        });
        if let (StatementKind::Store, [value]) = (&statement.kind, &statement.args[..])
            && locations[*value] == Location::Temporary
            && stage.statements[*value].varies == statement.varies
            && is_direct(statement)
        {
            locations[*value] = Location::Memory(k);
        }
    }
    locations
}

struct Compiler<'a> {
    stage: &'a Stage,
    shape: &'a Tile,
    isa: Isa,
    values: Vec<Operand>,
    program: TileCalls,
    /// The offset and size of each part of the scratch memory that is not in use.
    free: Vec<(usize, usize)>,
}

impl TileCalls {
    pub fn new(stage: &Stage, shape: &Tile, isa: Isa) -> Self {
        let statements = &stage.statements;
        let program = Self {
            calls: Vec::with_capacity(statements.len()),
            temporaries: Vec::new(),
            constants: Vec::new(),
            scratch_bytes: 0,
            cycles: TILE_START,
        };
        let mut compiler = Compiler {
            stage,
            shape,
            isa,
            values: Vec::with_capacity(statements.len()),
            program,
            free: Vec::new(),
        };
        let locations = locations(stage, &shape.order);
        // For each statement, its last user and its part of the scratch memory.
        let mut lives = vec![(0, None); statements.len()];
        for (k, statement) in statements.iter().enumerate() {
            statement.args.iter().chain(&statement.only_if).for_each(|&arg| lives[arg].0 = k);
        }
        for (k, statement) in statements.iter().enumerate() {
            let value = match locations[k] {
                Location::Memory(owner) => compiler.memory(owner),
                Location::None => Operand {
                    entry: 2 * k + 1,
                    strides: Dims::new(),
                    size: statement.element.size(),
                },
                Location::Temporary => {
                    // A value that is copied from or to memory takes the order that it has there.
                    let user = &statements[lives[k].0];
                    let like = [statement, user].into_iter().find(|statement| {
                        matches!(statement.kind, StatementKind::Load | StatementKind::Store)
                    });
                    let (value, part) = compiler.temporary(k, like);
                    lives[k].1 = Some(part);
                    value
                }
            };
            compiler.values.push(value);
            compiler.statement(k, locations[k], &locations);
            for &arg in statement.args.iter().chain(&statement.only_if) {
                let (last, part) = &mut lives[arg];
                compiler.free.extend(part.take_if(|_| *last == k));
            }
        }
        compiler.program
    }
}

impl Compiler<'_> {
    fn memory(&self, k: usize) -> Operand {
        let statement = &self.stage.statements[k];
        let size = match statement.kind {
            StatementKind::Iota => 1,
            StatementKind::Scan(reducer) => reducer.running_type(statement.element).size(),
            _ => statement.element.size(),
        };
        Operand {
            entry: 2 * k,
            strides: (0..self.stage.axes.len()).map(|axis| statement.stride(axis)).collect(),
            size,
        }
    }

    fn temporary(&mut self, k: usize, like: Option<&Statement>) -> (Operand, (usize, usize)) {
        let statement = &self.stage.statements[k];
        let mut order: Dims<usize> = self.shape.those(statement.varies).collect();
        if let (Some(like), [outer @ .., _]) = (like, &mut order[..]) {
            outer.sort_by_key(|&axis| std::cmp::Reverse(like.stride(axis).unsigned_abs()));
        }
        let mut strides: Dims<isize> = smallvec::smallvec![0; self.stage.axes.len()];
        let mut volume = 1;
        for &axis in order.iter().rev() {
            strides[axis] = volume as isize;
            volume *= self.shape.extents[axis];
        }
        let bytes = (volume * statement.element.size()).next_multiple_of(CACHE_LINE);
        // The part that was freed last is the likeliest to be in the cache.
        let part = match self.free.iter().rposition(|part| (bytes..=bytes * 8).contains(&part.1)) {
            Some(found) => self.free.remove(found),
            None => {
                self.program.scratch_bytes += bytes;
                (self.program.scratch_bytes - bytes, bytes)
            }
        };
        self.program.temporaries.push((2 * k + 1, part.0));
        (Operand { entry: 2 * k + 1, strides, size: statement.element.size() }, part)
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
        rate: Rate,
    ) -> &mut Call {
        let (rows, columns) = (nest.rows.length as f64, nest.columns.length as f64);
        let only_if = self.stage.statements[k].only_if.map(|test| self.values[test].entry);
        self.program.cycles += if only_if.is_some() { 0.0 } else { nest.calls() as f64 }
            * (CALL
                + rows * (rate.row + rate.remainder(nest.columns.length) + columns * rate.element));
        let operands = [0, 1, 2, 3].map(|k| operands.get(k).map_or(0, |operand| operand.entry));
        self.program.calls.push_mut(Call {
            kernel,
            nest,
            operands,
            parameter: Parameter::Fixed(0),
            fresh: false,
            only_if,
            statement: k,
        })
    }

    fn copy(&mut self, k: usize, to: &Operand, from: &Operand) {
        let statement = &self.stage.statements[k];
        let mut loops = self.loops(
            statement.varies,
            &[to, from],
            usize::from(matches!(statement.kind, StatementKind::Load)),
        );
        if let Some(unit) =
            loops.iter().position(|candidate| candidate.strides[0] == 1 && candidate.length > 1)
        {
            let unit = loops.remove(unit);
            loops.push(unit);
        }
        let nest = Nest::for_copy(loops, to.size);
        let short = nest.rows.length.min(nest.columns.length);
        // The strides and sides that the copying kernel has fast loops for.
        let cost = match (nest.columns.strides[0], nest.columns.strides[1], nest.rows.strides[1]) {
            (1, -1..=2, _) => Rate::copy(to.size),
            (1, _, 1) if short * to.size >= 16 || short <= 4 => Rate::transpose(short, to.size),
            _ => Rate::STRIDED_COPY,
        };
        self.push(k, kernels::copy(self.isa, statement.element), nest, &[to, from], cost);
    }

    fn statement(&mut self, k: usize, location: Location, locations: &[Location]) {
        let (stage, isa) = (self.stage, self.isa);
        let statement = &stage.statements[k];
        let (value, memory) = (
            self.values[k].clone(),
            statement.access.as_ref().map(|_| self.memory(k)).unwrap_or_default(),
        );
        let args: SmallVec<[Operand; 3]> =
            statement.args.iter().map(|&arg| self.values[arg].clone()).collect();
        let types: Dims<_> =
            statement.args.iter().map(|&arg| stage.statements[arg].element).collect();
        let size = args.iter().map(|arg| arg.size).fold(value.size, usize::max);
        let (kernel, operands, cost): (_, SmallVec<[&Operand; 4]>, _) = match statement.kind {
            StatementKind::Constant(constant) => {
                return self.program.constants.push((value.entry, constant));
            }
            StatementKind::Load if location == Location::Memory(k) => return,
            StatementKind::Load => return self.copy(k, &value, &memory),
            StatementKind::Store if locations[statement.args[0]] == Location::Memory(k) => return,
            StatementKind::Store => return self.copy(k, &memory, &args[0]),
            StatementKind::Reduce(reducer, reduced) => {
                return self.reduce(k, reducer, reduced, &value, &args);
            }
            StatementKind::Accumulate(reducer) => {
                return self.reduce(
                    k,
                    reducer,
                    stage.those(|axis| axis.role == Role::Folded),
                    &memory,
                    &args,
                );
            }
            StatementKind::Iota => {
                (kernels::iota(isa), [&value, &memory].into_iter().collect(), Rate::iota(size))
            }
            StatementKind::Gather(_) => (
                kernels::gather(isa, statement.element, types[0]),
                [&value, &memory, &args[0]].into_iter().collect(),
                Rate::GATHER,
            ),
            StatementKind::Apply(operation) => (
                operation.kernel(isa, types[types.len() - 1]),
                std::iter::once(&value).chain(&args).collect(),
                Rate::elementwise(ops::cost(operation).into(), size),
            ),
            StatementKind::Scan(reducer) => (
                reducer.scan(isa, statement.element),
                [&value, &args[0], &memory].into_iter().collect(),
                Rate::SCAN,
            ),
            StatementKind::Scatter(reducer, _) => (
                reducer.scatter(isa, statement.element, types[1]),
                std::iter::once(&memory).chain(&args).collect(),
                Rate::SCATTER,
            ),
        };
        let sizes = [0, 1, 2, 3].map(|k| operands.get(k).map_or(0, |operand| operand.size));
        let nest = Nest::for_each_element(self.loops(statement.varies, &operands, 0), sizes);
        // These three run at full speed only along memory that is contiguous on both sides.
        let is_contiguous = matches!(
            (&statement.kind, nest.columns.strides),
            (StatementKind::Gather(_), [_, 1, 0, _])
                | (StatementKind::Scan(_), [1, 1, 1, _])
                | (StatementKind::Scatter(..), [1, 1, 0, _])
        );
        let cost = if is_contiguous { Rate::contiguous(cost.row, size) } else { cost };
        let call = self.push(k, kernel, nest, &operands, cost);
        if let StatementKind::Gather(stride) | StatementKind::Scatter(_, stride) = statement.kind {
            call.parameter = Parameter::Fixed(stride);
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
        let statement = &self.stage.statements[k];
        let operands: SmallVec<[&Operand; 4]> = std::iter::once(out).chain(args).collect();
        let sizes = [0, 1, 2, 3].map(|k| operands.get(k).map_or(0, |operand| operand.size));
        let loops = self.loops(statement.varies | reduced, &operands, 1);
        // Totals stay in registers down the rows, or take one value from each. A position counts rows or columns, so
        // what is reduced must be one of the two.
        let is_along = loops.last().is_some_and(|last| last.strides[0] == 0);
        let nest =
            Nest::new(loops, sizes, |rows, _| Some(u8::from((rows.strides[0] == 0) != is_along)));
        let is_inner = matches!(statement.kind, StatementKind::Reduce(..));
        let fresh = is_inner && nest.outer.iter().all(|outer| outer.strides[0] != 0);
        if is_inner && !fresh {
            let identity = Operand { entry: 2 * k, strides: Dims::new(), size: out.size };
            self.program.constants.push((identity.entry, reducer.identity(statement.element)));
            self.copy(k, out, &identity);
        }
        let size = out.size.max(args[0].size);
        let is_fast = matches!(nest.columns.strides, [0 | 1, 1, 0 | 1, _] | [0 | 1, 0, 1, _]);
        let cost = match (is_fast, is_along) {
            (false, _) => Rate::STRIDED_REDUCTION,
            (true, true) => Rate::reduction_along_rows(size),
            (true, false) => Rate::reduction_down_columns(nest.rows.strides[0] == 0, size),
        };
        let kernel = reducer.fold(
            self.isa,
            self.stage.statements[statement.args[0]].element,
            statement.element,
        );
        let Loop { length: columns, strides } = nest.columns;
        let is_flat = args.len() == 1
            && strides[..2] == [1, 1]
            && nest.rows.strides[..2] == [0, columns as isize];
        let group = if is_flat { kernels::rows_as_one(nest.rows.length, columns) } else { 1 };
        // Rows that are taken as one share the cost of a row, and leave no remainder.
        let cost = if group > 1 {
            Rate { row: cost.row / group as f64 - cost.remainder(columns), ..cost }
        } else {
            cost
        };
        let call = self.push(k, kernel, nest, &operands, cost);
        call.fresh = fresh;
        if let Some(axis) = members(reduced).next().filter(|_| !is_inner) {
            call.parameter = Parameter::Origin(axis);
        }
    }
}

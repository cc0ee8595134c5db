//! The elements that each operation reads. Cutting into blocks, streaming and picking all follow from this.

use std::ops::Range;

use super::{Affine, Op, Routine};
use crate::array::Dims;

/// Which positions along one dimension of an argument an element of the result reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    /// The one that this function of the element's index gives.
    At(Affine),
    /// Its own along `axis`, less `start`, if the argument reaches that far.
    Part { axis: usize, start: usize },
    /// All up to its own along this axis.
    UpTo(usize),
    /// All, but parts of them can be reduced apart and merged. This numbers the reduced dimensions.
    Reduced(usize),
    /// All at once. The result may have a dimension in their place.
    Lane(Option<usize>),
    /// The one that the second argument names.
    Picked,
    /// Its own position in row-major order, over all of the argument's dimensions.
    Flattened,
}

impl Op {
    /// What a result of rank `rank` reads along each dimension of argument `k`. `shapes` are the arguments'.
    pub fn reads(&self, k: usize, rank: usize, shapes: &[&[usize]]) -> Dims<Read> {
        let (axes, same) = (0..shapes[k].len(), |axis| Read::At(Affine::axis(axis)));
        let all_but = |special: usize, read: Read| {
            axes.clone()
                .map(|axis| if axis == special { read.clone() } else { same(axis) })
                .collect()
        };
        match self {
            Self::Leaf(_) | Self::Constant(_) | Self::Iota => Dims::new(),
            Self::View(index) => index.iter().cloned().map(Read::At).collect(),
            Self::Flat => axes.map(|_| Read::Flattened).collect(),
            Self::Copy | Self::Sparsify | Self::Elementwise(_) => axes.map(same).collect(),
            Self::Reduce(_, reduced) => axes
                .map(|axis| {
                    reduced
                        .binary_search(&axis)
                        .map_or_else(|before| same(axis - before), Read::Reduced)
                })
                .collect(),
            Self::Gather => all_but(rank, Read::Picked),
            Self::Scatter(_, axis) => all_but(*axis, Read::Reduced(0)),
            Self::Scan(_, axis) => all_but(*axis, Read::UpTo(*axis)),
            Self::Concat(axis) => {
                let start = shapes[..k].iter().map(|shape| shape[*axis]).sum();
                all_but(*axis, Read::Part { axis: *axis, start })
            }
            Self::Routine(routine) => match routine {
                Routine::Product => all_but(rank - 1 - k, Read::Reduced(0)),
                Routine::Ranks(axis) if k == 1 => axes.map(|_| Read::Lane(Some(*axis))).collect(),
                Routine::Put(axis) if k > 0 => all_but(*axis, Read::Lane(None)),
                Routine::Sort(axis)
                | Routine::ArgSort(axis)
                | Routine::Ranks(axis)
                | Routine::Put(axis) => all_but(*axis, Read::Lane(Some(*axis))),
                Routine::Eigen { .. }
                | Routine::Solve
                | Routine::Closure
                | Routine::BooleanProduct => axes
                    .map(|axis| if axis + 2 < rank { same(axis) } else { Read::Lane(Some(axis)) })
                    .collect(),
                Routine::Segments(_) | Routine::SparseProduct => {
                    axes.map(|_| Read::Lane(None)).collect()
                }
            },
        }
    }

    /// The dimensions of a result of rank `rank` along which it can only be computed whole.
    pub fn lanes(&self, rank: usize) -> Range<usize> {
        match self {
            Self::Leaf(_)
            | Self::Constant(_)
            | Self::Iota
            | Self::View(_)
            | Self::Flat
            | Self::Copy
            | Self::Sparsify
            | Self::Elementwise(_)
            | Self::Reduce(..)
            | Self::Gather
            | Self::Concat(_) => 0..0,
            Self::Scatter(_, axis) | Self::Scan(_, axis) => *axis..axis + 1,
            Self::Routine(routine) => match routine {
                Routine::Product => 0..0,
                Routine::Sort(axis)
                | Routine::ArgSort(axis)
                | Routine::Ranks(axis)
                | Routine::Put(axis) => *axis..axis + 1,
                Routine::Eigen { .. }
                | Routine::Solve
                | Routine::Closure
                | Routine::BooleanProduct => rank - 2..rank,
                Routine::Segments(_) | Routine::SparseProduct => 0..rank,
            },
        }
    }
}

//! The schedule for one block of a stream's rows, in which the matrix stays sparse.

use super::blocks::{Detached, Store, observed_pattern, sliced, store};
use super::builder::Lowered;
use super::sparse::{Forms, is_as_put_off};
use crate::array::{Region, Stride};
use crate::diagnostic::Result;
use crate::ops::{Leaf, Op};
use crate::schedule::{Compile, Held, Observer, Schedule};

/// Reductions of a stream are left in the graph as they are. They get their sparse forms here, once there are rows.
pub struct Rows(pub Detached);

impl Compile for Rows {
    fn compile(&self, block: &Region, observer: &mut dyn Observer) -> Result<Schedule> {
        let Detached { goals, blocked, captures, .. } = &self.0;
        let (mut builder, mut forms, mut rows) =
            (self.0.builder(2, observer), Forms::default(), None);
        let results = (|| {
            let roots = blocked.restrict(
                &mut builder,
                goals,
                block,
                &mut |builder, id, region, args| {
                    let (node, is_sparse) = (
                        &builder.graph[id],
                        args.first().is_some_and(|&arg| builder.graph[arg].is_sparse),
                    );
                    match (&node.op, is_sparse) {
                        (Op::Leaf(Leaf::Stream { .. }), _) => {
                            let (element, within) =
                                (node.element, [block[0], Stride::all(node.shape[1])]);
                            let matrix = match rows {
                                Some(matrix) => matrix,
                                None => {
                                    let pattern = observed_pattern(
                                        builder,
                                        captures.len() + 1,
                                        within.map(|along| along.count),
                                    )?;
                                    *rows.insert(builder.matrix(
                                        pattern.expect("a block has a pattern"),
                                        captures.len(),
                                        element,
                                    ))
                                }
                            };
                            Ok(Some(sliced(&mut builder.graph, matrix, region, &within)))
                        }
                        (&Op::Reduce(reducer, ref axes), true)
                            if let &[axis] = &axes[..]
                                && is_as_put_off(&builder.graph, id) =>
                        {
                            let total = forms.fold(builder, reducer, args, axis)?;
                            Ok(Some(builder.graph.stored_as(Op::Copy, total)))
                        }
                        (&Op::Scatter(reducer, axis), true) => forms
                            .scatter(builder, reducer, [args[0], args[1]], axis, region[axis].count)
                            .map(Some),
                        (_, _) => Ok(None),
                    }
                },
            )?;
            let leaves = store(&mut builder, &roots, &vec![Store::Memory; roots.len()], false)?;
            Lowered::Ok(
                leaves
                    .into_iter()
                    .map(|leaf| Some(Held::dense(builder.register_of(leaf?))))
                    .collect(),
            )
        })();
        builder.finish(results)
    }
}

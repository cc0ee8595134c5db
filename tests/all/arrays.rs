//! The array library: the laws of views, writing, arithmetic, and bit matrices.

use std::collections::BTreeSet;

use dimstack::{Array, BitMatrix, Code, ElementType, Input, Order, Padding};
use fastrand::Rng;

use crate::common::literal;

/// A view, under a random layout, of an array whose elements are their own positions in its storage.
fn random_view(rng: &mut Rng) -> Array {
    let shape: Vec<usize> = (0..rng.usize(2..5)).map(|_| rng.usize(1..7)).collect();
    let order = if rng.bool() { Order::RowMajor } else { Order::ColumnMajor };
    let whole =
        Array::from_vec_in(order, &shape, (0..shape.iter().product::<usize>() as u32).collect())
            .unwrap();
    (0..shape.len()).fold(
        whole.permute(permutation(rng, shape.len())).unwrap(),
        |view, dimension| {
            if rng.bool() { subset(rng, &view, dimension)(&view, dimension) } else { view }
        },
    )
}

fn permutation(rng: &mut Rng, rank: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).collect();
    rng.shuffle(&mut order);
    order
}

/// A random subset that suits this dimension, and can be applied to any as long.
fn subset(
    rng: &mut Rng,
    array: &Array,
    dimension: usize,
) -> impl Fn(&Array, usize) -> Array + use<> {
    let start = rng.usize(..array.shape()[dimension]);
    let (end, step) =
        (rng.usize(start + 1..=array.shape()[dimension]), [1, 1, 2, 3, -1, -2][rng.usize(..6)]);
    move |array, dimension| array.subset(dimension, start..end, step).unwrap()
}

fn for_random_views(check: impl Fn(&mut Rng, &Array, usize, usize)) {
    let rng = &mut Rng::with_seed(0);
    for _ in 0..500 {
        let view = random_view(rng);
        let order = permutation(rng, view.rank());
        check(rng, &view, order[0].min(order[1]), order[0].max(order[1]));
    }
}

#[test]
fn subsets_of_different_dimensions_commute() {
    for_random_views(|rng, view, i, j| {
        let (first, second) = (subset(rng, view, i), subset(rng, view, j));
        assert_eq!(second(&first(view, i), j), first(&second(view, j), i));
    });
}

#[test]
fn projections_commute_once_their_dimensions_are_adjusted() {
    for_random_views(|rng, view, i, j| {
        let (a, b) = (rng.usize(..view.shape()[i]), rng.usize(..view.shape()[j]));
        assert_eq!(
            view.project(i, a).unwrap().project(j - 1, b).unwrap(),
            view.project(j, b).unwrap().project(i, a).unwrap()
        );
    });
}

#[test]
fn a_permutation_only_renumbers_what_comes_after_it() {
    for_random_views(|rng, view, i, _| {
        let order = permutation(rng, view.rank());
        let (permuted, cut) = (view.permute(&order).unwrap(), subset(rng, view, order[i]));
        assert_eq!(cut(&permuted, i), cut(view, order[i]).permute(&order).unwrap());
        let index = rng.usize(..permuted.shape()[i]);
        let rest: Vec<usize> = order
            .iter()
            .filter(|&&from| from != order[i])
            .map(|&from| from - usize::from(from > order[i]))
            .collect();
        assert_eq!(
            permuted.project(i, index).unwrap(),
            view.project(order[i], index).unwrap().permute(rest).unwrap()
        );
    });
}

#[test]
fn fragments_cover_every_element_once_and_cannot_be_merged() {
    for_random_views(|_, view, _, _| {
        let fragments: Vec<&[u32]> = view.fragments().unwrap().collect();
        let elements: BTreeSet<u32> = view.iter().unwrap().collect();
        assert_eq!(fragments.concat(), Vec::from_iter(elements));
        assert_eq!(fragments.concat().len(), view.len());
        assert!(fragments.windows(2).all(|pair| pair[0].last().unwrap() + 1 < pair[1][0]));
    });
}

#[test]
fn a_deep_copy_has_the_values_and_nothing_else_in_common() {
    for_random_views(|_, view, _, _| {
        let copy = view.deep_copy().unwrap();
        assert_eq!(
            copy.as_slice::<u32>().unwrap(),
            view.iter::<u32>().unwrap().collect::<Vec<_>>()
        );
        assert!(!copy.shares_storage(view) && !copy.is_derived() && view.is_derived());
    });
}

#[test]
fn a_view_of_a_billion_elements_touches_none_of_them() {
    // The vector's pages are never written, so they take no memory.
    let billion = Array::from_vec([1000, 1000, 1000], vec![0u8; 1_000_000_000]).unwrap();
    let view =
        billion.permute([2, 0, 1]).unwrap().subset(1, 10..=990, -7).unwrap().project(0, 5).unwrap();
    assert!(view.shares_storage(&billion));
    assert_eq!(
        (view.shape(), view.layout().strides(), view.layout().offset()),
        (&[141, 1000][..], &[-7_000_000, 1000][..], 990_000_005)
    );
}

#[test]
fn a_write_never_changes_another_holder() {
    let mut matrix = Array::from_nested_in(Order::ColumnMajor, &[[1, 2], [3, 4]]).unwrap();
    let mut row = matrix.project(0, 1).unwrap();
    matrix
        .view_mut()
        .unwrap()
        .permute([1, 0])
        .unwrap()
        .project(0, 0)
        .unwrap()
        .assign(&vec![8, 9].into())
        .unwrap();
    row.set([1], 0).unwrap();
    assert_eq!((matrix.to_string(), row.to_string()), ("[[8, 2], [9, 4]]".into(), "[3, 0]".into()));
}

#[test]
fn misuse_is_an_error() {
    let matrix = Array::zeros(ElementType::F32, [2, 3]).unwrap();
    assert_eq!(matrix.get::<f32>([2, 0]).unwrap_err().code(), Code::Index);
    assert_eq!(matrix.get::<f64>([0, 0]).unwrap_err().code(), Code::ElementType);
    assert_eq!(matrix.permute([0, 0]).unwrap_err().code(), Code::Rank);
    assert_eq!(matrix.subset(1, 2..=3, 1).unwrap_err().code(), Code::Index);
    assert_eq!(matrix.subset(1, .., 0).unwrap_err().code(), Code::Length);
    assert_eq!(Array::from_vec([2, 2], vec![1]).unwrap_err().code(), Code::Shape);
    assert_eq!(Array::from_nested(&vec![vec![1], vec![]]).unwrap_err().code(), Code::Literal);
    assert_eq!(Array::zeros(ElementType::U8, [1 << 40, 1 << 40]).unwrap_err().code(), Code::Limit);
}

#[test]
fn arithmetic_in_place_keeps_the_type_or_changes_nothing() {
    let mut pixels = literal("[100u8, 200]");
    assert_eq!(pixels.add_in_place(100u8).unwrap_err().code(), Code::Cast);
    assert_eq!(pixels.scale_in_place(0.5).unwrap_err().code(), Code::ElementType);
    pixels.add_in_place(Input::literal("[1, 2]").unwrap()).unwrap();
    assert_eq!(pixels, literal("[101u8, 202]"));

    let mut floats = literal("[1.26f32, 2.5]");
    assert_eq!(
        (floats.round().unwrap(), floats.scale(2u8).unwrap()),
        (literal("[1, 2]"), literal("[2.52f32, 5]"))
    );
    floats.round_to_in_place(1).unwrap();
    assert_eq!(floats, literal("[1.3f32, 2.5]"));
    floats.round_in_place().unwrap();
    assert_eq!(floats, literal("[1f32, 2]"));
}

#[cfg(feature = "ndarray")]
#[test]
fn converts_to_and_from_ndarray() {
    let theirs = ndarray::arr2(&[[1, 2, 3], [4, 5, 6]]);
    let ours = Array::try_from(theirs.t()).unwrap();
    assert_eq!(ours.to_string(), "[[1, 4], [2, 5], [3, 6]]");
    assert_eq!(
        ndarray::ArrayD::<i32>::try_from(&ours.permute([1, 0]).unwrap()).unwrap(),
        theirs.into_dyn()
    );
}

type Relation = Vec<Vec<bool>>;

fn relation(rng: &mut Rng, rows: usize, columns: usize) -> Relation {
    (0..rows).map(|_| (0..columns).map(|_| rng.f32() * (columns as f32) < 1.3).collect()).collect()
}

fn packed(relation: &Relation) -> BitMatrix {
    BitMatrix::try_from(&Array::from_nested(relation).unwrap()).unwrap()
}

fn warshall(mut paths: Relation) -> Relation {
    for k in 0..paths.len().min(paths[0].len()) {
        let through = paths[k].clone();
        paths
            .iter_mut()
            .filter(|row| row[k])
            .for_each(|row| row.iter_mut().zip(&through).for_each(|(own, other)| *own |= other));
    }
    paths
}

#[test]
fn closures_agree_with_warshall() {
    let rng = &mut Rng::with_seed(3);
    for (rows, columns) in [(1, 1), (64, 64), (200, 200), (70, 150), (150, 70)] {
        let edges = relation(rng, rows, columns);
        assert_eq!(
            packed(&edges).transitive_closure().to_array().unwrap(),
            Array::from_nested(&warshall(edges)).unwrap()
        );
    }
    let edges = relation(rng, 150, 150);
    let kept: Vec<usize> = (0..150).filter(|&column| edges.iter().any(|row| row[column])).collect();
    let compressed = |relation: &Relation| {
        packed(
            &relation.iter().map(|row| kept.iter().map(|&column| row[column]).collect()).collect(),
        )
    };
    assert_eq!(
        compressed(&edges).compressed_closure(&kept).unwrap(),
        compressed(&warshall(edges.clone()))
    );
}

#[test]
fn products_pad_their_inner_dimension() {
    let rng = &mut Rng::with_seed(4);
    for (inner_left, inner_right) in [(70, 70), (40, 90), (90, 40)] {
        let (left, right) = (relation(rng, 80, inner_left), relation(rng, inner_right, 75));
        for (padding, diagonal) in [(Padding::Zeros, false), (Padding::Identity, true)] {
            let at = |relation: &Relation, row: usize, column: usize| {
                relation
                    .get(row)
                    .and_then(|own| own.get(column).copied())
                    .unwrap_or(diagonal && row == column)
            };
            let want: Relation = (0..80)
                .map(|i| {
                    (0..75)
                        .map(|j| {
                            (0..inner_left.max(inner_right))
                                .any(|k| at(&left, i, k) && at(&right, k, j))
                        })
                        .collect()
                })
                .collect();
            assert_eq!(packed(&left).product(&packed(&right), padding).unwrap(), packed(&want));
        }
        assert_eq!(
            packed(&left).product(&packed(&right), Padding::Strict).is_ok(),
            inner_left == inner_right
        );
    }
}

#[test]
fn integers_are_rounded_in_place_without_a_float() {
    let mut array = Array::from(vec![1_234_567_890_123_456_789i64, 25, 35, -25, -36]);
    array.round_to_in_place(-1).unwrap();
    assert_eq!(array.to_vec::<i64>().unwrap(), [1_234_567_890_123_456_790, 20, 40, -20, -40]);
}

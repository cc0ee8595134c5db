//! The one table of primitives. Help, suggestions, `docs/words.md` and tests all come from it.

use super::{Group, Primitive, Rule};
use crate::kernels::{Binary, ElementType, Reducer, Unary};
use crate::ops::Reduction;

macro_rules! words {
    ($($signature:literal $rule:expr, $summary:literal [$($example:literal),*])*) => {
        &[$(Primitive { signature: $signature, rule: $rule, summary: $summary, examples: &[$($example),*] }),*]
    };
}

pub const PRIMITIVES: [(Group, &[Primitive]); 4] = [
    (Group::Shape, SHAPE),
    (Group::Elementwise, ELEMENTWISE),
    (Group::AlongTheTop, ALONG_THE_TOP),
    (Group::Matrices, MATRICES),
];

const SHAPE: &[Primitive] = words! {
    "length" Rule::Length,
        "The length of the top dimension, as an `i64`."
        ["[[1, 2], [3, 4], [5, 6]] :length => 3"]
    "permute(p0, …)" Rule::Permute,
        "Dimension `i` of the result is dimension `pi`, a number or a name. Deeper ones stay."
        ["[[[1, 2, 3], [4, 5, 6]]] :permute(2, 0, 1) => [[[1, 4]], [[2, 5]], [[3, 6]]]"]
    "reverse" Rule::Reverse,
        "Reverses the top dimension."
        ["[[1, 2], [3, 4]] :reverse => [[3, 4], [1, 2]]"]
    "at(i)" Rule::At,
        "The slice at `i`. A negative `i` counts from the end. The dimensions of an integer array `i` replace the top."
        ["[10, 20, 30] :at(-1) => 30", "[10, 20, 30] :at([[2, 0], [1, 1]]) => [[30, 10], [20, 20]]"]
    "put(i, v)" Rule::Put,
        "The target with `v` in place of the slice at `i`. For a vector `i`, `v` has a slice for each position, or is repeated, and the last wins."
        ["[[1, 2], [3, 4]] :put(-1, 9) => [[1, 2], [9, 9]]", "[0, 0, 0] :put([2, 0, 2], [5, 6, 7]) => [6, 0, 7]"]
    "slice(lo, hi?, step?)" Rule::Slice,
        "The slices from `lo` up to but not including `hi`. Negative bounds count from the end, and bounds are clamped. `step` is at least 1."
        ["[0, 1, 2, 3, 4] :slice(-2) => [3, 4]", "[0, 1, 2, 3, 4] :slice(1, 99, 2) => [1, 3]"]
    "flatten" Rule::Flatten,
        "Joins the top two dimensions: `[n][m]…` to `[n*m]…`."
        ["[[1, 2], [3, 4]] :flatten => [1, 2, 3, 4]"]
    "ravel" Rule::Ravel,
        "Joins all dimensions into one."
        ["[[[1, 2]], [[3, 4]]] :ravel => [1, 2, 3, 4]", "5 :ravel => [5]"]
    "split(k)" Rule::Split,
        "Cuts the top dimension into groups: `[n]…` to `[n/k][k]…`. `k` must divide `n`."
        ["[1, 2, 3, 4, 5, 6] :split(3) => [[1, 2, 3], [4, 5, 6]]"]
    "windows(k)" Rule::Windows,
        "Every run of `k` adjacent slices: `[n]…` to `[n-k+1][k]…`, for `k` from 1 to `n`."
        ["[1, 2, 3, 4] :windows(3) => [[1, 2, 3], [2, 3, 4]]"]
    "repeat(n)" Rule::Repeat,
        "`n` copies of the target: `…` to `[n]…`."
        ["[1, 2] :repeat(2) => [[1, 2], [1, 2]]"]
    "diagonal" Rule::Diagonal,
        "The diagonal of the top two dimensions: `[n][m]…` to `[min(n,m)]…`."
        ["[[1, 2, 3], [4, 5, 6]] :diagonal => [1, 5]"]
    "iota" Rule::Iota,
        "The integer `n` to `[0, 1, …, n-1]`."
        ["4 :iota => [0, 1, 2, 3]"]
    "concat(b)" Rule::Concat,
        "The target's slices, then those of `b`. A side of lower rank counts as one slice, repeated to fit. Two scalars make a vector."
        ["[1, 2] :concat([3]) => [1, 2, 3]", "[[1, 2]] :concat(0) => [[1, 2], [0, 0]]"]
    "filter(mask)" Rule::Filter,
        "Keeps the slices at which the vector `mask` is true."
        ["[3, -1, 4] :filter(:gt(0)) => [3, 4]"]
};

const ELEMENTWISE: &[Primitive] = words! {
    "neg" Rule::Arithmetic(Unary::Neg), "The negative." ["[1, -2] :neg => [-1, 2]"]
    "abs" Rule::Arithmetic(Unary::Abs),
        "The magnitude, which is real for a complex number."
        ["[1, -2] :abs => [1, 2]", "3+4i :abs => 5.0"]
    "sign" Rule::Arithmetic(Unary::Sign),
        "-1, 0 or 1. A complex number is divided by its magnitude."
        ["[-2.5, 0, 7] :sign => [-1.0, 0.0, 1.0]"]
    "sqrt" Rule::Float(Unary::Sqrt), "The square root." ["[4, 9] :sqrt => [2.0, 3.0]", "-4+0i :sqrt => 0.0+2.0i"]
    "exp" Rule::Float(Unary::Exp), "The exponential." ["[0, -inf] :exp => [1.0, 0.0]"]
    "log" Rule::Float(Unary::Log), "The natural logarithm." ["[1, 0, -1] :log => [0.0, -inf, nan]"]
    "log2" Rule::Float(Unary::Log2), "The logarithm to base 2." ["[8, 0.5] :log2 => [3.0, -1.0]"]
    "log10" Rule::Float(Unary::Log10), "The logarithm to base 10." ["[1, 1000] :log10 => [0.0, 3.0]"]
    "log1p" Rule::Float(Unary::Log1p),
        "`log(1 + x)`, accurate for small `x`."
        ["[0, 1e-20] :log1p => [0.0, 1e-20]"]
    "sin" Rule::Float(Unary::Sin), "The sine of radians." ["[0, 1.5707963267948966] :sin => [0.0, 1.0]"]
    "cos" Rule::Float(Unary::Cos), "The cosine of radians." ["[0, 3.141592653589793] :cos => [1.0, -1.0]"]
    "tanh" Rule::Float(Unary::Tanh), "The hyperbolic tangent." ["[0, 100] :tanh => [0.0, 1.0]"]
    "floor" Rule::Rounding(Unary::Floor), "Rounds down, and keeps the type." ["[1.5, -1.5] :floor => [1.0, -2.0]"]
    "ceil" Rule::Rounding(Unary::Ceil), "Rounds up, and keeps the type." ["[1.5, -1.5] :ceil => [2.0, -1.0]"]
    "round" Rule::Rounding(Unary::Round),
        "Rounds to the nearest whole number, halves to even, and keeps the type."
        ["[0.5, 1.5, 2.6] :round => [0.0, 2.0, 3.0]"]
    "re" Rule::Part(Unary::Re), "The real part." ["1+2i :re => 1.0"]
    "im" Rule::Part(Unary::Im), "The imaginary part." ["1+2i :im => 2.0"]
    "conj" Rule::Part(Unary::Conj), "The complex conjugate." ["1+2i :conj => 1.0-2.0i"]
    "arg" Rule::Float(Unary::Arg), "The angle of a complex number, in radians." ["1i :arg => 1.5707963267948966"]
    "add(b)" Rule::Binary(Binary::Add),
        "The sum. Integers of any width give `i64`."
        ["[[1, 2], [3, 4]] :add([10, 20]) => [[11, 22], [13, 24]]", "200u8 :add(100u8) => 300"]
    "sub(b)" Rule::Binary(Binary::Sub), "The difference." ["[5, 7] :sub(:min) => [0, 2]"]
    "mul(b)" Rule::Binary(Binary::Mul), "The product." ["[1, 2] :mul(0.5) => [0.5, 1.0]", "1i :mul(1i) => -1.0+0.0i"]
    "div(b)" Rule::Binary(Binary::Div), "The quotient, which is `f64` for integers." ["[1, -3] :div(2) => [0.5, -1.5]"]
    "pow(b)" Rule::Binary(Binary::Pow), "The power, which is `f64` for integers." ["[2, 3] :pow(3) => [8.0, 27.0]"]
    "mod(b)" Rule::Binary(Binary::Mod),
        "The remainder, with the divisor's sign. An integer `:mod(0)` is an error."
        ["[-7, 7] :mod(3) => [2, 1]", "7.5 :mod(-2) => -0.5"]
    "minimum(b)" Rule::Binary(Binary::Minimum), "The smaller of two values. NaN wins." ["[1, 5] :minimum(3) => [1, 3]"]
    "maximum(b)" Rule::Binary(Binary::Maximum),
        "The larger of two values. NaN wins."
        ["[-1, nan, 2] :maximum(0) => [0.0, nan, 2.0]"]
    "eq(b)" Rule::Binary(Binary::Eq), "Whether the target equals `b`." ["[1, 2] :eq(2) => [false, true]"]
    "ne(b)" Rule::Binary(Binary::Ne), "Whether the target differs from `b`." ["[1, 2] :ne(2) => [true, false]"]
    "lt(b)" Rule::Binary(Binary::Lt), "Whether the target is less than `b`." ["[1, 2] :lt(2) => [true, false]"]
    "le(b)" Rule::Binary(Binary::Le), "Whether the target is at most `b`." ["[2, 3] :le(2) => [true, false]"]
    "gt(b)" Rule::Flipped(Binary::Lt), "Whether the target is greater than `b`." ["[2, 3] :gt(2) => [false, true]"]
    "ge(b)" Rule::Flipped(Binary::Le), "Whether the target is at least `b`." ["[1, 2] :ge(2) => [false, true]"]
    "select(a, b)" Rule::Select,
        "`a` where the target is true, else `b`. Both are computed."
        ["[true, false] :select([1, 2], 0) => [1, 0]"]
    "bool" Rule::Cast(ElementType::Bool), "Whether a value is not zero." ["[0, 2.5] :bool => [false, true]"]
    "i8" Rule::Cast(ElementType::I8), "Casts to `i8`, as `:i32` does." ["-128 :i8 => -128"]
    "i16" Rule::Cast(ElementType::I16), "Casts to `i16`, as `:i32` does." ["300 :i16 => 300"]
    "i32" Rule::Cast(ElementType::I32),
        "Casts to `i32`. A float is truncated. NaN or a value out of range is an error."
        ["[1.9, -1.9] :i32 => [1, -1]"]
    "i64" Rule::Cast(ElementType::I64), "Casts to `i64`, as `:i32` does." ["[true, false] :i64 => [1, 0]"]
    "u8" Rule::Cast(ElementType::U8), "Casts to `u8`, as `:i32` does." ["255.9 :u8 => 255"]
    "u16" Rule::Cast(ElementType::U16), "Casts to `u16`, as `:i32` does." ["65535 :u16 => 65535"]
    "u32" Rule::Cast(ElementType::U32), "Casts to `u32`, as `:i32` does." ["4e9 :u32 => 4000000000"]
    "u64" Rule::Cast(ElementType::U64), "Casts to `u64`, as `:i32` does." ["1e19 :u64 => 10000000000000000000"]
    "f16" Rule::Cast(ElementType::F16), "Casts to `f16`, to the nearest value." ["2049 :f16 => 2048.0"]
    "bf16" Rule::Cast(ElementType::BF16), "Casts to `bf16`, to the nearest value. It has the range of `f32`, and 8 bits of precision." ["[257, 259] :bf16 :f32 => [256.0, 260.0]"]
    "f32" Rule::Cast(ElementType::F32), "Casts to `f32`, to the nearest value." ["16777217 :f32 => 16777216.0"]
    "f64" Rule::Cast(ElementType::F64), "Casts to `f64`, to the nearest value." ["3 :f64 => 3.0"]
    "c64" Rule::Cast(ElementType::C64), "Casts to a complex number of two `f32`." ["2 :c64 => 2.0+0.0i"]
    "c128" Rule::Cast(ElementType::C128), "Casts to a complex number of two `f64`." ["2 :c128 => 2.0+0.0i"]
    "_float" Rule::ToFloat, "" []
    "_integer" Rule::Integer, "" []
    "_round_whole(tens, otherwise)" Rule::RoundWhole, "" []
    "_wide" Rule::Widen, "" []
    "_like(x)" Rule::Like, "" []
};

const ALONG_THE_TOP: &[Primitive] = words! {
    "sum" Rule::Reduce(Reduction::Sum),
        "The sum of the slices. An integer sum fails only if its exact total does not fit in `i64`."
        ["[[1, 2], [3, 4]] :sum => [4, 6]", "[[1, 2], [3, 4]] MAP :sum => [3, 7]"]
    "product" Rule::Reduce(Reduction::Product), "The product of the slices." ["[2, 3, 4] :product => 24"]
    "min" Rule::Extreme(Reduction::Min), "The least value. NaN wins. Of nothing, an error." ["[3, 1, 2] :min => 1"]
    "max" Rule::Extreme(Reduction::Max),
        "The greatest value. NaN wins. Of nothing, an error."
        ["[[1, 4], [nan, 2]] :max => [nan, 4.0]"]
    "argmin" Rule::Extreme(Reduction::ArgMin), "The first position of `:min`." ["[3, 1, 1] :argmin => 1"]
    "argmax" Rule::Extreme(Reduction::ArgMax), "The first position of `:max`." ["[3, 7, 7] :argmax => 1"]
    "nanmin" Rule::Extreme(Reduction::NanMin), "`:min`, skipping NaN." ["[2, nan, 1] :nanmin => 1.0"]
    "nanmax" Rule::Extreme(Reduction::NanMax), "`:max`, skipping NaN." ["[2, nan, 1] :nanmax => 2.0"]
    "mean" Rule::Mean(Reduction::Mean),
        "The mean. Of equal values, that value. Of nothing, NaN."
        ["[[1, 2], [3, 5]] :mean => [2.0, 3.5]", "[0.1, 0.1, 0.1] :mean => 0.1"]
    "nanmean" Rule::Mean(Reduction::NanMean), "`:mean`, skipping NaN." ["[1, nan, 2] :nanmean => 1.5"]
    "norm" Rule::Norm, "The Euclidean norm." ["[3, 4] :norm => 5.0"]
    "quantile(q)" Rule::Quantile,
        "The quantile for a scalar `q` in 0 to 1, interpolated linearly. NaN wins. Of nothing, an error."
        ["[40, 10, 30, 20] :quantile(0.25) => 17.5"]
    "cumsum" Rule::Scan(Reducer::Sum), "The running sums." ["[1, 2, 3] :cumsum => [1, 3, 6]"]
    "cumproduct" Rule::Scan(Reducer::Product), "The running products." ["[2, 3, 4] :cumproduct => [2, 6, 24]"]
    "cummax" Rule::Scan(Reducer::Max), "The greatest value so far. NaN wins." ["[1, 3, 2, nan, 5] :cummax => [1.0, 3.0, 3.0, nan, nan]"]
    "cummin" Rule::Scan(Reducer::Min), "The least value so far. NaN wins." ["[[3, 1], [2, 4]] :cummin => [[3, 1], [2, 1]]"]
    "sort" Rule::Sort,
        "Sorts each lane down the top dimension on its own. NaN comes last."
        ["[[3, 1], [nan, 0], [2, 5]] :sort => [[2.0, 0.0], [3.0, 1.0], [nan, 5.0]]"]
    "argsort" Rule::ArgSort,
        "The positions that `:sort` takes its values from. Equal values keep their order."
        ["[30, 10, 30, 20] :argsort => [1, 3, 0, 2]"]
    "sum_by(labels, k)" Rule::SumBy,
        "Adds up the slices that share a label in `0..k`: `[n]…` to `[k]…`. A scalar is repeated."
        ["[1, 2, 3] :sum_by([0, 2, 0], 3) => [4, 0, 2]", "1 :sum_by([0, 1, 1], 2) => [1, 2]"]
    "_variance(n)" Rule::Variance { root: false }, "" []
    "_deviation(n)" Rule::Variance { root: true }, "" []
    "_peak" Rule::Reduce(Reduction::Max), "" []
};

const MATRICES: &[Primitive] = words! {
    "matmul(b)" Rule::Matmul,
        "The matrix product. Each side is a vector or a matrix."
        ["[[1, 2], [3, 4]] :matmul([[0, 1], [1, 0]]) => [[2, 1], [4, 3]]", "[1, 2] :matmul([3, 4]) => 11"]
    "eigenvalues" Rule::Eigenvalues,
        "The eigenvalues of a real symmetric matrix, largest first. Asymmetry beyond √ε times the largest entry is an error."
        ["[[2, 1], [1, 2]] :eigenvalues :round(9) => [3.0, 1.0]"]
    "eigenvectors" Rule::Eigenvectors,
        "The eigenvectors, as columns in the order of `:eigenvalues`, each with its largest entry positive."
        ["[[1, 0], [0, 5]] :eigenvectors => [[0.0, 1.0], [1.0, 0.0]]"]
    "solve(b)" Rule::Solve,
        "`x` with `A·x = b`, for a square matrix and a vector or matrix `b`. A matrix that is singular to within rounding, once its rows and columns are scaled, is an error."
        ["[[2, 0], [1, 4]] :solve([2, 9]) => [1.0, 2.0]"]
    "nnz" Rule::Nnz, "The number of elements that are not zero, over all dimensions." ["[[1, 0], [2, 3]] :nnz => 3"]
    "sparse" Rule::Sparse,
        "The same matrix, stored as its non-zero entries."
        ["[[1, 0], [0, 2]] :sparse :matmul([3, 4]) => [3, 8]"]
    "dense" Rule::Dense, "The same array, stored with its zeros." ["[[1, 0], [0, 2]] :sparse :dense => [[1, 0], [0, 2]]"]
    "transitive_closure" Rule::Closure,
        "The `bool` matrix of paths of length 1 or more. In `[n][m]`, paths pass through nodes below `min(n,m)`."
        ["[[0, 1, 0], [0, 0, 1]] :transitive_closure => [[false, true, true], [false, false, true]]"]
    "boolean_product(b)" Rule::BooleanProduct,
        "The join of two relations, as a `bool` matrix."
        ["[[1, 0], [0, 0]] :boolean_product([[0, 1], [1, 0]]) => [[false, true], [false, false]]"]
    "_identity" Rule::Identity, "" []
    "_size" Rule::Size, "" []
    "_matrix" Rule::Matrix, "" []
};

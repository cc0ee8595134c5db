"""The words, in NumPy, as docs/language.md and docs/words.md describe them."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
from values import (
    BOOL,
    F64,
    I64,
    TYPES,
    U64,
    Fault,
    Unsure,
    Value,
    arithmetic_type,
    cast,
    common_shape,
    common_type,
    float_type,
    raise_if,
    require,
    rounded,
)

WORDS = {}
EPSILON = float(np.finfo(F64).eps)


def word(function):
    WORDS[function.__name__.rstrip("_")] = function
    return function


def weak(number):
    return Value(number, weak=True)


def all_weak(*values):
    return all(value.weak for value in values)


def real_type(dtype):
    return np.zeros(0, dtype).real.dtype


def top(x, rank=1):
    require(x.rank >= rank)
    return len(x.data)


def ordered(*values):
    require(not any(value.is_complex for value in values))


# Shape


WORDS["length"] = lambda x: weak(np.int64(top(x)))
WORDS["reverse"] = lambda x: x.moved(lambda a: a[: top(x)][::-1])
WORDS["ravel"] = lambda x: x.moved(np.ravel)
WORDS["dense"] = lambda x: x


@word
def sparse(x):
    require(x.rank == 2)
    return x


@word
def permute(x, *axes):
    order = [axis.integer() for axis in axes]
    top(x, len(order))
    return x.moved(lambda a: a.transpose(*order, *range(len(order), x.rank)))


@word
def transpose(x):
    return permute(x, weak(1), weak(0))


@word
def at(x, i):
    n = top(x)
    require(i.dtype.kind in "iu" and (n > 0 or i.data.size == 0))
    positions = cast(i, I64).data
    raise_if((positions < -n) | (positions >= n), Fault("E018"))
    return replace(x.moved(lambda a: a[positions % max(n, 1)]), weak=all_weak(x, i))


@word
def put(x, i, v):
    n, dtype = top(x), common_type(x, v)
    require(i.rank <= 1 and i.dtype.kind in "iu" and (n > 0 or i.data.size == 0))
    places = (*i.shape, *x.shape[1:])
    require(v.rank <= len(places) and v.shape == places[len(places) - v.rank :])
    positions, x, v = cast(i, I64).data.ravel(), cast(x, dtype), cast(v, dtype)
    raise_if((positions < -n) | (positions >= n), Fault("E018"))

    def updated(old, new):
        old, new = old.copy(), np.broadcast_to(new, places).reshape(len(positions), *x.shape[1:])
        for position, value in zip(positions, new, strict=True):
            old[position % n] = value
        return old

    return Value(updated(x.data, v.data), all_weak(x, i, v), updated(x.error, v.error))


@word
def slice_(x, *bounds):
    lo, hi, step = [bound.integer() for bound in bounds] + [top(x), 1][len(bounds) - 1 :]
    require(x.rank > 0 and step > 0)
    return x.moved(lambda a: a[lo:hi:step])


@word
def flatten(x):
    return x.moved(lambda a: a.reshape(top(x, 2) * x.shape[1], *x.shape[2:]))


@word
def split(x, k):
    n, k = top(x), k.integer()
    require(k > 0 and n % k == 0)
    return x.moved(lambda a: a.reshape(n // k, k, *x.shape[1:]))


@word
def windows(x, k):
    n, k = top(x), k.integer()
    require(1 <= k <= n)
    return x.moved(lambda a: a[np.arange(n - k + 1)[:, None] + np.arange(k)])


@word
def repeat(x, n):
    require(n.integer() >= 0)
    return x.moved(lambda a: np.broadcast_to(a, (n.integer(), *x.shape)))


@word
def diagonal(x):
    positions = np.arange(min(top(x, 2), x.shape[1]))
    return x.moved(lambda a: a[positions, positions])


@word
def iota(n):
    require(0 <= n.integer() <= 1e7)
    return Value(np.arange(n.integer()), n.weak)


@word
def concat(a, b):
    rest = max(a.shape, b.shape, key=len)[1:]

    def slices(side):
        side = cast(side, common_type(a, b))
        if side.rank > len(rest):
            require(side.shape[1:] == rest)
            return side
        require(side.shape == rest[len(rest) - side.rank :])
        return side.moved(lambda part: np.broadcast_to(part, (1, *rest)))

    a, b = slices(a), slices(b)
    return Value(
        np.concatenate([a.data, b.data]), all_weak(a, b), np.concatenate([a.error, b.error])
    )


@word
def filter_(x, mask):
    require(mask.shape == (top(x),))
    return replace(x.moved(lambda a: a[cast(mask, BOOL).data]), weak=all_weak(x, mask))


# Elementwise


def elementwise(function, args, dtype, *, ulps=0, result=None, pole=None):
    """`function` on `args` cast to `dtype`. Their errors move it as far as it gets at their corners.

    With `ulps` of 0 it is correctly rounded. Nothing is known of it where argument `pole` may be 0.
    """
    common_shape(*args)
    is_weak, args = all_weak(*args), [cast(arg, dtype) for arg in args]
    exact, error = function(*(arg.wide for arg in args)), 0.0
    directions = [1.5, -1.5, 1.5j, -1.5j] if dtype.kind == "c" else [1, -1]
    if any(arg.error.any() for arg in args):
        for corner in product(*(directions if arg.error.any() else [0] for arg in args)):
            moved = function(*(a.wide + d * a.error for a, d in zip(args, corner, strict=True)))
            is_same = (moved == exact) | (np.isnan(moved) & np.isnan(exact))
            error = np.maximum(error, np.where(is_same, 0, np.abs(moved - exact)))
        error = np.where(sum(arg.error for arg in args) == np.inf, np.inf, error)
    if pole is not None:
        error = np.where(10 * args[pole].error >= np.abs(args[pole].wide), np.inf, error)
    if dtype.kind == "c":
        error = np.where(np.isfinite(sum(arg.wide for arg in args)), error, np.inf)
    elif dtype.kind == "f" and not ulps:
        # Straight to the type, because a long double on the way would round twice.
        exact = function(*(arg.data for arg in args))
    return rounded(exact, result or dtype, is_weak, error, ulps)


def float_word(function, *, has_cut=False, has_period=False):
    def apply(x):
        dtype = float_type(x)
        result = elementwise(function, [x], dtype, ulps=8 if x.is_complex else 4)
        is_open = has_period & (x.error > 0.1)
        if x.is_complex:
            # Near a branch cut even the sign of a zero matters.
            is_open |= has_cut & (x.data.real <= x.error) & (np.abs(x.data.imag) <= x.error)
            # A logarithm near 0 has the absolute error of the magnitude that it is taken of.
            result = replace(result, error=result.error + has_cut * 2 * np.finfo(dtype).eps)
        return replace(result, error=np.where(is_open, np.inf, result.error))

    return apply


for name in ["log", "log2", "log10", "log1p"]:
    WORDS[name] = float_word(getattr(np, name), has_cut=True)
for name in ["sin", "cos", "exp", "tanh"]:
    WORDS[name] = float_word(getattr(np, name), has_period=True)
for name, dtype in TYPES.items():
    WORDS[name] = lambda x, dtype=dtype: replace(cast(x, dtype), weak=False)


@word
def bf16(x):
    """As the `f32` that it computes in and is written as, with 8 bits of its significand."""
    ordered(x)
    unit = np.ldexp(np.longdouble(1), np.maximum(np.frexp(x.wide)[1], -125) - 8)
    data = np.where(np.isfinite(x.wide), np.rint(x.wide / unit) * unit, x.wide).astype(TYPES["f32"])
    is_inexact = (x.error > 0) | (x.is_whole & (np.abs(x.wide) > 2**53))
    error = np.where(np.isfinite(data), x.error + 2 * unit, np.inf)
    return Value(data, False, np.where(is_inexact, error, 0))


@word
def sqrt(x):
    if x.is_complex:
        return float_word(np.sqrt, has_cut=True)(x)
    return elementwise(np.sqrt, [x], float_type(x))


def arithmetic(function):
    return lambda *args: elementwise(function, args, arithmetic_type(*args))


WORDS.update(neg=arithmetic(np.negative), add=arithmetic(np.add), sub=arithmetic(np.subtract))


def complex_ulps(*values):
    return 4 * any(value.is_complex for value in values)


@word
def mul(a, b):
    result = elementwise(np.multiply, [a, b], arithmetic_type(a, b), ulps=complex_ulps(a, b))
    return replace(result, is_product=True)


@word
def div(a, b):
    return elementwise(np.divide, [a, b], float_type(a, b), ulps=complex_ulps(a, b), pole=1)


@word
def pow_(a, b):
    ordered(a, b)
    return elementwise(np.power, [a, b], float_type(a, b), ulps=4, pole=0)


@word
def mod(a, b):
    ordered(a, b)
    raise_if(a.error.any() or b.error.any(), Unsure())
    if arithmetic_type(a, b) == I64:
        a, b = cast(a, I64), cast(b, I64)
        raise_if(np.broadcast_to(b.data, common_shape(a, b)) == 0, Fault("E020"))
    return elementwise(np.mod, [a, b], arithmetic_type(a, b))


@word
def abs_(x):
    dtype = arithmetic_type(x)
    return elementwise(np.abs, [x], dtype, ulps=complex_ulps(x), result=real_type(dtype))


@word
def sign(x):
    if x.is_complex:
        return elementwise(lambda z: z / np.abs(z), [x], x.dtype, ulps=4, pole=0)
    return elementwise(np.sign, [x], arithmetic_type(x))


def rounding(function):
    def apply(x):
        ordered(x)
        return x if x.is_whole else elementwise(function, [x], x.dtype)

    return apply


WORDS.update(floor=rounding(np.floor), ceil=rounding(np.ceil))
WORDS["square"] = lambda x: mul(x, x)
WORDS["re"] = lambda x: replace(x, data=x.data.real)
WORDS["im"] = lambda x: Value(x.data.imag, x.weak, x.error * x.is_complex)
WORDS["conj"] = lambda x: replace(x, data=x.data.conj()) if x.is_complex else x


@word
def round_(x, digits=None):
    if digits is None:
        return rounding(np.rint)(x)
    ordered(x)
    if x.is_whole:
        require(x.data.size <= 1e5)
        exact = [np.longdouble(round(int(value), digits.integer())) for value in x.data.flat]
        dtype = U64 if x.dtype == U64 else I64
        return rounded(np.array(exact, np.longdouble).reshape(x.shape), dtype, x.weak)
    # The scaled value is rounded to an f64 before it is rounded to a whole number.
    unit, x = np.longdouble(10) ** -digits.integer(), cast(x, float_type(x))
    is_near_tie = np.abs(x.wide / unit % 1 - 0.5) <= (x.error + EPSILON * np.abs(x.wide)) / unit
    return rounded(
        np.rint(x.wide / unit) * unit, x.dtype, x.weak, is_near_tie * (unit + x.error), 2
    )


def picking(function):
    def apply(a, b):
        ordered(a, b)
        common_shape(a, b)
        dtype = common_type(a, b)
        a, b = cast(a, dtype), cast(b, dtype)
        return Value(function(a.data, b.data), all_weak(a, b), np.maximum(a.error, b.error))

    return apply


minimum, maximum = picking(np.minimum), picking(np.maximum)
WORDS.update(minimum=minimum, maximum=maximum, clip=lambda x, lo, hi: minimum(maximum(x, lo), hi))


def comparison(function):
    def apply(a, b):
        common_shape(a, b)
        if function not in (np.equal, np.not_equal):
            ordered(a, b)
        if not (a.is_whole and b.is_whole):
            dtype = arithmetic_type(a, b)
            if dtype.kind == "f" and any(v.dtype.kind in "iu" and not v.weak for v in (a, b)):
                dtype = F64
            a, b = cast(a, dtype), cast(b, dtype)
        error = a.error + b.error
        raise_if((error > 0) & ~(np.abs(a.wide - b.wide) > error), Unsure())
        return Value(function(a.wide, b.wide), all_weak(a, b))

    return apply


RELATIONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
WORDS.update(zip(["eq", "ne", "lt", "le", "gt", "ge"], map(comparison, RELATIONS), strict=True))
WORDS["not"] = lambda x: WORDS["eq"](x, weak(0))
WORDS["and"] = lambda a, b: minimum(WORDS["bool"](a), WORDS["bool"](b))
WORDS["or"] = lambda a, b: maximum(WORDS["bool"](a), WORDS["bool"](b))


@word
def isnan(x):
    raise_if(x.error == np.inf, Unsure())
    return Value(x.data != x.data, x.weak)


@word
def select(condition, a, b):
    common_shape(condition, a, b)
    dtype, holds = common_type(a, b), cast(condition, BOOL).data
    a, b = cast(a, dtype), cast(b, dtype)
    error = np.where(holds, a.error, b.error)
    return Value(np.where(holds, a.data, b.data), all_weak(condition, a, b), error)


# Along the top dimension


def added(x, add_up):
    """The sums that `add_up` takes of the slices of `x`."""
    n, dtype = top(x), arithmetic_type(x)
    if x.is_whole:
        # In two halves, whose sums are exact.
        whole = cast(x, I64).data
        high, low = (
            add_up(half.astype(np.longdouble)) for half in (whole >> 32, whole & 2**32 - 1)
        )
        return rounded(high * 2**32 + low, I64, x.weak)
    size = add_up(np.where(np.isfinite(x.data), np.abs(x.wide), 0))
    limits = np.finfo(dtype)
    ulps = min(n, 256) if x.is_product else 4
    slack = (ulps * float(limits.eps) + n * EPSILON) * size + n * float(limits.smallest_subnormal)
    sixteenths = np.nan_to_num(x.wide * 16, posinf=0, neginf=0)
    if (sixteenths == np.round(sixteenths)).all():
        slack = np.where(16 * size < 1 / limits.eps, 0, slack)
    error = np.where(size > limits.max, np.inf, slack + add_up(x.error))
    return rounded(add_up(x.wide), dtype, x.weak, error)


@word
def sum_(x):
    return added(x, lambda a: a.sum(0))


WORDS["cumsum"] = lambda x: added(x, lambda a: a.cumsum(0))
WORDS["diff"] = lambda x: WORDS["sub"](slice_(x, weak(1)), slice_(x, weak(0), weak(-1)))
WORDS["nansum"] = lambda x: sum_(select(isnan(x), weak(0), x))
WORDS["trace"] = lambda x: sum_(diagonal(x))


@word
def sum_by(x, labels, k):
    require(labels.rank == 1 and labels.dtype.kind in "iu" and k.integer() > 0)
    x = x if x.rank else repeat(x, weak(top(labels)))
    require(top(x) == top(labels))
    raise_if((labels.data < 0) | (labels.data >= k.integer()), Fault("E018"))
    sums = added(x, lambda a: np.stack([a[labels.data == i].sum(0) for i in range(k.integer())]))
    return replace(sums, weak=all_weak(x, labels))


def multiplied(x, multiply):
    """The products that `multiply` takes of the slices of `x`."""
    n, dtype = top(x), arithmetic_type(x)
    size = np.abs(x.wide)
    # In some order of the work, a partial product may overflow or vanish.
    extremes = multiply(np.maximum(size, 1)) / multiply(np.where(size > 0, np.minimum(size, 1), 1))
    if x.is_whole:
        raise_if(extremes > 1e300, Unsure())
        return rounded(multiply(cast(x, I64).wide), I64, x.weak)
    error = multiply(size + x.error) - multiply(size)
    error = np.where(extremes < 1e300, error, np.inf)
    return rounded(
        multiply(x.wide), dtype, x.weak, error, 1 + 4 * n * EPSILON / np.finfo(dtype).eps
    )


WORDS["product"] = lambda x: multiplied(x, lambda a: a.prod(0))
WORDS["cumproduct"] = lambda x: multiplied(x, lambda a: a.cumprod(0))


def extreme(function):
    def apply(x):
        ordered(x)
        require(top(x) > 0)
        return Value(function.reduce(x.data, 0), x.weak, x.error.max(0))

    return apply


EXTREMES = {"min": np.minimum, "max": np.maximum, "nanmin": np.fmin, "nanmax": np.fmax}
WORDS.update({name: extreme(function) for name, function in EXTREMES.items()})


def running(function):
    def apply(x):
        ordered(x)
        top(x)
        return Value(function.accumulate(x.data, 0), x.weak, np.maximum.accumulate(x.error, 0))

    return apply


WORDS.update(cummax=running(np.maximum), cummin=running(np.minimum))
WORDS["any"] = lambda x: Value(cast(x, BOOL).data[: top(x)].any(0))
WORDS["all"] = lambda x: Value(cast(x, BOOL).data[: top(x)].all(0))


def positions(function):
    def apply(x):
        ordered(x)
        require(top(x) > 0)
        raise_if(x.error, Unsure())
        return Value(function(x.data, axis=0).astype(I64), x.weak)

    return apply


WORDS.update(argmin=positions(np.argmin), argmax=positions(np.argmax))
WORDS["argsort"] = positions(lambda a, axis: np.argsort(a, axis, kind="stable"))


@word
def sort(x):
    ordered(x)
    top(x)
    return Value(np.sort(x.data, 0), x.weak, x.error.max(0, initial=0))


@word
def quantile(x, q):
    require(top(x) > 0 and q.rank == 0 and 0 <= q.data <= 1)
    lanes, place = sort(x), float(q.data) * (top(x) - 1)
    low, high, last = lanes.wide[[int(np.floor(place)), int(np.ceil(place)), -1]]
    between = np.where(low == high, low, low * (1 - place % 1) + high * (place % 1))
    size = np.nan_to_num(np.abs(low) + np.abs(high), posinf=0)
    error = lanes.error[0] + 2 * EPSILON * size + 5e-324
    return rounded(np.where(np.isnan(last), last, between), float_type(x), all_weak(x, q), error)


WORDS["median"] = lambda x: quantile(x, weak(0.5))


def mean_of(x, is_counted):
    n, values = top(x), np.where(is_counted, cast(x, F64).wide if x.is_whole else x.wide, 0)
    count = is_counted.sum(0)
    size = np.where(np.isfinite(values), np.abs(values), 0).sum(0) / np.maximum(count, 1)
    error = (n + 2) * EPSILON * size + 5e-324
    mean = values.sum(0) / count
    if n:
        first = np.take_along_axis(values, is_counted.argmax(0)[None], 0)[0]
        is_constant = ((values == first) | ~is_counted).all(0) & (count > 0)
        mean, error = np.where(is_constant, first, mean), np.where(is_constant, 0, error)
    return rounded(mean, float_type(x), x.weak, error + x.error.max(0, initial=0))


WORDS["mean"] = lambda x: mean_of(x, np.ones(x.shape, bool))
WORDS["nanmean"] = lambda x: mean_of(x, ~isnan(x).data)


def spread(fewer, is_root):
    def apply(x):
        divisor, shifted = max(top(x) - fewer, 0), x.wide - x.wide[:1]
        variance = (np.abs(shifted - shifted.sum(0) / top(x)) ** 2).sum(0) / divisor
        deviation, moved = np.sqrt(variance), 3 * x.error.max(0, initial=0)
        size = np.abs(x.wide).max(0, initial=0)
        # The mean of values near the ends of the range is itself rounded.
        moved = moved + np.where((size > 1e150) | (size < 1e-130), 4 * EPSILON * size + 5e-324, 0)
        exact = deviation if is_root else variance
        error = 1e-9 * exact + (moved if is_root else (2 * deviation + moved) * moved)
        error = np.where(np.isfinite(exact) | (moved == np.inf) & ~np.isinf(size), error, 0)
        is_open = (x.is_complex & ~np.isfinite(exact)) | (x.error == np.inf).any(0)
        return rounded(exact, real_type(float_type(x)), x.weak, np.where(is_open, np.inf, error))

    return apply


WORDS.update(var=spread(0, False), std=spread(0, True))
WORDS.update(sample_var=spread(1, False), sample_std=spread(1, True))


@word
def norm(x):
    n, length = top(x), np.sqrt((np.abs(x.wide) ** 2).sum(0))
    error = np.where(np.isfinite(length), (n + 2) * EPSILON * length, np.inf if x.is_complex else 0)
    return rounded(length, real_type(float_type(x)), x.weak, error + x.error.sum(0))


@word
def softmax(x):
    x = cast(x, float_type(x))
    powers = WORDS["exp"](WORDS["sub"](x, WORDS["max"](x)))
    return div(powers, sum_(powers))


@word
def logsumexp(x):
    ordered(x)
    x = cast(x, float_type(x))
    exact = np.logaddexp.reduce(x.wide[: top(x)], 0, initial=-np.inf)
    peak = np.nan_to_num(x.wide.max(0, initial=-np.inf), posinf=0, neginf=0)
    slack = 16 * float(np.finfo(x.dtype).eps) * (np.abs(peak) + np.log1p(top(x)))
    return rounded(exact, x.dtype, x.weak, slack + x.error.max(0, initial=0))


# Matrices


@word
def matmul(a, b):
    require(a.rank in (1, 2) and b.rank in (1, 2) and a.shape[-1] == b.shape[0])
    shape = (*b.shape[:1], *a.shape[:-1], *b.shape[1:])
    require(np.prod(shape, dtype=float) <= 1e7)
    left = a.moved(lambda m: np.broadcast_to(m.T[..., None] if b.rank == 2 else m.T, shape))
    right = b.moved(lambda m: np.broadcast_to(m[:, None] if a.rank == 2 else m, shape))
    return sum_(mul(left, right))


WORDS["gram"] = lambda x: matmul(transpose(sparse(x)), x)
WORDS["nnz"] = lambda x: Value(np.int64(cast(x, BOOL).data.sum()), x.weak)


def relation(x):
    require(x.rank == 2 and max(x.shape) <= 300)
    return cast(x, BOOL).data


@word
def boolean_product(a, b):
    require(relation(a).shape[1] == relation(b).shape[0])
    return Value(relation(a) @ relation(b), all_weak(a, b))


@word
def reflexive_closure(x):
    return Value(relation(x) | np.eye(*x.shape, dtype=bool))


@word
def transitive_closure(x):
    paths = relation(x)
    for k in range(min(x.shape)):
        paths = paths | np.outer(paths[:, k], paths[k])
    return Value(paths, x.weak)


def exact_square_matrix(x):
    require(x.rank == 2 and 0 < x.shape[0] == x.shape[1] <= 20 and not x.is_complex)
    require(np.isfinite(x.data).all())
    raise_if(x.error, Unsure())
    return cast(x, F64).data


@word
def eigenvalues(x):
    matrix = exact_square_matrix(x)
    require((matrix == matrix.T).all())
    values = np.linalg.eigvalsh(matrix)[::-1]
    return rounded(values, float_type(x), x.weak, 1e-13 * np.abs(values).max())


@word
def solve(a, b):
    """By Gauss-Jordan elimination in fractions, which is exact."""
    matrix, n = exact_square_matrix(a), len(a.data)
    require(b.shape == (n,) and not b.is_complex and np.isfinite(b.data).all())
    raise_if(b.error, Unsure())
    rows = [list(map(Fraction, row)) for row in np.column_stack([matrix, cast(b, F64).data])]
    for k in range(n):
        pivot = next((i for i in range(k, n) if rows[i][k]), None)
        raise_if(pivot is None, Fault("E020"))
        require(pivot is not None)
        rows[k], rows[pivot] = rows[pivot], rows[k]
        unit = [value / rows[k][k] for value in rows[k]]
        rows = [[v - row[k] * u for v, u in zip(row, unit, strict=True)] for row in rows]
        rows[k] = unit
    condition = np.linalg.cond(np.ldexp(matrix, -np.frexp(np.abs(matrix).max())[1]))
    raise_if(not condition < 1e12, Unsure())
    require(all(abs(row[n]) < 1e300 for row in rows))
    solution = np.array([float(row[n]) for row in rows])
    error = 100 * condition * EPSILON * np.abs(solution).max()
    return rounded(solution, float_type(a, b), all_weak(a, b), error)

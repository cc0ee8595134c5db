"""Values of the model: an array, whether it is weak, and how far a right answer may be from it."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

assert np.finfo(np.longdouble).nmant >= 63, "the model needs floats that hold every i64"

NAMES = "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64 c64 c128"
CODES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"
TYPES = dict(zip(NAMES.split(), map(np.dtype, CODES.split()), strict=True))
BOOL, I64, U64, F32, F64, C64, C128 = (
    TYPES[name] for name in ["bool", "i64", "u64", "f32", "f64", "c64", "c128"]
)


class Invalid(Exception):
    """The program breaks a rule about shapes or types, or is too large for the model."""


class Unsure(Exception):
    """Rounding decides an integer, so there is more than one right answer."""


class Fault(Exception):
    """A value is at fault. The argument is the error's code."""


rehearsals = []


@contextmanager
def rehearsal():
    """Runs words for their types alone, so that nothing is raised about values."""
    rehearsals.append(None)
    try:
        yield
    finally:
        rehearsals.pop()


def raise_if(condition, problem):
    if not rehearsals and np.any(condition):
        raise problem


def require(condition):
    if not condition:
        raise Invalid


@dataclass(frozen=True)
class Value:
    data: np.ndarray
    weak: bool = False
    # A bound on each element's absolute error. Infinity means that any answer will do.
    error: np.ndarray = 0.0
    # Whether these are products, which may be summed with BLAS's accuracy.
    is_product: bool = False

    def __post_init__(self):
        object.__setattr__(self, "data", np.asarray(self.data))
        error = np.asarray(self.error, F64)
        if error.ndim and not error.any():
            error = np.zeros(())
        elif error.ndim:
            error = np.where(np.isnan(error), np.inf, error)
        object.__setattr__(self, "error", np.broadcast_to(error, self.data.shape))

    @property
    def dtype(self):
        return self.data.dtype

    @property
    def shape(self):
        return self.data.shape

    @property
    def rank(self):
        return self.data.ndim

    @property
    def is_whole(self):
        return self.dtype.kind in "biu"

    @property
    def is_complex(self):
        return self.dtype.kind == "c"

    @property
    def wide(self):
        """The elements, with range and digits to spare."""
        return self.data.astype(np.clongdouble if self.is_complex else np.longdouble)

    def moved(self, move):
        """The result of a function that only moves or picks elements."""
        return replace(self, data=move(self.data), error=move(self.error))

    def integer(self):
        require(self.rank == 0 and self.dtype.kind in "iu")
        return int(self.data)


def arithmetic_type(*values):
    if all(value.is_whole for value in values):
        return I64
    strong = [value.dtype for value in values if not value.weak and not value.is_whole]
    is_double = not strong or any(dtype in (F64, C128) for dtype in strong)
    if any(value.is_complex for value in values):
        return C128 if is_double else C64
    return F64 if is_double else F32


def float_type(*values):
    dtype = arithmetic_type(*values)
    return F64 if dtype == I64 else dtype


def common_type(a, b):
    """Where one of two values is picked."""
    if a.dtype == b.dtype:
        return a.dtype
    if a.dtype.kind in "iu" and b.dtype.kind in "iu" and a.weak != b.weak:
        return b.dtype if a.weak else a.dtype
    return arithmetic_type(a, b)


def common_shape(*values):
    shape = max((value.shape for value in values), key=len)
    require(all(value.shape == shape[len(shape) - value.rank :] for value in values))
    return shape


def rounded(exact, dtype, weak, error=0.0, ulps=0.0):
    """`exact` in a type of the language. It may be off by `error`, and then by `ulps` roundings."""
    exact, error = np.asarray(exact), np.asarray(error)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        raise_if((exact < limits.min) | (exact > limits.max), Fault("E017"))
        return Value(exact.astype(dtype), weak)
    data, limits = exact.astype(dtype), np.finfo(dtype)
    unit = float(limits.eps) * np.abs(exact) + float(limits.smallest_subnormal)
    error = error + np.where(np.isfinite(data), (ulps + (error > 0)) * unit, 0)
    # A value at the edge of the range may or may not overflow.
    is_open = np.isfinite(exact) & (error > 0) & (np.abs(exact) + error > limits.max)
    if dtype.kind == "c":
        is_open |= ~np.isfinite(data)
    return Value(data, weak, np.where(is_open, np.inf, error))


def cast(value, dtype):
    if value.dtype == dtype:
        return value
    if dtype == BOOL:
        raise_if((value.error > 0) & ~(np.abs(value.wide) > value.error), Unsure())
        return Value(value.data != 0, value.weak)
    require(dtype.kind == "c" or not value.is_complex)
    if dtype.kind not in "iu":
        # NumPy would round twice on the way from a long double to an f16.
        exact = value.data.astype(F64) if dtype.itemsize == 2 else value.wide
        return rounded(exact, dtype, value.weak, value.error)
    whole, limits = np.trunc(value.wide), np.iinfo(dtype)
    ends = [np.trunc(value.wide + side * value.error) for side in (-1, 1)]
    raise_if((value.error > 0) & (ends[0] != ends[1]), Unsure())
    fits = (whole >= limits.min) & (whole <= limits.max)
    # A constant that does not fit is refused before any word runs.
    require(fits.all() or not (rehearsals and value.weak))
    raise_if(~fits, Fault("E019"))
    return Value(np.where(fits, whole, 0).astype(dtype), value.weak)

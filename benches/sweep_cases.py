"""The cases of `sweep.py`: every word, with what a NumPy or SciPy user would write for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from workloads import scattered

Job = Callable[..., Any]


@dataclass(frozen=True)
class Family:
    """Some inputs, and the jobs on them by their programs."""

    label: str
    inputs: dict[str, Any]
    jobs: dict[str, Job]


def softmax(x: Any, axis: int) -> Any:
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def wide(x: Any) -> Any:
    """The type in which NumPy's arithmetic does not wrap either."""
    return np.int64 if x.dtype.kind in "biu" else None


ELEMENTWISE: dict[str, Job] = {
    ":neg": lambda x: np.negative(x, dtype=wide(x)),
    ":abs": lambda x: np.abs(x, dtype=wide(x)),
    ":sign": lambda x: np.sign(x, dtype=wide(x)),
    ":square": lambda x: np.square(x, dtype=wide(x)),
    ":add(x)": lambda x: np.add(x, x, dtype=wide(x)),
    ":sub(3)": lambda x: np.subtract(x, 3, dtype=wide(x)),
    ":mul(3)": lambda x: np.multiply(x, 3, dtype=wide(x)),
    ":div(3)": lambda x: x / 3,
    ":pow(1.5)": lambda x: x**1.5,
    ":eq(5)": lambda x: x == 5,
    ":ne(5)": lambda x: x != 5,
    ":not": np.logical_not,
    ":and(x)": lambda x: np.logical_and(x, x),
    ":or(x)": lambda x: np.logical_or(x, x),
    ":select(x, 2)": lambda x: np.where(x, x, 2),
    ":bool": lambda x: x.astype(bool),
    ":c64": lambda x: x.astype(np.complex64),
    ":c128": lambda x: x.astype(np.complex128),
    ":arg": np.angle,
    ":im": lambda x: x.imag.copy(),
    ":re": lambda x: x.real.copy(),
    ":nnz": np.count_nonzero,
    ":density": lambda x: np.count_nonzero(x) / x.size,
    ":sparsity": lambda x: 1 - np.count_nonzero(x) / x.size,
}
ELEMENTWISE |= {
    f":{name}": getattr(np, name)
    for name in [
        "sqrt",
        "exp",
        "log",
        "log2",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tanh",
        "conj",
        "isnan",
    ]
}
ORDERED: dict[str, Job] = {
    ":floor": np.floor,
    ":ceil": np.ceil,
    ":round": np.round,
    ":round(1)": lambda x: np.round(x * 1.0, 1),
    ":mod(7)": lambda x: x % 7,
    ":minimum(5)": lambda x: np.minimum(x, 5),
    ":maximum(5)": lambda x: np.maximum(x, 5),
    ":clip(2, 9)": lambda x: x.clip(2, 9),
    ":lt(5)": lambda x: x < 5,
    ":le(5)": lambda x: x <= 5,
    ":gt(5)": lambda x: x > 5,
    ":ge(5)": lambda x: x >= 5,
}
ORDERED |= {
    f":{kind}{8 * size}": partial(np.ndarray.astype, dtype=f"{kind}{size}")
    for kind, sizes in {"i": [1, 2, 4, 8], "u": [1, 2, 4, 8], "f": [2, 4, 8]}.items()
    for size in sizes
}
ALONG: dict[str, Job] = {
    ":sample_var": partial(np.var, ddof=1),
    ":sample_std": partial(np.std, ddof=1),
    ":norm": np.linalg.norm,
    ":f64 :product": partial(np.prod, dtype=float),
}
ALONG |= {
    f":{name}": getattr(np, name)
    for name in ["sum", "mean", "var", "std", "any", "all", "cumsum", "nansum", "nanmean"]
}
ORDERED_ALONG: dict[str, Job] = {
    ":argsort": partial(np.argsort, kind="stable"),
    ":quantile(0.3)": partial(np.quantile, q=0.3),
    ":softmax": softmax,
}
ORDERED_ALONG |= {
    f":{name}": getattr(np, name)
    for name in ["min", "max", "argmin", "argmax", "nanmin", "nanmax", "sort", "median"]
}
LAYOUTS: dict[str, Job] = {
    "SWAP": lambda x: x.T,
    ":reverse": lambda x: x[::-1],
    "MAP :reverse RET": lambda x: x[:, ::-1],
    "MAP :slice(0, 1000000000, 2) RET": lambda x: x[:, ::2],
}
MOVING: dict[str, Job] = {
    "SWAP :flatten": lambda x: x.T.flatten(),
    ":flatten :split(2) SWAP": lambda x: x.reshape(-1, 2).T.copy(),
    ":windows(2)": lambda x: np.stack([x[:-1], x[1:]], 1),
    ":repeat(2)": lambda x: np.stack([x, x]),
    ":concat(x)": lambda x: np.concatenate([x, x]),
    "MAP AS r :concat(r)": lambda x: np.concatenate([x, x], 1),
    ":at(:length :iota :reverse)": lambda x: x.take(np.arange(len(x))[::-1], 0),
    "MAP :at([1, 0])": lambda x: x.take([1, 0], 1),
    ":filter(MAP :at(0) :ne(5))": lambda x: x[x[:, 0] != 5],
    ":flatten :filter(:re :gt(40))": lambda x: x[x.real > 40],
    ":sum_by(:length :iota :mod(2), 2)": lambda x: np.stack([x[::2].sum(0), x[1::2].sum(0)]),
    ":add(:at(0))": lambda x: np.add(x, x[0], dtype=wide(x)),
    "MAP :add(:at(0))": lambda x: np.add(x, x[:, :1], dtype=wide(x)),
    ":matmul(:at(0))": lambda x: np.matmul(x, x[0], dtype=wide(x)),
}
MATRICES: dict[str, Job] = {
    ":matmul(x)": lambda x: x @ x,
    ":gram": lambda x: x.T @ x,
    ":eigenvalues": np.linalg.eigvalsh,
    ":eigenvectors": np.linalg.eigh,
    ":solve(x)": lambda x: np.linalg.solve(x, x),
    ":solve(:at(0))": lambda x: np.linalg.solve(x, x[0]),
    ":permute(1, 0) :add(x)": lambda x: x.T + x,
    ":sparse": sp.csr_array,
    ":gt(2) :boolean_product(x :gt(2))": lambda x: (x > 2).astype("f4") @ (x > 2).astype("f4") > 0,
}
SPARSE: dict[str, Job] = {
    ":abs": lambda a, b, v: abs(a),
    ":sqrt": lambda a, b, v: a.sqrt(),
    ":mul(3)": lambda a, b, v: a * 3,
    ":gt(1)": lambda a, b, v: a > 1,
    ":f32": lambda a, b, v: a.astype(np.float32),
    ":sub(b)": lambda a, b, v: a - b,
    ":mul(b)": lambda a, b, v: a.multiply(b),
    ":maximum(b)": lambda a, b, v: a.maximum(b),
    ":mul(v)": lambda a, b, v: a.multiply(v).tocsr(),
    ":sum": lambda a, b, v: a.sum(0),
    "MAP :sum": lambda a, b, v: a.sum(1),
    ":mean": lambda a, b, v: a.mean(0),
    ":max": lambda a, b, v: a.max(0),
    "MAP :max": lambda a, b, v: a.max(1),
    "MAP :argmax": lambda a, b, v: a.argmax(1),
    "MAP :norm": lambda a, b, v: np.sqrt(a.multiply(a).sum(1)),
    "MAP :nnz": lambda a, b, v: a.count_nonzero(1),
    "SWAP": lambda a, b, v: a.T.tocsr(),
    ":reverse": lambda a, b, v: a[::-1],
    ":slice(10, -10)": lambda a, b, v: a[10:-10],
    "MAP :slice(10, -10)": lambda a, b, v: a[:, 10:-10],
    ":at(:length :iota :reverse)": lambda a, b, v: a[np.arange(a.shape[0])[::-1]],
    ":concat(b)": lambda a, b, v: sp.vstack([a, b], format="csr"),
    "MAP(b) :concat(b)": lambda a, b, v: sp.hstack([a, b], format="csr"),
    ":diagonal": lambda a, b, v: a.diagonal(),
    ":trace": lambda a, b, v: a.trace(),
    ":matmul(v)": lambda a, b, v: a @ v,
    "SWAP :matmul(a :matmul(v))": lambda a, b, v: a.T @ (a @ v),
}
# What `methods.rs` times.
VIEWS: dict[str, Job] = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[:, ::-1],
    "strided": lambda x: x[:, ::2],
}
METHODS: dict[str, Job] = {
    "deep_copy": lambda x: x.copy(),
    "widen": lambda x: x.astype(float, order="C"),
    "add": lambda x: np.add(x, x, dtype=wide(x), order="C"),
    "scale": lambda x: np.multiply(x, 3, dtype=wide(x), order="C"),
    "round_to": lambda x: np.round(np.multiply(x, 1.0, order="C"), 1),
    "scale_in_place": lambda x: np.multiply(x, 1, out=x),
}
METHODS |= {name: getattr(np, name) for name in ["sum", "mean", "min", "max"]}


def dense_jobs(x: np.ndarray) -> dict[str, Job]:
    is_real = x.dtype.kind != "c"
    along = ALONG | ORDERED_ALONG if is_real else ALONG
    along = {word: job for word, job in along.items() if is_real or "f64" not in word}
    if x.ndim == 3:
        return {f"MAP {word}": partial(job, axis=1) for word, job in along.items()} | {
            "ROT": lambda x: x.transpose(2, 0, 1).copy()
        }
    jobs = dict(MOVING)
    if x.shape[1] == 1000:
        jobs |= ELEMENTWISE | ORDERED if is_real else ELEMENTWISE
    for word, job in along.items():
        jobs |= {word: partial(job, axis=0), f"MAP {word}": partial(job, axis=1)}
    for words, view in LAYOUTS.items():
        jobs[words] = partial(lambda view, x: view(x).copy(), view)
        jobs[f"{words} MAP :sum"] = partial(lambda view, x: view(x).sum(1), view)
        jobs[f"{words} :sqrt"] = partial(lambda view, x: np.sqrt(view(x), order="C"), view)
    return jobs


def families(rng: np.random.Generator, elements: int) -> Iterator[Family]:
    shapes: list[tuple[int, ...]] = [
        (max(2, elements // row // 2 * 2), row) for row in [2, 17, 1000, 100_000]
    ]
    shapes = [shape for shape in shapes if shape[1] <= elements]
    for element in ["uint8", "int32", "int64", "float32", "float64", "complex64"]:
        for shape in [*shapes, (max(2, elements // 1500), 50, 30)]:
            x = rng.uniform(1, 80, shape).astype(element)
            yield Family(f"{element} {shape}", {"x": x}, dense_jobs(x))
    for element in ["float32", "float64"]:
        half = rng.standard_normal([round(elements**0.5 / 2)] * 2).astype(element)
        yield Family(f"{element} {half.shape}", {"x": half + half.T}, MATRICES)
    for per_row, columns in [(4, elements // 4), (200, 2000)]:
        a, b = (scattered(rng, max(30, elements // per_row), columns, per_row) for _ in "ab")
        yield Family(f"sparse {a.shape}", {"a": a, "b": b, "v": rng.random(columns)}, SPARSE)

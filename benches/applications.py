"""Whole programs from several fields, for `race.py dense --module applications`."""

from typing import Any

import numpy as np
from workloads import Workload, f32, f64


def layer_norm(xp: Any, x: Any, g: Any) -> Any:
    centred = x - x.mean(1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(1, keepdims=True) + 1e-5) * g


def attention(xp: Any, q: Any, k: Any, v: Any) -> Any:
    scores = q @ k.transpose(0, 2, 1) / 8
    e = xp.exp(scores - scores.max(2, keepdims=True))
    return e / e.sum(2, keepdims=True) @ v


def cross_entropy(xp: Any, x: Any, y: Any) -> Any:
    top = x.max(1)
    return xp.log(xp.exp(x - top[:, None]).sum(1)) + top - x[xp.arange(len(y)), y]


def correlation(xp: Any, x: Any) -> Any:
    z = (x - x.mean(0)) / x.std(0)
    return z.T @ z / len(x)


def heat(xp: Any, x: Any) -> Any:
    for _ in range(10):
        x = xp.concatenate([x[:1], (x[:-2] + x[2:]) * 0.25 + x[1:-1] * 0.5, x[-1:]])
    return x


def box_blur(xp: Any, x: Any) -> Any:
    y = x[:-2] + x[1:-1] + x[2:]
    return (y[:, :-2] + y[:, 1:-1] + y[:, 2:]) / 9


def histogram(xp: Any, x: Any) -> Any:
    return np.bincount(x, minlength=256) if xp is np else xp.bincount(x, length=256)


def pixels(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape, dtype=np.uint8)


def heads(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    return {name: f32(rng, n, 256, 64) for name in "qkv"}


def labelled(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    return {"x": f32(rng, n, 100), "y": rng.integers(0, 100, n)}


DENSE = [
    Workload(
        "grey-scale",
        "MAP MAP :f32 :mul(w) :sum",
        lambda r, s: {"x": pixels(r, s(3000), 4000, 3), "w": np.array([0.3, 0.59, 0.11], "f4")},
        lambda xp, x, w: x.astype(xp.float32) @ w,
    ),
    Workload(
        "box-blur",
        ":windows(3) MAP :sum :windows(3) MAP :sum :div(9)",
        lambda r, s: {"x": f32(r, s(4000), 4000)},
        box_blur,
    ),
    Workload(
        "histogram",
        "1 :sum_by(x, 256)",
        lambda r, s: {"x": pixels(r, s(20_000_000))},
        histogram,
    ),
    Workload(
        "layer-norm",
        "MAP :sub(:mean) :div(:square :mean :add(1e-5) :sqrt) :mul(g)",
        lambda r, s: {"x": f32(r, s(30000), 768), "g": f32(r, 768)},
        layer_norm,
    ),
    Workload(
        "attention",
        "MAP(k, v) :matmul(k SWAP) :div(8) MAP :softmax RET :matmul(v)",
        lambda r, s: heads(r, s(96)),
        attention,
    ),
    Workload(
        "perceptron",
        ":matmul(u) :maximum(0) :matmul(w) :tanh",
        lambda r, s: {
            "x": f32(r, s(40000), 64),
            "u": f32(r, 64, 256) / 8,
            "w": f32(r, 256, 10) / 16,
        },
        lambda xp, x, u, w: xp.tanh(xp.maximum(x @ u, 0) @ w),
    ),
    Workload(
        "cross-entropy",
        "MAP(y) AS row :max AS top row :sub(top) :exp :sum :log :add(top) :sub(row :at(y))",
        lambda r, s: labelled(r, s(200_000)),
        cross_entropy,
    ),
    Workload(
        "correlation",
        ":sub(:mean) :div(:std) :gram :div(x :length)",
        lambda r, s: {"x": f64(r, s(200_000), 60)},
        correlation,
    ),
    Workload(
        "drawdown-days",
        "MAP :cumsum :lt(0) :sum",
        lambda r, s: {"x": f64(r, s(40000), 252)},
        lambda xp, x: (x.cumsum(1) < 0).sum(1),
    ),
    Workload(
        "top-five",
        "MAP :sort :slice(-5)",
        lambda r, s: {"x": f32(r, s(4000), 1000)},
        lambda xp, x: xp.sort(x, 1)[:, -5:],
    ),
    Workload(
        "shortest-paths",
        "MAP AS row x MAP(row) :add(row) RET :min",
        lambda r, s: {"x": f32(r, *[round(s(400**3) ** (1 / 3))] * 2)},
        lambda xp, x: (x[:, :, None] + x).min(1),
    ),
    Workload(
        "heat-equation",
        "TIMES(10) AS u :slice(0, 1)"
        " :concat(u :slice(0, -2) :add(u :slice(2)) :mul(0.25) :add(u :slice(1, -1) :mul(0.5)))"
        " :concat(u :slice(-1))",
        lambda r, s: {"x": f64(r, s(2_000_000))},
        heat,
    ),
]

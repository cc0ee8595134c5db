"""A third dozen whole programs, for `race.py dense --module further_applications`."""

from typing import Any

import numpy as np
from applications import pixels
from workloads import Workload, f32, f64


def stretch(xp: Any, x: Any) -> Any:
    low, high = x.min(), x.max()
    return ((x - low).astype(xp.float32) / (high - low).astype(xp.float32)) ** 2.2


def erosion(xp: Any, x: Any) -> Any:
    y = xp.minimum(xp.minimum(x[:-2], x[1:-1]), x[2:])
    return xp.minimum(xp.minimum(y[:, :-2], y[:, 1:-1]), y[:, 2:]).astype(xp.int16)


def divergence(xp: Any, p: Any, q: Any) -> Any:
    p, q = p / p.sum(1, keepdims=True), q / q.sum(1, keepdims=True)
    return (p * xp.log(p / q)).sum(1)


def sharpe(xp: Any, x: Any) -> Any:
    returns = xp.log(x[1:] / x[:-1])
    return returns.mean(0) / returns.std(0)


def adam(xp: Any, w: Any, g: Any, m: Any, v: Any) -> Any:
    return w - 0.001 * (0.9 * m + 0.1 * g) / (xp.sqrt(0.999 * xp.abs(v) + 0.001 * g * g) + 1e-8)


def convolution(xp: Any, x: Any, k: Any) -> Any:
    return sum(x[:, j : x.shape[1] - 6 + j] * k[j] for j in range(7))


def jaccard(xp: Any, x: Any) -> Any:
    both = x @ x.T
    return both / (x.sum(1)[:, None] + x.sum(1) - both)


def positive(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.random(shape) + 0.5


def alike(make: Any, rng: np.random.Generator, names: str, *shape: int) -> dict[str, np.ndarray]:
    return {name: make(rng, *shape) for name in names}


DENSE = [
    Workload(
        "gamma",
        ":flatten :min AS low x :sub(low) :f32 :div(x :flatten :max :sub(low)) :pow(2.2)",
        lambda r, s: {"x": pixels(r, s(3000), 4000)},
        stretch,
    ),
    Workload(
        "erosion",
        ":windows(3) MAP :min :windows(3) MAP :min :i16",
        lambda r, s: {"x": pixels(r, s(5000), 5000)},
        erosion,
    ),
    Workload(
        "alpha-blend",
        "MAP(y, a) MAP(y, a) :sub(y) :mul(a) :add(y)",
        lambda r, s: alike(f32, r, "xy", n := s(2000), 2000, 3) | {"a": f32(r, n, 2000)},
        lambda xp, x, y, a: (x - y) * a[..., None] + y,
    ),
    Workload(
        "divergence",
        "MAP(q) :div(:sum) AS share :div(q :div(:sum)) :log :mul(share) :sum",
        lambda r, s: alike(positive, r, "pq", s(30000), 300),
        divergence,
    ),
    Workload(
        "sharpe-ratio",
        ":slice(1) :div(x :slice(0, -1)) :log AS returns :mean :div(returns :std)",
        lambda r, s: {"x": positive(r, s(5000), 2000)},
        sharpe,
    ),
    Workload(
        "deviation",
        "MAP :sub(:median) :abs :median",
        lambda r, s: {"x": f64(r, s(40000), 75)},
        lambda xp, x: xp.median(xp.abs(x - xp.median(x, 1, keepdims=True)), 1),
    ),
    Workload(
        "adam-step",
        ":sub(m :mul(0.9) :add(g :mul(0.1)) :mul(0.001)"
        " :div(v :abs :mul(0.999) :add(g :square :mul(0.001)) :sqrt :add(1e-8)))",
        lambda r, s: alike(f32, r, "wgmv", s(10_000_000)),
        adam,
    ),
    Workload(
        "rms-norm",
        "MAP :div(:square :mean :add(1e-6) :sqrt) :mul(g)",
        lambda r, s: {"x": f32(r, s(5000), 4096), "g": f32(r, 4096)},
        lambda xp, x, g: x / xp.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * g,
    ),
    Workload(
        "convolution",
        "MAP :windows(7) MAP :mul(k) :sum",
        lambda r, s: {"x": f32(r, s(1000), 16000), "k": f32(r, 7)},
        convolution,
    ),
    Workload(
        "jaccard",
        "MAP :sum RET AS sizes x SWAP :gram MAP(sizes) AS both"
        " :div(x MAP :sum RET :add(sizes) :sub(both))",
        lambda r, s: {"x": r.integers(0, 2, (s(3000), 200)).astype(np.float32)},
        jaccard,
    ),
    Workload(
        "laplacian",
        "MAP :sum :pow(-0.5) RET AS d x :mul(d) MAP(d) :mul(d)",
        lambda r, s: {"x": positive(r, *[round(s(3500**2) ** 0.5)] * 2)},
        lambda xp, x: x * x.sum(1) ** -0.5 * x.sum(1)[:, None] ** -0.5,
    ),
    Workload(
        "edge-lengths",
        ":at(a) :sub(x :at(b)) MAP :norm",
        lambda r, s: (
            {"x": f64(r, 200_000, 3)}
            | alike(lambda r, n: r.integers(0, 200_000, n), r, "ab", s(3_000_000))
        ),
        lambda xp, x, a, b: xp.sqrt(((x[a] - x[b]) ** 2).sum(1)),
    ),
]

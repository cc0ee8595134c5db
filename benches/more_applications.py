"""A second dozen whole programs, for `race.py dense --module more_applications`."""

from typing import Any

import numpy as np
from applications import pixels
from workloads import Workload, f32, f64


def sobel(xp: Any, x: Any) -> Any:
    down, across = x[2:] - x[:-2], x[:, 2:] - x[:, :-2]
    return xp.sqrt(down[:, 1:-1] ** 2 + across[1:-1] ** 2)


def life(xp: Any, x: Any) -> Any:
    rows = x[:-2] + x[1:-1] + x[2:]
    near = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
    return ((near == 3) | ((near == 4) & (x[1:-1, 1:-1] == 1))).astype(xp.int8)


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


def batch_norm(xp: Any, x: Any) -> Any:
    centred = x - x.mean((0, 2), keepdims=True)
    return centred / xp.sqrt((centred * centred).mean((0, 2), keepdims=True) + 1e-5)


def gradient(xp: Any, x: Any, w: Any, y: Any) -> Any:
    return (1 / (1 + xp.exp(-(x @ w))) - y) @ x / len(x)


def skewness(xp: Any, x: Any) -> Any:
    centred = x - x.mean(1, keepdims=True)
    return (centred * centred * centred).mean(1) / x.std(1) ** 3


def cosine(xp: Any, x: Any, q: Any) -> Any:
    return (q @ (x / xp.sqrt((x * x).sum(1, keepdims=True))).T).argmax(1)


def gravity(xp: Any, x: Any) -> Any:
    squares = sum((x[:, k, None] - x[:, k]) ** 2 for k in range(3))
    return (1 / xp.sqrt(squares + 0.01)).sum(1)


def power_iteration(xp: Any, x: Any) -> Any:
    v = x[0]
    for _ in range(20):
        v = x @ v
        v = v / xp.sqrt(v @ v)
    return v


def triangles(xp: Any, x: Any) -> Any:
    a = x.astype(xp.float32)
    return (a @ a * a).sum(1).astype(xp.int64)


def regression(rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
    return {"x": f64(rng, n, 40), "w": f64(rng, 40), "y": rng.random(n)}


def side(size: Any, n: int) -> list[int]:
    return [round(size(n * n) ** 0.5)] * 2


DENSE = [
    Workload(
        "edges",
        ":slice(2) :sub(x :slice(0, -2)) MAP :slice(1, -1) RET :square AS down"
        " x :slice(1, -1) MAP AS r :slice(2) :sub(r :slice(0, -2)) RET :square :add(down) :sqrt",
        lambda r, s: {"x": f32(r, s(4000), 4000)},
        sobel,
    ),
    Workload(
        "game-of-life",
        ":windows(3) MAP :sum :windows(3) MAP :sum RET RET AS near"
        " :eq(4) :and(x :slice(1, -1) MAP :slice(1, -1)) :or(near :eq(3)) :i8",
        lambda r, s: {"x": r.integers(0, 2, (s(5000), 5000), dtype=np.uint8)},
        life,
    ),
    Workload(
        "colour-table",
        ":at(x)",
        lambda r, s: {"table": f32(r, 256, 3), "x": pixels(r, s(2500), 3000)},
        lambda xp, table, x: xp.take(table, x, axis=0),
    ),
    Workload(
        "gelu",
        ":pow(3) :mul(0.044715) :add(x) :mul(0.7978846) :tanh :add(1) :mul(x) :mul(0.5)",
        lambda r, s: {"x": f32(r, s(8000), 2048)},
        gelu,
    ),
    Workload(
        "batch-norm",
        "SWAP MAP AS c :sub(:flatten :mean) :div(:square :flatten :mean :add(1e-5) :sqrt) RET SWAP",
        lambda r, s: {"x": f32(r, s(256), 64, 1024)},
        batch_norm,
    ),
    Workload(
        "embedding-bag",
        ":at(ids) MAP :mean",
        lambda r, s: {"table": f32(r, 20000, 64), "ids": r.integers(0, 20000, (s(20000), 20))},
        lambda xp, table, ids: table[ids].mean(1),
    ),
    Workload(
        "logistic-gradient",
        ":matmul(w) :neg :exp :add(1) :pow(-1) :sub(y) :matmul(x) :div(x :length)",
        lambda r, s: regression(r, s(400_000)),
        gradient,
    ),
    Workload(
        "skewness",
        "MAP AS r :sub(:mean) :pow(3) :mean :div(r :std :pow(3))",
        lambda r, s: {"x": f64(r, s(8000), 2000)},
        skewness,
    ),
    Workload(
        "cosine-search",
        "MAP :div(:norm) RET AS unit q :matmul(unit SWAP) MAP :argmax",
        lambda r, s: {"x": f64(r, s(50000), 128), "q": f64(r, 32, 128)},
        cosine,
    ),
    Workload(
        "potential",
        "MAP AS p x MAP :sub(p) :square :sum :add(0.01) :pow(-0.5) RET :sum",
        lambda r, s: {"x": f64(r, side(s, 3000)[0], 3)},
        gravity,
    ),
    Workload(
        "power-iteration",
        ":at(0) TIMES(20) AS v x :matmul(v) :div(:norm)",
        lambda r, s: {"x": r.random(side(s, 1500))},
        power_iteration,
    ),
    Workload(
        "triangles",
        ":matmul(x) :mul(x) MAP :sum",
        lambda r, s: {"x": r.integers(0, 2, side(s, 1200), dtype=np.uint8)},
        triangles,
    ),
]

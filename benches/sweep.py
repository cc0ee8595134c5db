#!/usr/bin/env python3
"""Times single words against NumPy over types, shapes, dimensions and layouts, and lists the worst.

sweep.py --binary PATH [--elements N] [--only WORD,...]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

Job = Callable[..., Any]

ELEMENTWISE: dict[str, Job] = {
    ":abs": np.abs,
    ":sqrt": np.sqrt,
    ":exp": np.exp,
    ":log": np.log,
    ":log10": np.log10,
    ":sin": np.sin,
    ":tanh": np.tanh,
    ":round": np.round,
    ":pow(1.5)": lambda x: x**1.5,
    ":mod(7)": lambda x: x % 7,
    ":mul(3)": lambda x: x * 3,
    ":gt(5)": lambda x: x > 5,
    ":clip(2, 9)": lambda x: x.clip(2, 9),
    ":f32": lambda x: x.astype(np.float32),
    ":i32": lambda x: x.astype(np.int32),
}
ALONG: dict[str, Job] = {
    ":sum": np.sum,
    ":max": np.max,
    ":argmax": np.argmax,
    ":var": np.var,
    ":any": np.any,
    ":cumsum": np.cumsum,
    ":sort": np.sort,
    ":argsort": partial(np.argsort, kind="stable"),
    ":median": np.median,
}
LAYOUTS: dict[str, Job] = {
    "SWAP": lambda x: x.T,
    ":reverse": lambda x: x[::-1],
    "MAP :reverse RET": lambda x: x[:, ::-1],
    "MAP :slice(0, 1000000000, 2) RET": lambda x: x[:, ::2],
}


def jobs(row: int) -> Iterator[tuple[str, Job]]:
    if row == 1000:
        yield from ELEMENTWISE.items()
    for word, job in ALONG.items():
        yield word, partial(job, axis=0)
        yield f"MAP {word}", partial(job, axis=1)
    for words, view in LAYOUTS.items():
        yield words, partial(lambda view, x: view(x).copy(), view)
        yield f"{words} MAP :sum", partial(lambda view, x: view(x).sum(1), view)


def numpy_ms(job: Job, x: np.ndarray) -> float:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.05:
        start = time.perf_counter()
        job(x)
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--binary", type=os.path.abspath, required=True)
    parser.add_argument("--elements", type=int, default=2_000_000)
    parser.add_argument("--only", type=lambda words: words.split(","), default=[""])
    options = parser.parse_args()
    rng, results = np.random.default_rng(0), []
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        for element in ["uint8", "int32", "int64", "float32", "float64"]:
            for row in [2, 17, 1000, 100_000]:
                x = rng.uniform(1, 80, (max(2, options.elements // row), row)).astype(element)
                np.save(file.name, x)
                for program, job in jobs(row):
                    if not any(word in program for word in options.only):
                        continue
                    command = [options.binary, "bench", program, file.name, "--runs=3", "--json"]
                    ours = json.loads(subprocess.check_output(command))["min_ms"]
                    with np.errstate(all="ignore"):
                        results.append((numpy_ms(job, x) / ours, ours, program, element, x.shape))
    for ratio, ours, program, element, shape in sorted(results)[:20]:
        print(f"ratio {ratio:5.2f}  {ours:8.3f} ms  {element:8} {shape!s:16} {program}")
    ratios = [result[0] for result in results]
    slower = sum(ratio < 1 / 1.2 for ratio in ratios)
    print(f"{len(ratios)} cases, geomean {geometric_mean(ratios):.2f}, {slower} over 20% slower")


if __name__ == "__main__":
    main()

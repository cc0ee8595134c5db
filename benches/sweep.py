#!/usr/bin/env python3
"""Times every word against NumPy or SciPy over types, shapes and layouts, and lists the worst.

sweep.py --binary PATH [--elements N] [--only WORD,...] [--worst N] [--methods]

With --methods it times the methods of the library's `Array`, by way of `cargo bench`.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from race import saved
from sweep_cases import METHODS, VIEWS, families

# A ratio, our time, the inputs and the job.
Result = tuple[float, float, str, str]


def python_ms(job: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.05:
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            job()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def time_words(rng: np.random.Generator, options: argparse.Namespace) -> Iterator[Result]:
    for family in families(rng, options.elements):
        jobs = [job for job in family.jobs.items() if any(word in job[0] for word in options.only)]
        # BLAS keeps its threads spinning after a call, so the two sides do not take turns.
        theirs = [python_ms(partial(job, *family.inputs.values())) for _, job in jobs]
        time.sleep(0.2)
        with tempfile.TemporaryDirectory() as folder:
            inputs = saved(family.inputs, Path(folder))
            for (program, _), peer in zip(jobs, theirs, strict=True):
                command = [options.binary, "bench", program, *inputs, "--runs=3", "--json"]
                ours = json.loads(subprocess.check_output(command))["min_ms"]
                yield peer / ours, ours, family.label, program


def time_methods(rng: np.random.Generator, options: argparse.Namespace) -> Iterator[Result]:
    for element in ["uint8", "int32", "float32", "float64"]:
        for row in [2, 1000]:
            x = rng.uniform(1, 80, (options.elements // row, row)).astype(element)
            with tempfile.NamedTemporaryFile(suffix=".npy") as file:
                np.save(file.name, x)
                command = ["cargo", "bench", "--quiet", "--bench", "methods", "--", file.name]
                lines = subprocess.check_output(command, text=True).splitlines()
            for layout, name, ours in map(str.split, lines):
                peer = python_ms(partial(METHODS[name], VIEWS[layout](x)))
                yield peer / float(ours), float(ours), f"{element} {x.shape}", f"{layout} {name}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--binary", type=os.path.abspath, required=True)
    parser.add_argument("--elements", type=int, default=2_000_000)
    parser.add_argument("--only", type=lambda words: words.split(","), default=[""])
    parser.add_argument("--worst", type=int, default=20)
    parser.add_argument("--methods", action="store_true")
    options = parser.parse_args()
    timing = time_methods if options.methods else time_words
    results = list(timing(np.random.default_rng(0), options))
    for ratio, ours, label, program in sorted(results)[: options.worst]:
        print(f"ratio {ratio:5.2f}  {ours:8.3f} ms  {label:26} {program}")
    ratios = [result[0] for result in results]
    slower = sum(ratio < 1 / 1.2 for ratio in ratios)
    print(f"{len(ratios)} cases, geomean {geometric_mean(ratios):.2f}, {slower} over 20% slower")


if __name__ == "__main__":
    main()

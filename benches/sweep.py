#!/usr/bin/env python3
"""Times every word against NumPy or SciPy over types, shapes and layouts, and lists the worst.

sweep.py --binary PATH [--elements N] [--only WORD,...] [--worst N]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from race import saved
from sweep_cases import families


def python_ms(job: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.05:
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            job()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--binary", type=os.path.abspath, required=True)
    parser.add_argument("--elements", type=int, default=2_000_000)
    parser.add_argument("--only", type=lambda words: words.split(","), default=[""])
    parser.add_argument("--worst", type=int, default=20)
    options = parser.parse_args()
    results = []
    for family in families(np.random.default_rng(0), options.elements):
        jobs = [job for job in family.jobs.items() if any(word in job[0] for word in options.only)]
        # BLAS keeps its threads spinning after a call, so the two sides do not take turns.
        theirs = [python_ms(partial(job, *family.inputs.values())) for _, job in jobs]
        time.sleep(0.2)
        with tempfile.TemporaryDirectory() as folder:
            inputs = saved(family.inputs, Path(folder))
            for (program, _), peer in zip(jobs, theirs, strict=True):
                command = [options.binary, "bench", program, *inputs, "--runs=3", "--json"]
                ours = json.loads(subprocess.check_output(command))["min_ms"]
                results.append((peer / ours, ours, family.label, program))
    for ratio, ours, label, program in sorted(results)[: options.worst]:
        print(f"ratio {ratio:5.2f}  {ours:8.3f} ms  {label:26} {program}")
    ratios = [result[0] for result in results]
    slower = sum(ratio < 1 / 1.2 for ratio in ratios)
    print(f"{len(ratios)} cases, geomean {geometric_mean(ratios):.2f}, {slower} over 20% slower")


if __name__ == "__main__":
    main()

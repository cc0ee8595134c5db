#!/usr/bin/env python3
"""Runs random programs through the dimstack binary, and compares the results with a NumPy model.

The model shares no code with dimstack. It works in long doubles, and carries a bound on each
element's error, so a result must be as accurate as the manual says and no more.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import programs
import scipy.sparse as sp


def difference(got, want):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"it is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    is_right = (got == want.data) | (want.error == np.inf)
    if not want.is_whole:
        with np.errstate(all="ignore"):
            is_right |= (np.abs(got - want.wide) <= want.error) | (
                np.isnan(got) & np.isnan(want.data)
            )
    if is_right.all():
        return None
    at = np.unravel_index(is_right.argmin(), got.shape)
    return f"{list(map(int, at))} is {got[at]}, not {want.data[at]} ± {want.error[at]:.2g}"


def attempt(binary, case, folder, flags, is_sparse):
    """How the binary's outcome differs from the model's: a text, None, or "refused"."""
    command = [binary, "run", f" {case.text}", *flags]
    for name, data in case.inputs.items():
        if is_sparse and data.ndim == 2 and data.dtype != np.float16:
            sp.save_npz(path := folder / f"{name}.npz", sp.csr_array(data), compressed=False)
        else:
            np.save(path := folder / f"{name}.npy", data)
        command.append(f"{name}={path}")
    names = [] if isinstance(case.want, str) else case.want
    for name in names:
        command += ["-o", f"{name}={folder / name}.npy" if name else f"{folder}/None.npy"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if (
        "--memory" in flags
        and "[E021]" in done.stderr
        or "--futhark" in flags
        and "[E016]" in done.stderr
    ):
        return "refused"
    if isinstance(case.want, str):
        is_same = done.returncode == 1 and f"[{case.want}]" in done.stderr
        return None if is_same else f"it should fail with {case.want}: {done.stderr}"
    if done.returncode:
        return f"it fails: {done.stderr}"
    for name, want in case.want.items():
        if problem := difference(np.load(folder / f"{name}.npy"), want):
            return f"{name or 'the result'}: {problem}"
    return None


def ways(case, rng, backend):
    """Each way to run a case: its name, its flags, and whether matrices are sparse."""
    if backend:
        yield "futhark", ["--futhark", backend], False
        return
    yield "dense", ["--threads", str(rng.choice([1, 2, 5]))], False
    size = case.inputs["x"].nbytes
    if size > 1 << 20:
        yield "blocks", ["--memory", f"{max(size // rng.choice([1, 2, 6]) >> 10, 1024)}K"], False
    # In a product, an unstored zero times infinity is zero.
    if case.is_finite and any(data.ndim == 2 for data in case.inputs.values()):
        yield "sparse", [], True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument(
        "--elements", type=float, help="the size of the first input, if it is to be large"
    )
    parser.add_argument("--futhark", metavar="BACKEND", help="run through this back end instead")
    options = parser.parse_args()
    counts = Counter()
    for seed in range(options.seed, options.seed + options.programs):
        case = programs.case(seed, options.elements and int(options.elements))
        counts["unjudged" if case is None else "programs"] += 1
        for way, flags, is_sparse in (
            ways(case, random.Random(seed), options.futhark) if case else []
        ):
            with tempfile.TemporaryDirectory() as folder:
                problem = attempt(options.binary, case, Path(folder), flags, is_sparse)
            counts[way if problem is None else "refused" if problem == "refused" else "failed"] += 1
            if problem not in (None, "refused"):
                types = " ".join(f"{n}={a.dtype}{list(a.shape)}" for n, a in case.inputs.items())
                print(
                    f"seed {seed}, {way} {' '.join(flags)}: {case.text}\n  {types}\n  {problem.strip()}",
                    flush=True,
                )
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    # A run that judges little proves little.
    is_thin = counts["unjudged"] + counts["refused"] > 2 + options.programs / 2
    return bool(counts["failed"] or is_thin)


if __name__ == "__main__":
    sys.exit(main())

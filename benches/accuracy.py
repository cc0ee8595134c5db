#!/usr/bin/env python3
"""Prints each function's largest error, in units in the last place, against 80-bit floats.

accuracy.py BINARY
"""

import io
import subprocess
import sys

import numpy as np

COUNT = 2_000_000


def arguments(rng: np.random.Generator, element: type[np.floating]) -> np.ndarray:
    """Any bits at all, subnormals included, and more values where the functions change most."""
    bits = np.frombuffer(rng.bytes(COUNT * np.dtype(element).itemsize), element)
    edge = float(np.log(np.finfo(element).max)) * 1.2
    ranges = [rng.uniform(-limit, limit, COUNT).astype(element) for limit in (2, edge, 2e6)]
    return np.concatenate([bits, *ranges])


def main() -> None:
    np.seterr(all="ignore")
    for element in (np.float32, np.float64):
        x, file = arguments(np.random.default_rng(0), element), io.BytesIO()
        np.save(file, x)
        for name in ("exp", "log", "log1p", "tanh", "sin", "cos"):
            command = [sys.argv[1], "run", f":{name}", "-", "--from=npy", "--to=npy"]
            got = np.load(io.BytesIO(subprocess.check_output(command, input=file.getvalue())))
            want = getattr(np, name)(x.astype(np.longdouble))
            rounded = want.astype(element)
            finite = np.isfinite(rounded)
            np.testing.assert_array_equal(got[~finite], rounded[~finite])
            errors = abs(got - want)[finite] / np.spacing(abs(rounded[finite]))
            print(f"{element.__name__} {name:6} {errors.max():.2f}")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Reads what dimstack writes with each format's own library, and compares the bits.

interchange.py BINARY
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import futhark_data
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.io
import scipy.sparse as sp
import zarr

Reader = Callable[[str], Any]


def columns(table: Any) -> np.ndarray:
    return np.stack([column.to_numpy() for column in table.columns], 1)


def triplets(table: Any) -> Any:
    rows, cols, values = (column.to_numpy() for column in table.columns)
    return sp.coo_array((values, (rows - 1, cols - 1))).toarray()


DENSE: dict[str, Reader] = {
    "npy": np.load,
    "npz": lambda path: next(iter(np.load(path).values())),
    "zarr": lambda path: zarr.open_array(path)[:],
    "arrow": lambda path: columns(pa.ipc.open_file(path).read_all()),
    "parquet": lambda path: columns(pa.parquet.read_table(path)),
    "futhark-binary": lambda path: next(futhark_data.loadb(Path(path).read_bytes())),
}
# These hold no element type, so what is read is cast back.
TEXT: dict[str, Reader] = {
    "csv": lambda path: np.loadtxt(path, delimiter=",", dtype=str),
    "json": lambda path: json.loads(Path(path).read_text(), parse_int=str, parse_float=str),
}
SPARSE: dict[str, Reader] = {
    "npz": lambda path: sp.load_npz(path).toarray(),
    "mtx": lambda path: scipy.io.mmread(path).toarray(),
    "arrow": lambda path: triplets(pa.ipc.open_file(path).read_all()),
    "parquet": lambda path: triplets(pa.parquet.read_table(path)),
}
ARRAYS = [
    np.array([[1.0000001, 1.0000002], [7.038531e-26, 1e-45]], np.float32),
    np.asfortranarray([[5e-324, 0.1, 2.5], [np.nan, np.inf, -np.inf]]),
    np.array([[2**53 + 1, -(2**63)], [0, 7]]),
    np.array([[255, 0], [1, 2]], np.uint8),
]


def main() -> None:
    binary, checked = os.path.abspath(sys.argv[1]), 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for array in ARRAYS:
            np.save("in.npy", array)
            for program, readers in [("", DENSE), ("", TEXT), (":sparse", SPARSE)]:
                for name, read in readers.items():
                    path = f"out{checked}.{name}"
                    command = [binary, "run", program, "in.npy", "--to", name, "-o", path]
                    subprocess.run(command, check=True)
                    got = np.asarray(read(path))
                    if readers is TEXT or name == "mtx":
                        got = got.astype(array.dtype)
                    np.testing.assert_array_equal(got, array, strict=True, err_msg=name)
                    checked += 1
    print(f"{checked} files agree")


if __name__ == "__main__":
    main()

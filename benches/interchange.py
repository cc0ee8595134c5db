#!/usr/bin/env python3
"""Reads what dimstack writes with each format's own library, and has dimstack read what they write.

interchange.py BINARY
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import futhark_data
import numcodecs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr
import zarr.codecs.numcodecs as wrapped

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
    "parquet.gz": lambda path: pd.read_parquet(path).to_numpy(),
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


def written(binary: str) -> int:
    """How many files that dimstack wrote read back with the same bits."""
    checked = 0
    for array in ARRAYS:
        np.save("in.npy", array)
        for program, readers in [("", DENSE), ("", TEXT), (":sparse", SPARSE)]:
            for name, read in readers.items():
                path, form = f"out{checked}.{name}", name.removesuffix(".gz")
                command = [binary, "run", program, "in.npy", "--to", form, "-o", path]
                subprocess.run(command, check=True)
                got = np.asarray(read(path))
                if readers is TEXT or name == "mtx":
                    got = got.astype(array.dtype)
                np.testing.assert_array_equal(got, array, strict=True, err_msg=name)
                checked += 1
    return checked


def zarr_arrays() -> Iterator[tuple[str, np.ndarray]]:
    """Every codec in each of its spellings, with chunks at the edges and chunks that are unwritten."""
    cube = np.arange(315.0).reshape(7, 9, 5)
    cube[:3] = 0
    own, crc = zarr.codecs, zarr.codecs.Crc32cCodec()
    version_3 = [own.BloscCodec(), own.GzipCodec(), own.ZstdCodec(checksum=True), crc]
    version_3 += [wrapped.Blosc(), wrapped.GZip(), wrapped.Zlib(), wrapped.Zstd(), wrapped.CRC32C()]
    version_2 = [numcodecs.Blosc(shuffle=-1), numcodecs.Zstd(-1)]
    version_2 += [numcodecs.GZip(-1), numcodecs.Zlib(-1), None]
    shards = [None, (6, 8, 4), {"shape": (6, 8, 4), "index_location": "start"}]
    options: list[dict[str, Any]] = [
        {"compressors": codec, "shards": shard} for codec in version_3 for shard in shards
    ]
    options += [{"compressors": codec, "zarr_format": 2, "order": "F"} for codec in version_2]
    sharding, turn = own.ShardingCodec(chunk_shape=(1, 2, 2)), own.TransposeCodec(order=(2, 0, 1))
    options += [
        {"serializer": sharding, "compressors": crc},
        {"filters": turn, "shards": shards[1]},
    ]
    for number, option in enumerate(options):
        zarr.create_array(path := f"codec{number}.zarr", data=cube, chunks=(3, 4, 2), **option)
        yield path, cube


def packed_arrays() -> Iterator[tuple[str, np.ndarray]]:
    data = xr.Dataset({"v": ("t", [1, 100, 200, np.nan])})
    encodings: list[dict[str, Any]] = [
        {"dtype": "i1", "_Unsigned": "true", "_FillValue": -1},
        {"dtype": "i2", "scale_factor": 0.5, "add_offset": 100.0, "missing_value": -99},
        {"dtype": "f4", "_FillValue": -999.9},
    ]
    for number, encoding in enumerate(encodings):
        for version in (2, 3):
            path = f"packed{number}-{version}.zarr"
            data.to_zarr(path, encoding={"v": encoding}, zarr_format=version)
            yield f"{path}#v", xr.open_zarr(path).v.values


def tables() -> Iterator[tuple[str, np.ndarray]]:
    frame = pd.DataFrame({"g": list("uuvv"), "h": list("pqpq"), "x": [1.5, 2, np.nan, 4]})
    frames = [frame[["x"]], pd.DataFrame(np.eye(3) / 2), frame.pivot(index="g", columns="h")]
    frames += [frame.groupby(keys).agg({"x": ["min", "max"]}) for keys in ("g", ["g", "h"])]
    for number, table in enumerate(frames):
        table.to_csv(path := f"table{number}.csv")
        yield path, table.to_numpy()
        table.to_parquet(path := f"table{number}.parquet.gz", compression="gzip")
        yield path, table.to_numpy()
    ids = pa.array([Decimal(2**53 + 1)], pa.decimal128(38, 0))
    pa.parquet.write_table(pa.table({"id": ids}), "ids.parquet")
    yield "ids.parquet", np.array([[2**53 + 1]])


def read_by_dimstack(binary: str) -> int:
    """How many files that other programs wrote dimstack reads with the same values."""
    sources = [*zarr_arrays(), *packed_arrays(), *tables()]
    for source, values in sources:
        command = [binary, "run", "", source, "-o", "got.npy"]
        done = subprocess.run(command, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        np.testing.assert_array_equal(np.load("got.npy"), values, err_msg=source)
    return len(sources)


def main() -> None:
    binary = os.path.abspath(sys.argv[1])
    # zarr-python warns of each codec that the specification lacks.
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"{written(binary)} written files and {read_by_dimstack(binary)} read ones agree")


if __name__ == "__main__":
    main()

//! Zarr arrays as other programs write them. `benches/interchange.py` has more, written by those programs.

use std::io::Write;

use flate2::write::{GzEncoder, ZlibEncoder};

use crate::common::{Finished, Folder};

#[test]
fn a_zarr_output_replaces_only_a_zarr_array() {
    let folder = Folder::new();
    folder.run(&["run", "[1, 2]", "-o", "a.zarr"]).ok();
    folder.run(&["run", ":mul(2)", "a.zarr", "-o", "a.zarr"]).ok();
    assert_eq!(folder.run(&["run", "", "a.zarr"]).ok(), "[2, 4]");
    std::fs::create_dir(folder.path().join("b.zarr")).unwrap();
    folder
        .write("b.zarr/thesis.txt", "precious")
        .run(&["run", "[1]", "-o", "b.zarr"])
        .fails(1, &["not a Zarr array"]);
    assert_eq!(
        (folder.read("b.zarr/thesis.txt"), folder.names()),
        (b"precious".into(), vec!["a.zarr".into(), "b.zarr".into()])
    );
}

/// A version 2 array of three `i16`, in a group.
fn zarr_in_group(filters: &str, attributes: &str) -> Folder {
    let folder = Folder::new();
    std::fs::create_dir_all(folder.path().join("g.zarr/t")).unwrap();
    let array = format!(
        r#"{{"zarr_format": 2, "shape": [3], "chunks": [3], "dtype": "<i2", "order": "C", "compressor": null,
            "fill_value": -9, "filters": {filters}}}"#
    );
    folder.write("g.zarr/.zgroup", r#"{"zarr_format": 2}"#).write("g.zarr/t/.zarray", array);
    folder
        .write("g.zarr/t/.zattrs", attributes)
        .write("g.zarr/t/0", [2i16, -9, 4].map(i16::to_le_bytes).concat());
    folder
}

#[test]
fn zarr_as_xarray_saves_it() {
    let read =
        |filters, attributes| zarr_in_group(filters, attributes).run(&["run", "", "g.zarr#t"]);
    assert_eq!(read("null", r#"{"note": "a \"NaN\"", "lowest": -Infinity}"#).ok(), "[2, -9, 4]");
    let packed = r#"{"_ARRAY_DIMENSIONS": ["x"], "scale_factor": 0.5, "add_offset": 10, "missing_value": NaN}"#;
    assert_eq!(read("null", packed).ok(), "[11.0, nan, 12.0]");
    read(r#"[{"id": "fixedscaleoffset", "offset": 0, "scale": 1, "dtype": "<i2"}]"#, "{}")
        .fails(1, &["fixedscaleoffset"]);
    let folder = zarr_in_group("null", "{}");
    folder.run(&["run", ":neg", "g.zarr#t", "-o", "g.zarr/t", "--to", "zarr"]).fails(1, &["group"]);
    assert_eq!(folder.run(&["run", "", "g.zarr#t"]).ok(), "[2, -9, 4]");
}

#[test]
fn attributes_may_be_lists_or_change_the_sign() {
    let read = |attributes| zarr_in_group("null", attributes).run(&["run", "", "g.zarr#t"]);
    assert_eq!(read(r#"{"scale_factor": [0.5], "add_offset": [1]}"#).ok(), "[2.0, -3.5, 3.0]");
    assert_eq!(read(r#"{"missing_value": [2, 4]}"#).ok(), "[nan, -9.0, nan]");
    assert_eq!(read(r#"{"_Unsigned": "true"}"#).ok(), "[2, 65527, 4]");
    assert_eq!(read(r#"{"_Unsigned": "true", "_FillValue": -9}"#).ok(), "[2.0, nan, 4.0]");
    read(r#"{"scale_factor": [1, 2]}"#).fails(1, &["`scale_factor`", "not one number"]);
}

/// Reads a version 3 array of three `u8`, whose only chunk has room for four.
fn read_version_3(codecs: &str, chunk: &[u8]) -> Finished {
    let folder = Folder::new();
    std::fs::create_dir_all(folder.path().join("a.zarr/c")).unwrap();
    let metadata = format!(
        r#"{{"zarr_format": 3, "node_type": "array", "shape": [3], "data_type": "uint8", "fill_value": 9,
            "chunk_grid": {{"name": "regular", "configuration": {{"chunk_shape": [4]}}}},
            "chunk_key_encoding": {{"name": "default"}}, "codecs": [{codecs}]}}"#
    );
    folder
        .write("a.zarr/zarr.json", metadata)
        .write("a.zarr/c/0", chunk)
        .run(&["run", "", "a.zarr"])
}

#[test]
fn codecs_are_known_by_all_their_spellings() {
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    let mut zlib = ZlibEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&[1, 2, 3, 0]).and(zlib.write_all(&[1, 2, 3, 0])).unwrap();
    let (gzip, zlib) = (gzip.finish().unwrap(), zlib.finish().unwrap());
    // A frame of one raw block.
    let zstd = vec![0x28, 0xb5, 0x2f, 0xfd, 0x20, 4, 0x21, 0, 0, 1, 2, 3, 0];
    for (codec, chunk) in [
        (r#"{"name": "numcodecs.gzip", "configuration": {}}"#, &gzip),
        (r#"{"name": "numcodecs.zlib", "configuration": {"level": -1}}"#, &zlib),
        (r#"{"name": "numcodecs.zstd", "configuration": {}}"#, &zstd),
    ] {
        assert_eq!(
            read_version_3(&format!(r#"{{"name": "bytes"}}, {codec}"#), chunk).ok(),
            "[1, 2, 3]"
        );
    }
}

/// The bytes and their CRC-32C.
fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    let crc = bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
    [bytes, &(!crc).to_le_bytes()].concat()
}

#[test]
fn checksums_are_compared_at_edges_and_in_shards() {
    let checked = r#"{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}"#;
    let sharding = |inner: &str| {
        format!(
            r#"{{"name": "sharding_indexed", "configuration":
                {{"chunk_shape": [2], "codecs": [{inner}], "index_codecs": [{checked}]}}}}"#
        )
    };
    let index = |places: [u64; 4]| with_checksum(places.map(u64::to_le_bytes).as_flattened());
    let shard = [with_checksum(&[1, 2]), with_checksum(&[3, 0]), index([0, 6, 6, 6])].concat();
    let around = format!(r#"{}, {{"name": "crc32c"}}"#, sharding(r#"{"name": "bytes"}"#));
    for (codecs, whole, bytes) in [
        (checked, with_checksum(&[1, 2, 3, 0]), &[0][..]),
        (&sharding(checked), shard, &[0, 6, 12]),
        (&around, with_checksum(&[vec![1, 2, 3, 0], index([0, 2, 2, 2])].concat()), &[0]),
    ] {
        assert_eq!(read_version_3(codecs, &whole).ok(), "[1, 2, 3]");
        for &byte in bytes {
            let mut damaged = whole.clone();
            damaged[byte] ^= 4;
            read_version_3(codecs, &damaged).fails(1, &["a.zarr", "checksum"]);
        }
    }
    let half = [with_checksum(&[1, 2]), index([0, 6, u64::MAX, u64::MAX])].concat();
    assert_eq!(read_version_3(&sharding(checked), &half).ok(), "[1, 2, 9]");
}

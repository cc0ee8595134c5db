//! Every format but tables and Zarr. `benches/interchange.py` checks them against the programs that define them.

use std::sync::Arc;

use dimstack::{Array, Coo, Format, Options, Outputs, ReadOptions, Value};

use crate::common::{Folder, literal};

fn read_back(format: Format, value: &Value, declares: bool) -> Value {
    let (folder, mut reading) = (Folder::new(), ReadOptions::default());
    let path = folder.path().join("file");
    Outputs::from(value.clone())
        .stage(&path, format, &Options::default())
        .unwrap()
        .commit()
        .unwrap();
    (reading.format, reading.declared) = (Some(format), declares.then(|| value.ty()));
    reading
        .read(path)
        .unwrap_or_else(|error| panic!("{value:?} as {format}: {error}"))
        .input
        .value()
        .unwrap()
        .load()
        .unwrap()
}

#[test]
fn what_is_written_reads_back_bit_for_bit() {
    let arrays = [
        "[[1.0000001f32, 1.0000002], [7.038531e-26, 1e-45]]",
        "[[5e-324, -0.0, 0.1], [nan, inf, -inf]]",
        "[9007199254740993, -9223372036854775808]",
        "[[18446744073709551615u64]]",
        "[[true, false]]",
        "[0.1f16, 65504]",
        "[[1+2i], [-0.5-infi]]",
        "7i8",
        "empty([0][3]f32)",
        "empty([2][0]u16)",
    ];
    for array in arrays
        .map(literal)
        .into_iter()
        .chain([literal("[[1u8, 2, 3], [4, 5, 6]]").permute([1, 0]).unwrap()])
    {
        for &format in Format::ALL.iter().filter(|&&format| format != Format::Png) {
            // Plain text holds no type, and Futhark no complex number, so a declaration gives them.
            let declares =
                matches!(format, Format::Csv | Format::Tsv | Format::Text | Format::Json)
                    || (array.element().is_complex() && format.name().starts_with("futhark"));
            let back = read_back(format, &array.clone().into(), declares).to_array().unwrap();
            let bits = |array: &Array| {
                (array.element(), array.shape().to_vec(), array.to_le_bytes().unwrap())
            };
            assert_eq!(bits(&back), bits(&array), "{array} as {format}");
        }
    }
}

#[test]
fn sparse_matrices_keep_their_size_and_type() {
    for shape in [[3, 5], [1 << 35, 1 << 36]] {
        let matrix = Coo::from_triplets(shape, [(1, 0, 0.1f32), (1, 2, f32::INFINITY)]).unwrap();
        for format in [Format::Npz, Format::Mtx, Format::Csv, Format::Arrow, Format::Parquet] {
            assert_eq!(
                read_back(format, &matrix.clone().into(), false).to_sparse().unwrap(),
                matrix,
                "{format}"
            );
        }
    }
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn npy_as_numpy_writes_it() {
    let folder = Folder::new();
    let read = |header: &str, data: &[u8]| {
        folder.write("a.npy", npy(header, data)).run(&["run", "", "a.npy"])
    };
    assert_eq!(
        read(
            "{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 2L), }\n",
            &[0, 1, 0, 2, 0, 3, 1, 0]
        )
        .ok(),
        "[[1, 3], [2, 256]]"
    );
    assert_eq!(
        read("{'descr': '|b1', 'fortran_order': False, 'shape': (2,), }\n", &[7, 0]).ok(),
        "[true, false]"
    );
    read("{'descr': '|O', 'fortran_order': False, 'shape': (), }", &[]).fails(1, &["object array"]);
    read("{'descr': [('a', '<i4')], 'fortran_order': False, 'shape': (), }", &[])
        .fails(1, &["record array"]);
    read("{'descr': '<f8', 'fortran_order': False, 'shape': (1000000000000,), }", &[0; 8])
        .fails(1, &["a.npy", "8000000000000 bytes", "only 8"]);

    let written = folder.run(&["run", "[1u8, 2]", "--to", "npy"]).bytes;
    assert_eq!(
        written,
        npy(
            &format!("{:117}\n", "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }"),
            &[1, 2]
        )
    );
}

#[test]
fn matrix_market() {
    let folder = Folder::new();
    let read = |text: &str| {
        folder
            .write("a.mtx", format!("%%MatrixMarket {}\n", text.replace(" / ", "\n")))
            .run(&["run", "", "a.mtx"])
    };
    for (text, matrix) in [
        (
            "MATRIX Coordinate Real General / % a comment /  / 2 2 2 / 2 1 1.5D0 / % more / 1 2 -3",
            "[[0.0, -3.0], [1.5, 0.0]]",
        ),
        ("matrix coordinate pattern symmetric / 2 2 2 / 1 1 / 2 1", "[[1.0, 1.0], [1.0, 0.0]]"),
        (
            "matrix coordinate complex hermitian / 2 2 1 / 2 1 1 2",
            "[[0.0+0.0i, 1.0-2.0i], [1.0+2.0i, 0.0+0.0i]]",
        ),
        ("matrix array integer general / 2 2 / 1 / 2 / 3 / 4", "[[1, 3], [2, 4]]"),
        (
            "matrix array integer skew-symmetric / 3 3 / 2 / -5 / 7",
            "[[0, -2, 5], [2, 0, -7], [-5, 7, 0]]",
        ),
        ("vector coordinate integer general / 3 1 / 2 9", "[0, 9, 0]"),
    ] {
        assert_eq!(read(text).ok(), matrix);
    }
    for (text, mentions) in [
        ("matrix coordinate real general / 2 2 3 / 1 1 8", &["3 entries", "has 1"][..]),
        ("matrix coordinate real general / 2 2 1 / 3 1 8", &["line 3", "row 3"]),
        ("matrix coordinate real general / 2 2 1 / 1 1", &["line 3", "missing"]),
        ("matrix coordinate real general / 2 2 1 / 1 1 8 9", &["line 3", "too many"]),
        ("matrix coordinate integer general / 2 2 1 / 1 1 0.5", &["line 3", "`0.5`"]),
        ("matrix coordinate real symmetric / 2 2 2 / 1 2 8 / 2 1 8", &["both (2, 1) and (1, 2)"]),
        ("matrix array real general / 99999999999 99999999999 / 1", &["promises"]),
    ] {
        read(text).fails(1, &[&["a.mtx"], mentions].concat());
    }
}

#[test]
fn scipy_members_are_checked() {
    let folder = Folder::new();
    let read = |program: &str| {
        folder
            .run(&["run", &format!("[2, 3] OUT shape [5, 6] OUT data {program}"), "-o", "a.npz"])
            .ok();
        let file =
            std::fs::File::options().read(true).write(true).open(folder.path().join("a.npz"));
        let mut archive = zip::ZipWriter::new_append(file.unwrap()).unwrap();
        archive.start_file("format.npy", zip::write::SimpleFileOptions::default()).unwrap();
        let format = npy("{'descr': '|S3', 'fortran_order': False, 'shape': ()}", b"csr");
        std::io::Write::write_all(&mut archive, &format).unwrap();
        archive.finish().unwrap();
        folder.run(&["run", "", "a.npz"])
    };
    assert_eq!(read("[2, 0] OUT indices [0, 2, 2] OUT indptr").ok(), "[[6, 0, 5], [0, 0, 0]]");
    read("[2, 0] OUT indices [0, 3, 2] OUT indptr").fails(1, &["a.npz", "`indptr`", "less than"]);
    read("[3, 0] OUT indices [0, 1, 2] OUT indptr").fails(1, &["`indices`", "column 3"]);
    read("[0, 1, 2] OUT indptr").fails(1, &["`indices` is missing"]);
    folder.run(&["run", "1 OUT format 2 OUT shape 3 OUT data", "-o", "b.npz"]).ok();
    folder.run(&["run", "", "b.npz"]).fails(1, &["several arrays"]);
}

#[test]
fn several_results_are_picked_by_name() {
    let folder = Folder::new();
    for (format, key) in
        [("npz", "b"), ("json", "b"), ("text", "b"), ("futhark", "1"), ("futhark-binary", "1")]
    {
        let both =
            folder.run(&["run", "[[0, 1]] :sparse OUT a [2, 3] OUT b", "--to", format]).bytes;
        assert_eq!(
            folder.pipe(&both, &["run", "", &format!("x=-#{key}"), "--from", format]).ok(),
            "[2, 3]",
            "{format}"
        );
        folder
            .pipe(&both, &["run", "", "-", "--from", format])
            .fails(1, &["several arrays", &format!("`{key}`")]);
    }
}

#[test]
fn json() {
    let folder = Folder::new();
    let read = |text: &str| folder.write("a.json", text).run(&["run", "", "a.json"]);
    assert_eq!(
        read("\u{feff}{\"title\": \"[x]\", \"values\": [1, null, -Infinity, NaN]}").ok(),
        "[1.0, nan, -inf, nan]"
    );
    read("[[1, 2],\n [3]]").fails(1, &["a.json", "line 2, column 2", "ragged"]);
    read("[1, \"2\"]").fails(1, &["line 1, column 5", "not a number"]);
    read("// note\n{\"a\": [1], \"b\": 2}").fails(1, &["line 1, column 1", "comment"]);
    read("[[1, 2], [3,").fails(1, &["never closed"]);
}

#[test]
fn a_truncated_or_damaged_file_is_never_a_panic_or_a_result() {
    let folder = Folder::new();
    for name in ["a.npy", "a.npz", "a.mtx.gz", "a.json", "a.arrow", "a.arrows", "a.parquet"] {
        folder.run(&["run", "60 :iota :split(6)", "-o", name]).ok();
        let whole = folder.read(name);
        for length in (0..whole.len() - 1).step_by(whole.len() / 9).chain([whole.len() - 8]) {
            let error = ReadOptions::default()
                .read(folder.write(name, &whole[..length]).path().join(name))
                .unwrap_err();
            assert!(error.to_string().contains(name), "{error}");
        }
    }
}

#[test]
fn a_heat_map_runs_from_dark_to_light() {
    let picture = Folder::new().run(&["run", "[[0, 1], [nan, 0]]", "--to", "png"]).bytes;
    let mut reader = png::Decoder::new(std::io::Cursor::new(picture)).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    let pixel = |row: usize, column: usize| &pixels[3 * (row * width + column)..][..3];
    // The two ends of viridis, and grey.
    assert_eq!(
        [pixel(0, 0), pixel(0, width - 1), pixel(width - 1, 0)],
        [[68, 1, 84], [253, 231, 37], [190, 190, 190]]
    );
}

#[test]
fn arrow_categories_and_decimals_are_numbers() {
    use arrow_array::{Decimal32Array, DictionaryArray, Int8Array, Int64Array};
    let categories = DictionaryArray::new(
        Int8Array::from(vec![Some(1), None, Some(0)]),
        Arc::new(Int64Array::from(vec![10, 20])),
    );
    let decimals = Decimal32Array::from(vec![15, 1, -3]).with_precision_and_scale(5, 1).unwrap();
    let stream = arrow_stream([("a", Arc::new(categories)), ("b", Arc::new(decimals))]);
    let read = Folder::new().pipe(&stream, &["run", "", "-", "--from", "arrow"]);
    assert_eq!(read.ok(), "[[20.0, 1.5], [nan, 0.1], [10.0, -0.3]]");
}

fn arrow_stream<const N: usize>(columns: [(&str, arrow_array::ArrayRef); N]) -> Vec<u8> {
    let batch = arrow_array::RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn whole_decimals_keep_every_digit() {
    let read = |digits: i128, scale: i8, program: &str| {
        let column =
            arrow_array::Decimal128Array::from(vec![digits, 0]).with_precision_and_scale(38, scale);
        let stream = arrow_stream([("id", Arc::new(column.unwrap()))]);
        Folder::new().pipe(&stream, &["run", program, "-", "--from", "arrow"])
    };
    assert_eq!(read(1234567890123456789, 0, "").ok(), "[[1234567890123456789], [0]]");
    assert_eq!(read(-123456789012345678900, 2, "INPUT x [n]i64").ok(), "[-1234567890123456789, 0]");
    assert_eq!(read(10i128.pow(30), 0, "").ok(), "[[1e+30], [0.0]]");
    read(123456789012345678950, 2, "INPUT x [n]i64").fails(1, &["`id`", "not a valid i64"]);
}

#[test]
fn the_checksum_of_every_gzip_file_is_compared() {
    let folder = Folder::new();
    for name in ["a.npy.gz", "a.arrows.gz", "a.arrow.gz", "a.npz.gz", "a.csv.gz"] {
        folder.run(&["run", "[[1, 2]]", "-o", name]).ok();
        assert_eq!(folder.run(&["run", "", name]).ok(), "[[1, 2]]");
        let mut bytes = folder.read(name);
        let checksum = bytes.len() - 8;
        bytes[checksum] ^= 1;
        folder.write(name, bytes).run(&["run", "", name]).fails(1, &[name, "checksum"]);
    }
}

#[test]
fn parquet_gz_is_parquet_with_gzip_inside_or_around_it() {
    let folder = Folder::new();
    folder.run(&["run", "[[1, 2]]", "-o", "a.parquet.gz"]).ok();
    assert!(folder.read("a.parquet.gz").starts_with(b"PAR1"));
    let mut around = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    std::io::Write::write_all(&mut around, &folder.read("a.parquet.gz")).unwrap();
    folder.write("b.parquet.gz", around.finish().unwrap());
    assert_eq!(folder.run(&["run", ":add(b)", "a.parquet.gz", "b=b.parquet.gz"]).ok(), "[[2, 4]]");
}

#[test]
fn f16_is_written_exactly_for_futhark() {
    // The nearest `f16` to 0.3 is 1229 / 4096. Futhark would read `0.3f16` as the one below.
    assert_eq!(
        Folder::new().run(&["run", "[0.3f16]", "--to", "futhark"]).ok(),
        "[0.300048828125f16]"
    );
}

#[test]
fn bf16_is_written_as_f32_where_a_format_lacks_it() {
    let folder = Folder::new();
    let program = "[[257, 3e38], [-1.5bf16, 0]] :bf16";
    for (file, element) in [
        ("a.npy", "f32"),
        ("a.npz", "f32"),
        ("a.parquet", "f32"),
        ("a.data", "f32"),
        ("a.zarr", "bf16"),
        ("a.csv", "f64"),
    ] {
        folder.run(&["run", program, "-o", file]).ok();
        assert_eq!(folder.run(&["check", "", file]).ok().trim(), format!("[2][2]{element}"));
        let values = folder.run(&["run", ":f32 :flatten", file]);
        assert_eq!(values.ok().trim(), "[256.0, 3.0040553e+38, -1.5, 0.0]", "{file}");
    }
    folder.run(&["emit", ":sum", "x=[n]bf16"]).fails(1, &["Futhark has no type `bf16`"]);
}

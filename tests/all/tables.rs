//! Tables as people really save them.

use dimstack::{Format, ReadOptions};

use crate::common::{Finished, Folder};

fn read(text: impl AsRef<[u8]>, more: &[&str]) -> Finished {
    let (program, pick) = (
        more.iter().find(|argument| argument.starts_with("INPUT")),
        more.iter().find(|argument| argument.starts_with('#')),
    );
    let source = format!("t.csv{}", pick.unwrap_or(&""));
    let options = more
        .iter()
        .copied()
        .filter(|argument| !argument.starts_with("INPUT") && !argument.starts_with('#'));
    Folder::new().write("t.csv", text).run(
        &["run", program.unwrap_or(&""), &source].into_iter().chain(options).collect::<Vec<_>>(),
    )
}

#[test]
fn the_same_table_however_it_was_saved() {
    for text in [
        "1.5,2\n3,4",
        "\u{feff}1.5,2\r\n3,4\r\n",
        "1.5,2\r3,4\r",
        "\"Größe\",\"weight, kg\"\n\"1.5\", 2\n\n3,4\n\n",
        "Results, March 2026,\n,\na,b\n1.5,2\n3,4\n",
        "Results for 2026\n\n1.5,2\n3,4\n",
        "sep=;\na;b\n1,5;2\n3;4\n",
        "name,a,b\n\"Smith, \"\"J\"\"\nline two\",1.5,2\nNan,3,4\n",
        ",0,1\n0,1.5,2\n1,3,4\n",
        "\"\",\"a\",\"b\"\n\"1\",1.5,2\n\"2\",3,4\n",
        "\"a\" \"b\"\n\"1\" 1.5 2\n\"2\" 3 4\n",
        "a\tb\n1.5\t2\n3\t4\n",
        "# a b\n 1.500e+00 2.000e+00\n 3.000e+00   4.000e+00\n",
        "1.5,2,\n3,4,\n",
        "a,b,,\n1.5,2,,\n3,4,,\n,,,\n,,,\n",
        "1.5\t2\r\n3\t4\r\n\t\r\n# the end\r\n",
        ",x,x\n,min,max\ng,,\nu,1.5,2\nv,3,4\n",
        ",,x,y\n,,min,max\ng,h,,\nu,p,1.5,2\nu,q,3,4\n",
        ",price,price\nyear,2019,2020\nfruit,,\n7,1.5,2\n9,3,4\n",
        ",400,410\ns1,1.5,2\ns2,3,4.0\n",
        "Results\n1.5,2\n3,4\n",
        "%,n\n1.5,2\n3,4\n",
        "1.5 2\n# a remark\n#5 6\n3 4\n",
        "# Made on Jan 4, 2027,2\nname,a,b\n#1,1.5,2\n#2,3,4\n",
        "word\ta\tb\n\"The\t1.5\t2\n\"We\t3\t4\n",
        "\" 1.5 2\n# 3 4\n",
        "1.5,2,\"one\ntwo\"\n3,4,three\n",
        "country,2020-01-01,2020-02-01\nfr,1.5,2\nde,3,4\n",
        "Results for 2026\n\n1.5 2\n3 4\n",
        "Results, March\n\na,b\n1.5,2\n3,4\n",
        "Results,,\n,,\nbob,1.5,2\nal,3,4\n",
        "1.5,\"3;4;5;6;7\",2\n3,\"6;7;8;9;1\",4",
        ",a,a\n,1,2\n0,1.5,2\n1,3,4\n",
        ",,a,b\n0,0,1.5,2\n0,1,3,4\n",
        "1.5,2,GO:1;7\n3,4,GO:2;7\n",
        "a\tb\n1\t1.5\t2\n2\t3\t4\n",
        "#ff0000,1.5,2\nred,3,4\n",
        "1.5D+00 2\n3 4\n# the end\n",
        "day,a,ok,b\n2026-01-02,1.5,True,2\n2026-01-03,3,False,4\n",
    ] {
        assert_eq!(read(text, &[]).ok(), "[[1.5, 2.0], [3.0, 4.0]]", "{text:?}");
    }
    let utf16: Vec<u8> =
        "\u{feff}a\tb\r\n1.5\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16, &[]).ok(), "[[1.5, 2.0]]");
    assert_eq!(read(b"Gr\xf6\xdfe,b\n1.5,2\n", &[]).ok(), "[[1.5, 2.0]]");
}

#[test]
fn what_is_left_out_is_named() {
    assert_eq!(
        read(",name,a\n0,x,1\n", &[]).stderr,
        "note: t.csv: left out column 1, which is an index; column 2 (`name`), which holds text\n"
    );
}

#[test]
fn the_type_follows_every_cell() {
    let long = "1,2\n".repeat(300_000);
    assert_eq!(
        Folder::new().write("t.csv", format!("{long}3,0.5\n")).run(&["run", ":sum", "t.csv"]).ok(),
        "[300003.0, 600000.5]"
    );
    assert_eq!(read("9007199254740993\n-1\n", &[]).ok(), "[[9007199254740993], [-1]]");
    assert_eq!(read("18446744073709551615\n", &[]).ok(), "[[18446744073709551615]]");
    assert_eq!(read("a,b\n1,\n,\n#N/A,NA\n", &[]).ok(), "[[1.0, nan], [nan, nan], [nan, nan]]");
    assert_eq!(read("name,v\nbob,NA\nal,\ncy,3\n", &["#v"]).ok(), "[[nan], [nan], [3.0]]");
    assert_eq!(
        read("date,a,b\n2020-01-01,,\n2020-01-02,1,2\n", &[]).ok(),
        "[[nan, nan], [1.0, 2.0]]"
    );
    assert_eq!(read("bob,NA\nal,2\n", &[]).ok(), "[[nan], [2.0]]");
    assert_eq!(read("country,2019,2020\nfr,2,3\nde,4,5\n", &[]).ok(), "[[2, 3], [4, 5]]");
    assert_eq!(read("a,b\n1,2,\n3,4,\n", &["#b"]).ok(), "[[2], [4]]");
    assert_eq!(read("\"x\"\n\"1\" 10\n\"2\" 30\n", &[]).ok(), "[[10], [30]]");
    assert_eq!(read("1j\n(2+1j)\n", &[]).ok(), "[[0.0+1.0i], [2.0+1.0i]]");
    assert_eq!(read(" (1+2j), (3-4j)\n", &[]).ok(), "[[1.0+2.0i, 3.0-4.0i]]");
}

#[test]
fn options_settle_what_is_open() {
    assert_eq!(read("2025,2026\n1,2\n", &["--header", "yes"]).ok(), "[[1, 2]]");
    assert_eq!(read(",2\n3,4\n", &["--header", "no"]).ok(), "[[nan, 2.0], [3.0, 4.0]]");
    assert_eq!(read("a,b,c\n1,x,3\n", &["#c,a"]).ok(), "[[3, 1]]");
    assert_eq!(read("a\n1,5\n2\n", &["--header", "yes"]).ok(), "[[1.5], [2.0]]");
    assert_eq!(read("a\n1,5\n", &["--header", "no"]).ok(), "[[1, 5]]");
    assert_eq!(read("a\tb\n7\t1\t2\n9\t3\t4\n", &["--header", "yes"]).ok(), "[[1, 2], [3, 4]]");
    assert_eq!(read("1,2,3\n", &["#2"]).ok(), "[[2]]");
    assert_eq!(read("1,2.0,3\n", &["INPUT x [n]u8"]).ok(), "[1, 2, 3]");
    assert_eq!(read("1.234;5\n", &["INPUT x [n]f64"]).ok(), "[1.234, 5.0]");
}

/// The arguments in `flags` are separated by spaces, and ` / ` in `text` ends a line.
fn read_lines(text: &str, flags: &str) -> Finished {
    let flags: Vec<&str> = flags.split_whitespace().map(|flag| flag.trim_matches('\'')).collect();
    read(text.replace(" / ", "\n") + "\n", &flags)
}

#[test]
fn what_is_ambiguous_names_its_line_and_the_flags_that_settle_it() {
    /// Each flag, and the table that it gives.
    type Answers<'a> = &'a [(&'a str, &'a str)];
    let cases: [(&str, &str, Answers); _] = [
        (
            "s,400,410 / a,0.5,1.5",
            "line 1",
            &[("--header yes", "[[0.5, 1.5]]"), ("--header no", "[[400.0, 410.0], [0.5, 1.5]]")],
        ),
        ("s,4.5,5.0,5.5 / a,7,9,2", "line 1", &[("--header yes", "[[7, 9, 2]]")]),
        ("country,2019 / fr,7", "line 1", &[("--header yes", "[[7]]")]),
        ("0,1 / 1.5,2", "line 1", &[("--header yes", "[[1.5, 2.0]]")]),
        ("\"1\",\"2\" / 7,8", "line 1", &[("--header yes", "[[7, 8]]")]),
        (",2.5 / 3.5,4.5", "line 1", &[("--header no", "[[nan, 2.5], [3.5, 4.5]]")]),
        ("id,2026 / 1,2", "line 1", &[("--header yes", "[[1, 2]]")]),
        ("fig,<0.5 / plum,4", "`<0.5`", &[("--drop-lines 1", "[[4]]")]),
        ("1.0 2.5-114 / 2.0 3.5", "`2.5-114`", &[("--drop-lines 1", "[[2.0, 3.5]]")]),
        ("n.d.,n.d. / 1,2", "`n.d.`", &[("--header yes", "[[1, 2]]")]),
        ("name,v / fig,<0.5 / plum,4", "line 2", &[("--missing '<0.5'", "[[nan], [4.0]]")]),
        ("a,b / cm,kg / 1,2", "line 2", &[("--drop-lines 2", "[[1, 2]]")]),
        (
            "3 2 / cat 1 2 / dog 4 5 / fox 6 7",
            "line 1",
            &[("--drop-lines 1", "[[1, 2], [4, 5], [6, 7]]")],
        ),
        (
            "bob, / al,2",
            "line 1",
            &[("--drop-lines 1", "[[2]]"), ("--header no", "[[nan], [2.0]]")],
        ),
        (
            "a b / 7 1 2 / 9 3 4",
            "line 1",
            &[("--header yes", "[[1, 2], [3, 4]]"), ("--header no", "[[7, 1, 2], [9, 3, 4]]")],
        ),
        (
            ",a,b / ,1,2 / u,3,4",
            "line 2",
            &[("--header yes", "[[1, 2], [3, 4]]"), ("--drop-lines 2", "[[3, 4]]")],
        ),
        (
            "x / 1 /  / 3",
            "line 3",
            &[("--missing ''", "[[1.0], [nan], [3.0]]"), ("--drop-lines blank", "[[1], [3]]")],
        ),
        (
            "w,v / \"a,1 / b,2 / c\",3",
            "line 2",
            &[("--quotes no", "[[1], [2], [3]]"), ("--quotes yes", "[[3]]")],
        ),
        (
            "a,1 / b,2 / Total,3",
            "line 3",
            &[("--drop-lines 3", "[[1], [2]]"), ("--missing 'Total'", "[[1], [2], [3]]")],
        ),
        ("a,1 / # of cats,2", "line 2", &[("--drop-lines 2", "[[1]]")]),
    ];
    for (text, place, answers) in cases {
        for (flag, table) in answers {
            read_lines(text, "").fails(1, &[place, flag]);
            assert_eq!(read_lines(text, flag).ok(), *table, "{text} with {flag}");
        }
    }
}

#[test]
fn a_stray_quote_far_down_swallows_no_rows() {
    let rows = "word\t1\n".repeat(1000);
    let text = format!("{rows}\"The\t1\n{rows}\"We\t1\n{rows}");
    assert_eq!(Folder::new().write("t.tsv", text).run(&["run", ":sum", "t.tsv"]).ok(), "[3002]");
    read(format!("{rows}\"\t1\n{rows}\"\t1\n"), &[])
        .fails(1, &["line 1001", "line 2002", "--quotes no"]);
}

#[test]
fn rows_among_any_lines_are_all_read_or_the_file_is_refused() {
    let cells = [
        "", "", "0", "1", "2.5", "2019", "a", "b", "é f", "NA", "\"", "\"q\"", "#", "# c", "#x",
        "<5",
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let (separator, end) =
            ([",", ";", "\t", " "][rng.usize(..4)], ["\n", "\r\n", "\r"][rng.usize(..3)]);
        let label = ["7.25", "fig"][rng.usize(..2)];
        let mut lines = vec![[label, "77.5", "3.5"].join(separator); 4];
        for _ in 0..rng.usize(..5) {
            let line: Vec<&str> = (0..[0, 1, 2, 3, 3, 3][rng.usize(..6)])
                .map(|_| cells[rng.usize(..cells.len())])
                .collect();
            lines.insert(
                rng.usize(..=lines.len()).saturating_sub(rng.usize(..4)),
                line.join(separator),
            );
        }
        let text = lines.join(end);
        let read =
            ReadOptions::default().read_from("t", std::io::Cursor::new(text.clone()), Format::Csv);
        if let Ok(table) = read.map(|loaded| loaded.input.value().unwrap().to_string()) {
            assert_eq!(table.matches("3.5").count(), 4, "{text:?} gives {table}");
        }
    }
}

#[test]
fn missing_values_can_be_named() {
    let flags = "--missing *** --missing -99.9 --missing 9007199254740993";
    assert_eq!(read_lines("a,b / 1,*** / -99.90,7", flags).ok(), "[[1.0, nan], [nan, 7.0]]");
    assert_eq!(read_lines("-0.0,0.5 / 0,1", "--missing 0").ok(), "[[nan, 0.5], [nan, 1.0]]");
    let padding = " / 1,2".repeat(9);
    assert!(read_lines(&format!("3,-99.90{padding}"), flags).ok().starts_with("[[3.0, nan], [1.0"));
    assert_eq!(read_lines("a;b / -99,9;2", flags).ok(), "[[nan, 2.0]]");
    assert_eq!(read_lines("9007199254740992", flags).ok(), "[[9007199254740992]]");
    assert_eq!(read_lines("1,2 / 3,-9", "--missing -9").ok(), "[[1.0, 2.0], [3.0, nan]]");
}

#[test]
fn what_dimstack_writes_is_never_taken_for_a_header() {
    let folder = Folder::new();
    for table in [
        "[[0, 1, 2], [7, 5, 9]]",
        "[[2019, 2020], [1, 2]]",
        "[[400.0, 410.0, 420.0], [0.1, 0.3, 0.2]]",
        "[[0.0], [0.5]]",
        "[[nan, nan], [1.0, inf], [nan, nan]]",
        "[[inf], [nan]]",
        "[[true, false], [false, false]]",
        "[[nan+nani, 0.0-infi], [1.0+2.0i, 3.0+4.0i]]",
        "[[1, 5], [2, 5]]",
    ] {
        for name in ["t.csv", "t.tsv"] {
            folder.run(&["run", table, "-o", name]).ok();
            assert_eq!(folder.run(&["run", "", name]).ok(), table);
        }
    }
}

#[test]
fn nothing_is_misread_silently() {
    for (text, mentions) in [
        ("1,2\n3,4\n5,oops\n", &["line 3", "column 2", "oops"][..]),
        ("a,b\n1,x\n2,3\n", &["line 2", "`x`"]),
        ("name,v\nbob,-\nal,2\n", &["line 2", "`-`"]),
        ("1,2\n3,4\n5\n", &["line 3", "1 cell"]),
        ("1,2\n3\n4\n", &["line 1", "2 cells"]),
        ("1,2\na,b\n3,4\n", &["line 2", "`a`"]),
        ("a,b\n\"1,234\",2\n", &["line 2", "1,234"]),
        ("a,b\n12%,2\n", &["12%"]),
        ("a\tb\n1,5\t2,5\n", &["1,5", "`;`"]),
        ("a\n1,5\n2,5\n", &["decimal commas", "--header"]),
        ("#DIV/0!,1\n2,3\n", &["line 1", "#DIV/0!"]),
        ("a\n#VALUE!\n3\n", &["line 2", "#VALUE!"]),
        ("1;2\n#NV;3\n4;5\n", &["line 2", "#NV"]),
        ("3;4\n1,2\n5,6\n7,8\n", &["line 1"]),
        ("1.234;2,5\n", &["1234 or 1.234"]),
        ("only,words\nin,here\n", &["no column holds numbers"]),
        ("", &["no table"]),
    ] {
        read(text, &[]).fails(1, &[&["t.csv"], mentions].concat());
    }
    read(format!("{}7,1\n", "x,1\n".repeat(500)), &[]).fails(1, &["line 1", "line 501"]);
    read("a,b\n1,2\n", &["#c"]).fails(1, &["`c`", "`a`, `b`"]);
    read("0,1\n1,2\n", &["#2", "--header", "yes"]).fails(1, &["no column `2`"]);
    read("300\n", &["INPUT x [n]u8"]).fails(1, &["300", "u8"]);
}

#[test]
fn triplets() {
    assert_eq!(
        read("value,col_id,row_id\n5,2,1\n1,2,1\n", &["INPUT a [2][2]i64"]).ok(),
        "[[0, 6], [0, 0]]"
    );
    assert_eq!(
        read("row,col,value\n1,0,5\n", &["INPUT a [n][n]f32"]).ok(),
        "[[0.0, 0.0], [5.0, 0.0]]"
    );
    assert_eq!(read("Row ID,colId,Value\n1,2,5\n", &[]).ok(), "[[0, 5]]");
    assert_eq!(read("# dimstack [1][2]i64\nrow_id\tcol_id\tvalue\n", &[]).ok(), "[[0, 0]]");
    assert_eq!(read("row,col,value\n1,1,5\n", &["--index-base", "1"]).ok(), "[[5]]");
    assert!(
        read("row_id,col_id,value\n2,3,5\n", &[])
            .stderr
            .contains("[2][3] is taken from the largest ids")
    );
    read("row,col,value\n1,1,5\n", &[]).fails(1, &["--index-base"]);
    read("row_id,col_id,value\n1,1,5\n0,1,5\n", &[]).fails(1, &["line 3", "--index-base 0"]);
    read("row_id,col_id,value\n1,1,\n", &[]).fails(1, &["line 2", "null"]);
}

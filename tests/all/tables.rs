//! Tables as people really save them.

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
    assert!(read("0,1\n1.5,2.5\n", &[]).stderr.contains("line 1 is taken as data"));
    assert!(read(",2.5\n3.1,4.5\n", &[]).stderr.contains("line 1 is taken as a title"));
    assert!(read("x\n1.5\n\n3.5\n", &[]).stderr.contains("line 3 is blank"));
    assert!(read("id,2026\n1,2\n", &[]).stderr.contains("line 1 is taken as a title or a header"));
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
    assert_eq!(read("a,b\n1,\n#N/A,NA\n,\n", &[]).ok(), "[[1.0, nan], [nan, nan], [nan, nan]]");
    assert_eq!(read("name,v\nbob,NA\nal,\ncy,3\n", &["#v"]).ok(), "[[nan], [nan], [3.0]]");
    assert_eq!(
        read("date,a,b\n2020-01-01,,\n2020-01-02,1,2\n", &[]).ok(),
        "[[nan, nan], [1.0, 2.0]]"
    );
    assert_eq!(read("bob,NA\nal,2\n", &[]).ok(), "[[nan], [2.0]]");
    assert_eq!(read("country,2019,2020\nfr,2,3\nde,4,5\n", &[]).ok(), "[[2, 3], [4, 5]]");
    assert_eq!(read("a,b\n1,2,\n3,4,\n", &["#b"]).ok(), "[[2], [4]]");
    assert!(read("a,b\ncm,kg\n1,2\n", &[]).stderr.contains("line 2 is taken as"));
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

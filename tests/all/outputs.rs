//! Where `-o` leads: to descriptors, pipes and links, and over files that exist.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use crate::common::Folder;

#[test]
fn a_descriptor_is_written_to_and_not_replaced() {
    let folder = Folder::new();
    for (redirection, log) in [(">>", "old\na\n1\nb\n"), (">", "a\n1\nb\n")] {
        for path in ["/dev/stdout", "/dev/fd/1"] {
            let script = format!(
                "{{ echo a; dimstack run '[1]' -o {path} --to csv; echo b; }} {redirection} log"
            );
            folder.write("log", "old\n").shell(&script).ok();
            assert_eq!(folder.read("log"), log.as_bytes());
        }
    }
}

#[test]
fn a_process_substitution_is_a_pipe() {
    let folder = Folder::new();
    assert_eq!(folder.shell("dimstack run '[1, 2]' -o >(cat)").ok(), "[1, 2]");
    assert_eq!(
        folder.shell("dimstack run '[1, 2]' --to npy -o >(dimstack run :sum - --from npy)").ok(),
        "3"
    );
}

#[test]
fn a_closed_pipe_drops_no_other_output() {
    let folder = Folder::new();
    let script = "mkfifo pipe.csv; head -c 1 pipe.csv >/dev/null &
        dimstack run '1 OUT a 100000 :iota OUT b 3 OUT c 4 OUT d' -o a=a.csv -o b=pipe.csv -o c=c.csv";
    assert_eq!(folder.shell(script).ok(), "4");
    assert_eq!([folder.read("a.csv"), folder.read("c.csv")], [b"1\n", b"3\n"]);
}

#[test]
fn two_results_cannot_go_to_one_file() {
    let folder = Folder::new();
    folder.shell("mkdir sub; ln -s a.csv link.csv; dimstack run 0 -o z.zarr").ok();
    for outputs in [
        "-o a=a.csv -o b=sub/../a.csv",
        "-o a=a.csv -o b=link.csv",
        "-o a=z.zarr -o b=z.zarr/b.csv",
        "-o a=out.csv > out.csv",
    ] {
        folder
            .shell(&format!("dimstack run '1 OUT a 2 OUT b' {outputs}"))
            .fails(2, &["same place"]);
    }
    folder.shell("dimstack run '1 OUT a 2 OUT b' -o a=/dev/null -o b=/dev/null").ok();
}

#[test]
fn an_output_keeps_its_link_and_its_permissions() {
    let folder = Folder::new();
    let (real, link) =
        (folder.write("real.json", "0").path().join("real.json"), folder.path().join("link.json"));
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o600))
        .and_then(|()| symlink(&real, &link))
        .unwrap();
    folder.run(&["run", "[1]", "-o", "link.json"]).ok();
    assert_eq!(
        (
            link.is_symlink(),
            folder.read("real.json"),
            real.metadata().unwrap().permissions().mode() & 0o777
        ),
        (true, b"[1]\n".into(), 0o600)
    );
}

#[test]
fn a_replaced_output_keeps_its_owner() {
    let folder = Folder::new();
    for (name, inside) in [("a.csv", "a.csv"), ("a.npy", "a.npy"), ("a.zarr", "a.zarr/c/0")] {
        let path = folder.path().join(name);
        folder.run(&["run", "[1]", "-o", name]).ok();
        // The superuser can give it to anybody, and another user only to one of their groups.
        let group = folder.shell("id -G").ok().rsplit(' ').next().unwrap().parse().ok();
        chown(&path, Some(12), Some(34)).or_else(|_| chown(&path, None, group)).unwrap();
        let owner =
            |name| folder.path().join(name).metadata().map(|now| (now.uid(), now.gid())).unwrap();
        let before = owner(name);
        folder.run(&["run", "[2]", "-o", name]).ok();
        assert_eq!([owner(name), owner(inside)], [before; 2]);
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs strace"]
fn an_error_at_sync_or_close_leaves_the_old_file() {
    let folder = Folder::new();
    for name in ["a.csv", "a.npy"] {
        let traced = |options: &str| {
            folder
                .write(name, "old")
                .shell(&format!("strace -o trace -y {options} \"$0\" run [1] -o {name}"))
        };
        traced("-e trace=close").ok();
        let closes = String::from_utf8(folder.read("trace")).unwrap();
        let number = 1 + closes.lines().position(|line| line.contains(".dimstack-")).unwrap();
        for fault in ["fsync:error=EDQUOT".into(), format!("close:error=EDQUOT:when={number}")] {
            traced(&format!("-e inject={fault}")).fails(1, &[name, "quota"]);
            assert_eq!(folder.read(name), b"old");
        }
    }
}

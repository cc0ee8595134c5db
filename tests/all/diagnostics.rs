//! The reports, as users see them.

#[allow(dead_code)]
#[path = "../../examples/diagnostics.rs"]
mod gallery;

#[test]
fn gallery() {
    for (title, program, input) in gallery::MISTAKES {
        insta::with_settings!({ omit_expression => true, description => format!("on {input}") }, {
            insta::assert_snapshot!(title.replace(' ', "_"), gallery::report(program, input));
        });
    }
}

#[test]
fn independent_faults_come_together_and_nothing_follows_on() {
    let faults = |program| {
        dimstack::Program::parse(program)
            .and_then(|program| program.run([("x", 1.0)]))
            .unwrap_err()
            .diagnostics()
            .len()
    };
    assert_eq!(faults(":a :b :c"), 3);
    assert_eq!(faults("SWAP :sum MAP :add(SWAP) RET"), 1);
    assert_eq!(faults("SWAP AS y x :add(y) x :sum"), 2);
    assert_eq!(faults("DEF bad SWAP END :add(:bad) x :bad"), 1);
}

//! The definitions that emitted programs may need.

use std::sync::LazyLock;

use crate::kernels::ElementType;

/// Each helper's name and text, with every helper after those that it uses.
static HELPERS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let templates = include_str!("helpers.fut").split("\n\n").skip(1);
    let texts = templates.flat_map(|template| {
        let complex = [ElementType::C64, ElementType::C128];
        let instances = complex.map(|complex| {
            template.trim().replace("$C", complex.name()).replace("$T", complex.part().name())
        });
        instances.into_iter().take(if template.contains('$') { 2 } else { 1 })
    });
    let name = |text: &str| {
        Some(text.lines().find(|line| !line.starts_with("--"))?.split(' ').nth(1)?.to_owned())
    };
    texts.map(|text| (name(&text).expect("a helper is a definition"), text)).collect()
});

pub fn exists(name: &str) -> bool {
    HELPERS.iter().any(|helper| helper.0 == name)
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter(|line| !line.starts_with("--"));
    code.flat_map(|line| {
        line.split(|character: char| {
            !character.is_ascii_alphanumeric() && !"_.".contains(character)
        })
    })
}

/// The helpers that `program` uses, each followed by an empty line.
pub fn used_by(program: &str) -> String {
    let mut wanted: rustc_hash::FxHashSet<&str> = identifiers(program).collect();
    let mut texts = Vec::new();
    for (name, text) in HELPERS.iter().rev() {
        if wanted.contains(&**name) {
            wanted.extend(identifiers(text));
            texts.push(format!("{text}\n\n"));
        }
    }
    texts.into_iter().rev().collect()
}

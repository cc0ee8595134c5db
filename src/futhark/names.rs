//! Names that are safe in Futhark source.

use rustc_hash::{FxHashMap, FxHashSet};

use super::helpers;
use crate::kernels::ElementType;

/// Futhark's keywords, and the names from its prelude that the generated code uses.
const RESERVED: &str = "if then else def let loop in val for do with local open include import type \
    entry module while assert match case true false main next intrinsics \
    map map2 map3 map4 map5 zip unzip reduce reduce_comm scan hist scatter filter iota indices \
    replicate tabulate tabulate_2d transpose reverse flatten unflatten length copy take and or all any not id opaque";

/// Hands out names, each just once.
#[derive(Default)]
pub struct Names {
    taken: FxHashSet<String>,
    /// The last number that was tried after each stem.
    numbers: FxHashMap<String, usize>,
}

impl Names {
    pub fn reserve(&mut self, name: &str) {
        self.taken.insert(name.into());
    }

    /// A name like `wanted`, which holds only letters, digits and `_`.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let stem = match wanted.trim_start_matches('_') {
            stem if stem.starts_with(|first: char| first.is_ascii_alphabetic()) => stem.to_owned(),
            stem => format!("x{stem}"),
        };
        let is_reserved = RESERVED.split(' ').any(|word| word == stem)
            || ElementType::named(&stem).is_some()
            || helpers::exists(&stem);
        let mut name = if is_reserved { format!("{stem}_") } else { stem.clone() };
        let number = self.numbers.entry(stem.clone()).or_insert(1);
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{stem}_{number}");
        }
        name
    }
}

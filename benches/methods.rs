//! Times the methods of `Array` on the matrix in a file, for `sweep.py`. Each line is a name and milliseconds.

use std::time::Instant;

use dimstack::{Array, ElementType, ReadOptions, Result};

type Method = fn(&mut Array) -> Result<()>;

const METHODS: [(&str, Method); 10] = [
    ("deep_copy", |x| x.deep_copy().map(drop)),
    ("widen", |x| x.widen(ElementType::F64).map(drop)),
    ("add", |x| x.add(&*x).map(drop)),
    ("scale", |x| x.scale(3u8).map(drop)),
    ("round_to", |x| x.round_to(1).map(drop)),
    ("scale_in_place", |x| x.scale_in_place(1u8)),
    ("sum", |x| x.sum().map(drop)),
    ("mean", |x| x.mean().map(drop)),
    ("min", |x| x.min().map(drop)),
    ("max", |x| x.max().map(drop)),
];

fn main() -> Result<()> {
    for path in std::env::args().skip(1).filter(|argument| argument.ends_with(".npy")) {
        let loaded = ReadOptions::default().read(path)?;
        let x = loaded.input.value().expect("a file has values").to_array()?;
        let views = [
            ("contiguous", x.clone()),
            ("transposed", x.permute([1, 0])?),
            ("reversed", x.subset(1, .., -1)?),
            ("strided", x.subset(1, .., 2)?),
        ];
        for (layout, view) in views {
            for (name, method) in METHODS {
                let mut least = f64::INFINITY;
                for _ in 0..3 {
                    let (mut view, start) = (view.clone(), Instant::now());
                    method(&mut view)?;
                    least = least.min(start.elapsed().as_secs_f64());
                }
                println!("{layout} {name} {}", least * 1e3);
            }
        }
    }
    Ok(())
}

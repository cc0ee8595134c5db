//! Random well-typed programs and their inputs.
//!
//! A program grows by trying random words and keeping those that run. Values start as small multiples of a
//! half, whose sums and products are exact. Once a word has rounded them, only words that are continuous
//! may follow, so that two right answers are always close.

use fastrand::Rng;

use super::{Outcome, run};
use crate::ElementType::{self, *};
use crate::kernels::{Number, Scalar};
use crate::{Array, Code, Complex64, Input, Options, Program};

const LENGTHS: [usize; 26] =
    [0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 33, 64, 65, 130, 1030, 4100];
const LARGEST: f64 = 2000.0;

/// In these, `#` is a small number, `~` a small one of either sign, `$` a name, and `@` an operand.
const MOVING: &str = "SWAP|SWAP|SWAP|MAP|MAP|MAP|MAP|MAP($)|MAP($)|RET|RET|RET|ROT|ROLL(#)|:permute(1, 2, 0)|:permute(2, 1, 0, 3)|:transpose\
    |AS a|AS b|OUT r#|OUT r#|OUT r# $|AS [p][q]|$|$|:reverse|:at(~)|:at([0, -1, 0])|:at([[1, 0], [0, 0]])|:slice(~)|:slice(~, ~)|:slice(#, 9999, #)\
    |:slice(0, :length :sub(1))|:flatten|:flatten|:split(#)|:windows(#)|:repeat(#)|:diagonal|:length :iota|:concat(@)|:concat(@)\
    |:sparse|:dense|:neg|:abs|:add(@)|:add(@)|:sub(@)|:sub(@)|:mul(@)|:mul(@)|:square|:minimum(@)|:maximum(@)|:clip(-1, 2)|:re|:im|:conj\
    |:sum|:sum|:sum|:min|:max|:nansum|:nanmin|:nanmax|:cumsum|:cummax|:cummin|:sort|:mean|:median|:quantile(0.3)|:nanmean|:sub(:mean)|:div(#)|:tanh|:sin|:cos\
    |:matmul($)|:matmul($)|:matmul(SWAP)|:matmul($ SWAP)|:gram|:trace|:mul(@) :sum|:sub(@) :square :sum|:f32|:f64|:c64|:c128|:f32.sum|:f64.sum\
    |:sum_by(:length :iota :mod(3), 3)|:at(:length :iota :reverse)|:filter(:length :iota :mod(3))|MAP AS r $ MAP :mul(r) :sum RET RET\
    |TIMES(#) :reverse :add(@) RET|TIMES(2) :sub(:max) RET|AS c TIMES(3) c :neg AS c :add(1) UNTIL($ :nnz :gt(#)) :add(c)\
    |:ravel|:diff|:put(~, @)|:put([1, -1, 1], @)|:put(:length :iota :mod(2), :reverse)|AS s 0 FOLD(s) :neg :add(s) RET|AS s 0 SCAN(s) :maximum(s) RET\
    |AS s 0 SCAN(s) AS c s :sub(c) RET|FOLD($) :reverse RET|AS s :at(0) FOLD(s, t) :add(s) :minimum(t) RET|TIMES(#) :reverse OUT r# RET|MAP :neg OUT r# RET\
    |AS s :length :iota AS i s FOLD(i) :put(i, :at(i :sub(1)) :neg) RET|AS s :length :iota AS i s TIMES(2) FOLD(i) AS c :put(i, c :at(0)) :put(0, c :at(i)) RET RET";
const ON_EXACT: &str = ":sign|:floor|:ceil|:round|:round(~)|:isnan|:not|:mod(@)|:eq(@)|:ne(@)|:lt(@)|:le(@)|:gt(@)|:ge(@)|:and(@)|:or(@)\
    |:select(@, @)|:gt(0) :select($, ~)|:bool|:i8|:i16|:i32|:i64|:u8|:u16|:u32|:u64|:f16|:bf16|:product|:cumproduct|:any|:all|:argmin|:argmax|:argsort\
    |:at(:argsort)|:at(:argmax)|:var|:std|:sample_var|:sample_std|:norm|:softmax|:logsumexp|:nnz|:density|:sparsity|:div(:abs :add(1))|:div(:sum)\
    |:abs :sqrt|:abs :log|:abs :log2|:abs :log10|:abs :log1p|:exp|:abs :pow(@ :abs)|:pow(~)|:pow(-0.5)|:abs :arg|:filter(:gt(0))|:filter(MAP :sum :gt(0))\
    |:reflexive_closure|:transitive_closure|:boolean_product(SWAP)|:i32.sum|:u8.sum|:i8.product|:i16.maximum|:f32.minimum|:u8.neg|:i8.abs\
    |:u32.i8|:f64.i32|:f32.exp|:mul(4611686018427387904)|:gram :f64 :eigenvalues|AS m :gram :add(:mul(0) :reflexive_closure :mul(m :gram :trace :abs :add(1))) :solve(m SWAP)\
    |TIMES(5) :add(1) UNTIL(:ravel :sum :gt(~))|AS s 0 FOLD(s) :add(s) UNTIL(:ravel :sum :gt(#))|AS s 0 SCAN(s) :add(s) UNTIL(:nnz :gt(#))|TIMES(4) :add(1) OUT r# UNTIL(:gt(2) :nnz)";
const OPERANDS: &str =
    "#|~|~|0|0.5|2i|true|$|$|$|$|SWAP|:reverse|:max|:min|:sum|:at(0)|MAP :sum|$ :abs";

pub struct Case {
    pub words: Vec<String>,
    pub inputs: Vec<(&'static str, Array)>,
    /// How far two right answers may differ, relative to the largest value.
    pub tolerance: f64,
    pub is_finite: bool,
}

impl Case {
    pub fn text(&self) -> String {
        let text = self.words.join(" ");
        if !text.contains("OUT") {
            return text;
        }
        let count =
            |words: &[&str]| words.iter().map(|word| text.matches(word).count()).sum::<usize>();
        let open = count(&["MAP", "TIMES", "FOLD", "SCAN"])
            .saturating_sub(count(&["RET", "UNTIL"]) + text.matches("(MAP").count());
        format!("{text}{} OUT last", " RET".repeat(open))
    }

    pub fn inputs(&self) -> Vec<(&'static str, Input)> {
        self.inputs.iter().map(|(name, array)| (*name, array.into())).collect()
    }
}

fn is_loop(words: &str) -> bool {
    ["TIMES", "FOLD", "SCAN"].iter().any(|keyword| words.contains(keyword))
}

fn pick<'a>(rng: &mut Rng, choices: &'a str) -> &'a str {
    rng.choice(choices.split('|').collect::<Vec<_>>()).expect("there are choices")
}

fn expand(rng: &mut Rng, template: &str) -> String {
    let piece = |character| match character {
        '#' => rng.u8(1..5).to_string(),
        '~' => rng.i8(-3..4).to_string(),
        '$' => pick(rng, "x|x|y|y|v|t|w|a|b|p").to_owned(),
        '@' => {
            let operand = pick(rng, OPERANDS);
            expand(rng, operand)
        }
        other => other.to_string(),
    };
    template.chars().map(piece).collect()
}

/// An array with random values under a random layout.
fn array(
    rng: &mut Rng,
    element: ElementType,
    shape: &[usize],
    (density, has_nan): (f32, bool),
) -> Array {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    if rng.u8(..3) == 0 {
        rng.shuffle(&mut order);
    }
    let steps: Vec<isize> =
        shape.iter().map(|_| [1, 1, 1, 1, 1, 1, -1, 2][rng.usize(..8)]).collect();
    let stored: Vec<usize> =
        order.iter().map(|&axis| shape[axis] * steps[axis].unsigned_abs()).collect();
    let mut storage = Array::blank(element, &stored).expect("a small array");
    for slot in storage.storage_mut::<u8>().chunks_mut(element.size()) {
        let whole = if rng.f32() < density { rng.i8(-4..5) } else { 0 };
        let number = match element {
            Bool => Number::Whole((whole & 1).into()),
            _ if element.is_integer() => {
                Number::Whole((if element.is_signed() { whole } else { whole.abs() }).into())
            }
            _ if element.is_complex() => {
                Number::Complex(Complex64::new(whole.into(), (whole % 2).into()))
            }
            _ if has_nan && rng.u8(..20) == 0 => {
                Number::Float([f64::NAN, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..3)])
            }
            _ => Number::Float(f64::from(whole) / 2.0),
        };
        slot.copy_from_slice(Scalar::new(element, number).expect("a small number").bytes());
    }
    let back: Vec<usize> = (0..shape.len())
        .map(|axis| order.iter().position(|&other| other == axis).expect("a permutation"))
        .collect();
    steps
        .iter()
        .enumerate()
        .try_fold(storage.permute(back).expect("a permutation"), |view, (axis, &step)| {
            view.subset(axis, .., step)
        })
        .expect("a subset")
}

/// The program and inputs for a seed. No array has more than about `volume` elements.
pub fn case(seed: u64, volume: usize) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let shape = loop {
        let mut shape: Vec<usize> = (0..[1, 2, 2, 2, 2, 3, 3, 4][rng.usize(..8)])
            .map(|_| LENGTHS[rng.usize(..LENGTHS.len())])
            .collect();
        if shape.len() > 1 && rng.u8(..4) == 0 {
            shape[1] = shape[0];
        }
        if shape.iter().map(|&length| length.max(1)).product::<usize>() <= volume {
            break shape;
        }
    };
    let (last, filling) =
        (shape[shape.len() - 1], ([1.0, 0.5, 0.1][rng.usize(..3)], rng.u8(..6) == 0));
    let types = [&ElementType::ALL[..], &[F32, F32, F64, F64, F64, I64, I32]].concat();
    let main = types[rng.usize(..types.len())];
    let shapes = [
        ("x", shape.clone()),
        ("y", shape.clone()),
        ("v", vec![last]),
        ("t", vec![shape[0]]),
        ("w", vec![last, LENGTHS[rng.usize(..21)]]),
    ];
    let inputs = shapes.map(|(name, shape)| {
        let element = if rng.u8(..4) == 0 { types[rng.usize(..types.len())] } else { main };
        (name, array(rng, element, &shape, filling))
    });
    let mut case =
        Case { words: Vec::new(), inputs: inputs.into(), tolerance: 1e-9, is_finite: !filling.1 };

    let (wanted, mut is_exact) = (rng.usize(1..9), true);
    for _ in 0..60 {
        let template =
            if is_exact && rng.u8(..3) == 0 { pick(rng, ON_EXACT) } else { pick(rng, MOVING) };
        case.words.push(expand(rng, template));
        match attempt(&case, 4 * volume) {
            Some(Ok(results)) => {
                let result = &results[results.len() - 1];
                let parts = || {
                    result.scalars().flat_map(|value| {
                        [value.number().complex().re, value.number().complex().im]
                    })
                };
                if parts().any(|part| part.is_finite() && part.abs() > LARGEST)
                    && !result.element().is_whole()
                {
                    case.words.pop();
                    continue;
                }
                let rounds = [
                    "mean", "var", "std", "norm", "eigen", "solve", "log", "pow", "quantile",
                    "median", "tanh", "soft", "exp", "sin", "cos", "sqrt",
                ];
                is_exact &= !rounds.iter().any(|word| template.contains(word))
                    && parts().all(|part| !part.is_finite() || (part * 64.0).fract() == 0.0);
                case.is_finite &= parts().all(f64::is_finite);
                if matches!(result.element().part(), F16 | F32) {
                    case.tolerance = 2e-3;
                }
                // Huge integers would be rounded by any later float.
                // Which part of a complex number becomes NaN or infinite depends on the order of the work.
                if case.words.len() >= wanted
                    || (result.element().is_complex() && !parts().all(f64::is_finite))
                    || parts().any(|part| part.is_finite() && part.abs() > LARGEST)
                {
                    break;
                }
            }
            // A fault in the last word reaches the result, so everything must report it.
            Some(Err(_))
                if rng.u8(..4) == 0 && case.words.last().is_some_and(|word| !is_loop(word)) =>
            {
                break;
            }
            _ => drop(case.words.pop()),
        }
    }
    case
}

/// The plainest run of a case, unless it does not check or is too large.
fn attempt(case: &Case, volume: usize) -> Option<Outcome> {
    let program = Program::parse(&case.text()).ok()?;
    let (steps, outcome) = program.trace(case.inputs());
    outcome.ok()?;
    let size = |step: &crate::TraceStep| {
        step.auxiliary
            .iter()
            .chain(&step.target.dimensions)
            .map(|dimension| dimension.length.unwrap_or(8).max(1) as f64)
            .product::<f64>()
    };
    steps.iter().all(|step| size(step) <= volume as f64).then_some(())?;
    let result = run(
        &case.text(),
        &super::plain(Options::default().memory(64 * volume as u64 + (1 << 20))),
        case.inputs(),
    );
    (!matches!(&result, Err(error) if error.code() == Code::Memory)).then_some(result)
}

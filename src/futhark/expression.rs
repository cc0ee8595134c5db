//! The Futhark expression for one checked value.
//!
//! Expressions are templates that refer to other values by number, so that `emit` can later decide
//! which values get a name and which are written in place.

use super::helpers;
use crate::array::{Array, Notation};
use crate::check::{Checked, Op, Size, Value, ValueId};
use crate::diagnostic::{Code, Result};
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Binary, Number, Operation, Reducer, Scalar, Unary};
use crate::ops::Reduction;

/// Opens a reference that may be replaced by its expression.
pub const INLINE: char = '\u{1}';
/// Opens a reference that must be a name or a constant.
pub const NAMED: char = '\u{2}';
pub const CLOSE: char = '\u{3}';

pub fn reference(id: ValueId) -> String {
    format!("{INLINE}{id}{CLOSE}")
}

pub fn named(id: ValueId) -> String {
    format!("{NAMED}{id}{CLOSE}")
}

pub fn size(size: Size) -> String {
    match size {
        Size::Known(length) => length.to_string(),
        Size::Of(id) => named(id),
    }
}

pub fn dimensions(shape: &[Size]) -> String {
    shape.iter().map(|&length| format!("[{}]", size(length))).collect()
}

pub fn type_of(value: &Value) -> String {
    format!("{}{}", dimensions(&value.shape), value.element)
}

/// `text`, in parentheses unless it is one name, number or bracketed whole.
pub fn atom(text: &str) -> String {
    let mut depth = 0;
    let is_whole = text.chars().all(|character| {
        let is_bracket = "([)]".contains(character);
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        depth > 0
            || is_bracket
            || character.is_alphanumeric()
            || "_'.".contains(character)
            || [INLINE, NAMED, CLOSE].contains(&character)
    });
    if is_whole && !text.contains("..") { text.into() } else { format!("({text})") }
}

pub fn scalar(value: Scalar) -> String {
    let part = |float| {
        scalar(
            Scalar::new(value.element().part(), Number::Float(float)).expect("a part is a float"),
        )
    };
    match (value.number(), value.element().range()) {
        (Number::Complex(complex), _) => format!("({}, {})", part(complex.re), part(complex.im)),
        (Number::Whole(whole), Some((lowest, _))) if whole == lowest && whole < 0 => {
            format!("{}.lowest", value.element())
        }
        _ => {
            let mut text = String::new();
            Notation::Futhark.write(&mut text, value).expect("a string takes any text");
            text
        }
    }
}

/// A literal in which `write` spells each number.
pub fn literal(array: &Array, write: &dyn Fn(Scalar) -> String) -> String {
    match array.shape().first() {
        None => array.first().map(write).unwrap_or_default(),
        Some(_) if array.is_empty() => {
            let zero = write(Scalar::zero(array.element()));
            array
                .shape()
                .iter()
                .rfold(zero, |inner, length| format!("replicate {length} {}", atom(&inner)))
        }
        Some(&length) => {
            let slices: Vec<String> = (0..length)
                .filter_map(|k| array.project(0, k).ok())
                .map(|slice| literal(&slice, write))
                .collect();
            format!("[{}]", slices.join(", "))
        }
    }
}

/// `\a' -> body` as briefly as it can be written.
fn lambda(parameters: &[&str], body: &str) -> String {
    let applied = format!(" {}", parameters.join(" "));
    match body.strip_suffix(&applied) {
        Some(function)
            if !function.contains('\'')
                && !function.contains(['+', '*', '/', '<', '=', '&', '|'])
                && !function.contains(" -")
                && !function.starts_with("if ") =>
        {
            atom(function)
        }
        _ => format!("(\\{} -> {body})", parameters.join(" ")),
    }
}

/// `body` on each element of arrays whose ranks are given. The shorter ones line up with the bottom.
pub fn each(args: &[(String, usize)], body: &dyn Fn(&[&str]) -> String) -> String {
    let rank = args.iter().map(|arg| arg.1).max().unwrap_or(0);
    if rank == 0 {
        return body(&args.iter().map(|arg| &*arg.0).collect::<Vec<_>>());
    }
    let (mut inner, mut parameters, mut arrays) = (Vec::new(), Vec::new(), String::new());
    for ((text, own), parameter) in args.iter().zip(["a'", "b'", "c'"]) {
        if *own == rank {
            parameters.push(parameter);
            arrays += &format!(" {text}");
            inner.push((parameter.to_owned(), rank - 1));
        } else {
            inner.push((text.replace(INLINE, &NAMED.to_string()), *own));
        }
    }
    format!("{} {}{arrays}", map_name(parameters.len()), lambda(&parameters, &each(&inner, body)))
}

pub fn map_name(arrays: usize) -> String {
    if arrays == 1 { "map".into() } else { format!("map{arrays}") }
}

/// `function` on each lane down the top dimension. If it gives a lane, that goes back on top.
fn lanes(function: &str, array: &str, rank: usize, gives_lane: bool) -> String {
    if rank == 1 {
        return format!("{function} {array}");
    }
    let mapped = format!(
        "map {} (transpose {array})",
        lambda(&["a'"], &lanes(function, "a'", rank - 1, gives_lane))
    );
    if gives_lane { format!("transpose ({mapped})") } else { mapped }
}

/// Brings dimension `depth` to the top, with maps and transposes. Slices are called `slice`.
pub fn roll(array: &str, depth: usize, slice: &str) -> String {
    match depth {
        0 => array.into(),
        1 => format!("transpose {}", atom(array)),
        _ => format!(
            "transpose (map (\\{slice} -> {}) {})",
            roll(slice, depth - 1, slice),
            atom(array)
        ),
    }
}

/// Dimension `k` of the result is dimension `order[k]`.
pub fn permute(array: &str, order: &[usize], slice: &str) -> String {
    let [first, rest @ ..] = order else { return array.into() };
    let rest: Vec<usize> = rest.iter().map(|&from| from - usize::from(from > *first)).collect();
    let rolled = roll(array, *first, slice);
    if rest.is_sorted() {
        rolled
    } else {
        format!("map (\\{slice} -> {}) {}", permute(slice, &rest, slice), atom(&rolled))
    }
}

/// The expression for a value that is not a parameter, a map or a loop.
pub fn expression(checked: &Checked, value: &Value) -> Result<String> {
    let argument = |k: usize| &checked.values[value.args[k]];
    let (a, pinned) =
        value.args.first().map(|&arg| (reference(arg), named(arg))).unwrap_or_default();
    let b = value.args.get(1).map(|&arg| reference(arg)).unwrap_or_default();
    let top = value.shape.first().map(|&length| size(length)).unwrap_or_default();
    let coerced = |text: String| format!("{text} :> {}", type_of(value));
    let (element, rank) = value
        .args
        .first()
        .map_or((value.element, 0), |_| (argument(0).element, argument(0).shape.len()));
    let before = if element.is_float() { format!("{element}_before") } else { "(<)".into() };
    Ok(match value.op {
        Op::Constant(constant) => scalar(constant),
        Op::Literal(number) => literal(&checked.literals[number], &scalar),
        Op::Require(_) => format!("assert {a} true"),
        Op::Coerce => coerced(a),
        Op::Sparse | Op::Dense => a,
        Op::Permute(ref order) => permute(&a, order, "a'"),
        Op::Reverse => format!("reverse {a}"),
        Op::Range { start, step: Size::Known(1) } => {
            coerced(format!("{pinned}[{0}:{0} + {top}]", size(start)))
        }
        Op::Range { start, step } => {
            format!("tabulate {top} (\\i' -> {pinned}[{} + i' * {}])", size(start), size(step))
        }
        Op::Flatten => coerced(format!("flatten {a}")),
        Op::Split => format!(
            "unflatten ({a} :> [{top} * {}]{}{element})",
            size(value.shape[1]),
            dimensions(&value.shape[2..])
        ),
        Op::Windows => {
            format!("tabulate_2d {top} {} (\\i' j' -> {pinned}[i' + j'])", size(value.shape[1]))
        }
        Op::Repeat => format!("replicate {top} {a}"),
        Op::Diagonal => format!("tabulate {top} (\\i' -> {pinned}[i', i'])"),
        Op::Iota => format!("iota {top}"),
        Op::Gather => {
            each(&[(b, argument(1).shape.len())], &|index| format!("{pinned}[{}]", index[0]))
        }
        Op::Put => put(checked, value, &format!("(copy {a})")),
        Op::Concat => coerced(format!("{a} ++ {b}")),
        Op::Positions => coerced(format!("filter (\\i' -> {pinned}[i']) (indices {pinned})")),
        Op::Elementwise(operation) => {
            if let (Operation::Binary(Binary::Ne), F32 | F64, true) = (operation, element, a == b) {
                return Ok(each(&[(a, rank)], &|args| format!("{element}.isnan {}", args[0])));
            }
            let is_number = |&arg: &ValueId| matches!(checked.values[arg].op, Op::Constant(value) if !value.number().complex().is_nan());
            let has_constant = value.args.iter().any(is_number);
            // A checked cast mentions its argument more than once.
            let refer = if rank == 0 && matches!(operation, Operation::Cast(_)) {
                named
            } else {
                reference
            };
            let args: Vec<(String, usize)> = value
                .args
                .iter()
                .map(|&arg| (refer(arg), checked.values[arg].shape.len()))
                .collect();
            each(&args, &|args| {
                elementwise(operation, argument(value.args.len() - 1).element, has_constant, args)
            })
        }
        Op::Reduce(reduction) => lanes(&reducer(checked, reduction, argument(0)), &a, rank, false),
        Op::Scan(reducer) => lanes(&scan(reducer, element), &a, rank, true),
        Op::Identity => format!("tabulate_2d {top} {} (==)", size(value.shape[1])),
        Op::Sort => lanes(&format!("sort_by {before}"), &a, rank, true),
        Op::ArgSort => lanes(&format!("order_by {before}"), &a, rank, true),
        Op::SumBy => {
            let function = match element {
                I64 => "exact_sum_by",
                F64 => "hist (+) 0",
                _ => "hist c128_add (0, 0)",
            };
            lanes(&format!("{function} {top} {}", named(value.args[1])), &a, rank, true)
        }
        Op::Closure => format!("transitive_closure {a}"),
        Op::BooleanProduct => format!("boolean_product {a} {b}"),
        Op::Eigen { .. } | Op::Solve => {
            return Err(value
                .site
                .error(Code::Untranslatable, "has no Futhark form", "here")
                .help("use `dimstack run` without Futhark for this part"));
        }
        Op::Input(_)
        | Op::Dimension(_)
        | Op::Slice(_)
        | Op::Map(_)
        | Op::Carried(..)
        | Op::Loop(_)
        | Op::Final(_)
        | Op::Rounds
        | Op::Collected(_) => unreachable!("`emit` writes {:?} itself", value.op),
    })
}

/// The expression for an [`Op::Put`], which changes `array` in place.
pub fn put(checked: &Checked, value: &Value, array: &str) -> String {
    let (positions, values) = (reference(value.args[1]), reference(value.args[2]));
    if checked.values[value.args[1]].shape.is_empty() {
        format!("{array} with [{positions}] = {values}")
    } else {
        format!("put_each {array} {positions} {values}")
    }
}

fn reducer(checked: &Checked, reduction: Reduction, values: &Value) -> String {
    let element = values.element;
    let is_cast = matches!(values.op, Op::Elementwise(Operation::Cast(_)));
    let source = if is_cast { checked.values[values.args[0]].element } else { element };
    let best = |float: &str, whole: &str| {
        let beats = if element.is_float() { format!("{element}_{float}") } else { whole.into() };
        format!("first_best {beats} {}", scalar(Scalar::zero(element)))
    };
    match (reduction, element) {
        (Reduction::Sum, I64) if source.size() > 2 => "exact_sum".into(),
        (Reduction::Product, I64) => "exact_product".into(),
        (Reduction::Sum, C128) => "reduce_comm c128_add (0, 0)".into(),
        (Reduction::Product, C128) => "reduce_comm c128_mul (1, 0)".into(),
        (Reduction::Sum | Reduction::WrappingSum, _) => format!("{element}.sum"),
        (Reduction::Product | Reduction::WrappingProduct, _) => format!("{element}.product"),
        (Reduction::Min, Bool) => "and".into(),
        (Reduction::Max, Bool) => "or".into(),
        (Reduction::Min, F32 | F64) => format!("reduce_comm {element}_minimum {element}.inf"),
        (Reduction::Max, F32 | F64) => format!("reduce_comm {element}_maximum (-{element}.inf)"),
        (Reduction::Min, _) => format!("{element}.minimum"),
        (Reduction::Max, _) => format!("{element}.maximum"),
        (Reduction::NanMin, _) => format!("reduce_comm {element}.min {element}.nan"),
        (Reduction::NanMax, _) => format!("reduce_comm {element}.max {element}.nan"),
        (Reduction::Mean, _) if source == F32 || source.size() <= 2 => "plain_mean".into(),
        (Reduction::Mean, _) => "careful_mean".into(),
        (Reduction::NanMean, _) => "nan_mean".into(),
        (Reduction::ArgMin, _) => best("lower", "(<)"),
        (Reduction::ArgMax, _) => best("higher", "(>)"),
    }
}

fn scan(reducer: Reducer, element: ElementType) -> String {
    let function = match reducer {
        Reducer::Sum => Binary::Add,
        Reducer::Product => Binary::Mul,
        Reducer::Min => Binary::Minimum,
        Reducer::Max => Binary::Maximum,
        Reducer::NanMin
        | Reducer::NanMax
        | Reducer::Dot
        | Reducer::Distance
        | Reducer::Position => {
            unreachable!("no word scans with {reducer:?}")
        }
    };
    let (operation, total) = (Operation::Binary(function), reducer.running_type(element));
    let merge = lambda(&["a'", "b'"], &elementwise(operation, total, false, &["a'", "b'"]));
    let identity = atom(&scalar(reducer.identity(total)));
    match element {
        // Totals are merged in any order, so only the finished ones can be checked.
        I64 if !reducer.picks() => {
            let wrapping = if reducer == Reducer::Sum { "(+)" } else { "(*)" };
            format!("checked_scan {wrapping} {merge} {identity}")
        }
        _ if total != element => format!("widened_scan {merge} {identity}"),
        _ => format!("scan {merge} {identity}"),
    }
}

fn elementwise(
    operation: Operation,
    element: ElementType,
    has_constant: bool,
    args: &[&str],
) -> String {
    let (a, b, name) = (args[0], args[args.len() - 1], operation.to_string());
    let call = |function: String| format!("{function} {}", args.join(" "));
    let infix = |operator: &str| format!("{a} {operator} {b}");
    match (operation, element) {
        (Operation::Binary(Binary::Complex), _) => format!("({a}, {b})"),
        (Operation::Binary(Binary::RoundWhole), _) => call(format!("{element}_round_whole")),
        (Operation::Select | Operation::Refine, _) => format!("if {a} then {} else {b}", args[1]),
        (Operation::Cast(to), _) => cast(element, to, a),
        (Operation::Wrap(to), _) => format!("{to}.{element} {a}"),
        (Operation::Binary(Binary::Eq | Binary::Ne | Binary::Le), F32 | F64 | C64 | C128)
            if !has_constant =>
        {
            call(format!("{element}_{name}"))
        }
        (Operation::Binary(Binary::Eq), _) => infix("=="),
        (Operation::Binary(Binary::Ne), _) => infix("!="),
        (Operation::Binary(Binary::Lt), _) => infix("<"),
        (Operation::Binary(Binary::Le), _) => infix("<="),
        // A function that has no helper for `c64` is worked out in `c128`, as in the engine.
        (_, C64) if !helpers::exists(&format!("c64_{name}")) => {
            let wide: String = args.iter().map(|arg| format!(" (c64_widened {arg})")).collect();
            format!("c64_narrowed (c128_{name}{wide})")
        }
        (_, C64 | C128) => call(format!("{element}_{name}")),
        (Operation::Binary(Binary::Minimum), Bool) => infix("&&"),
        (Operation::Binary(Binary::Maximum), Bool) => infix("||"),
        (
            Operation::Binary(Binary::Minimum | Binary::Maximum | Binary::Mod)
            | Operation::Unary(Unary::Sign),
            F32 | F64,
        ) => call(format!("{element}_{name}")),
        (Operation::Binary(Binary::Minimum | Binary::Maximum), _) => {
            call(format!("{element}.{}", &name[..3]))
        }
        (Operation::Unary(Unary::Sign), _) => call("i64.sgn".into()),
        (Operation::Binary(Binary::Div | Binary::Quotient), _) => infix("/"),
        (Operation::Binary(_) | Operation::Unary(_), I64)
        | (Operation::Unary(Unary::Fraction), _) => call(format!("checked_{name}")),
        (Operation::Binary(Binary::Add), _) => infix("+"),
        (Operation::Binary(Binary::Sub), _) => infix("-"),
        (Operation::Binary(Binary::Mul), _) => infix("*"),
        // The compiler would take a power of a constant 0 to be 0, whatever the exponent.
        (Operation::Binary(Binary::Pow), _) => format!("opaque {a} ** {b}"),
        (Operation::Binary(_), _) => unreachable!("{name} of {element} has no spelling"),
        (Operation::Unary(Unary::Arg), _) => call(format!("{element}.atan2 0")),
        _ => call(format!("{element}.{name}")),
    }
}

fn cast(from: ElementType, to: ElementType, a: &str) -> String {
    let (part, own) = (to.part(), from.part());
    if to.is_complex() {
        return if from.is_complex() {
            format!("({part}.{own} {a}.0, {part}.{own} {a}.1)")
        } else {
            format!("({a}, 0{part})")
        };
    }
    // Futhark's own conversion truncates on some back ends.
    match (from, to) {
        (F64, F16) => return format!("nearest_f16 {a}"),
        (F32, F16) => return format!("nearest_f16 (f64.f32 {a})"),
        _ => {}
    }
    let mut conditions = Vec::new();
    match (to.range(), from.range()) {
        (Some((lowest, highest)), Some(own)) => {
            conditions.extend((own.0 < lowest).then(|| format!("{a} >= {lowest}")));
            conditions.extend((own.1 > highest).then(|| format!("{a} <= {highest}")));
        }
        (Some((lowest, highest)), None) => {
            conditions.push(format!("{from}.ceil {a} >= {lowest}.0 && {a} < {}.0", highest + 1))
        }
        _ => {}
    }
    // Futhark turns a float into an unsigned integer by way of the signed type of the same width.
    let converted = match to {
        U64 if from.is_float() => format!("{from}_to_u64 {a}"),
        U8 | U16 | U32 if from.is_float() => format!("{to}.i64 (i64.{from} {a})"),
        _ => format!("{to}.{from} {a}"),
    };
    if conditions.is_empty() {
        converted
    } else {
        format!("assert ({}) (opaque ({converted}))", conditions.join(" && "))
    }
}

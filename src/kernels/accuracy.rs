//! Holds the vector functions to 4 units in the last place, on every instruction set.

use super::{Binary, Block, Element, Isa, Operation, Plane, Scalar, Unary};

type Exact = fn(f64) -> f64;

const FUNCTIONS: [(Unary, Exact); 8] = [
    (Unary::Exp, f64::exp),
    (Unary::Log, f64::ln),
    (Unary::Log2, f64::log2),
    (Unary::Log10, f64::log10),
    (Unary::Log1p, f64::ln_1p),
    (Unary::Tanh, f64::tanh),
    (Unary::Sin, f64::sin),
    (Unary::Cos, f64::cos),
];

fn apply<T: Element>(function: Unary, isa: Isa, values: &[T]) -> Vec<T> {
    let mut results = values.to_vec();
    let [out, from] =
        [results.as_mut_ptr(), values.as_ptr().cast_mut()].map(|start| Plane::vector(start.cast()));
    // SAFETY: both vectors hold that many elements, and are not the same.
    unsafe { function.kernel(isa, T::TYPE).run(&Block::new(1, values.len(), out, &[from])) };
    results
}

/// The edges of each function's range, and values of every size.
fn arguments() -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let edges = [
        0.0,
        1.0,
        5e-324,
        1e-45,
        88.722_83,
        103.9,
        709.782_712_893_384,
        745.1,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut values = edges.to_vec();
    for turns in 1..2000 {
        values.extend([
            f64::from_bits(rng.u64(..)),
            f32::from_bits(rng.u32(..)).into(),
            rng.f64() * 2.0,
            rng.f64() * 750.0,
        ]);
        values.push(f64::from(turns * 317) * std::f64::consts::FRAC_PI_2);
    }
    values.into_iter().flat_map(|value| [value, -value]).collect()
}

macro_rules! accuracy {
    ($name:ident, $T:ty) => {
        #[test]
        fn $name() {
            let values: Vec<$T> = arguments().into_iter().map(|value| value as $T).collect();
            for (function, exact) in FUNCTIONS {
                for isa in Isa::available() {
                    for (&x, got) in values.iter().zip(apply(function, isa, &values)) {
                        let want = exact(x.into()) as $T;
                        // The standard library's result may itself be one unit off.
                        let is_close = got == want || got.to_bits().abs_diff(want.to_bits()) <= 3;
                        assert!(
                            if want.is_nan() { got.is_nan() } else { is_close },
                            "{function:?}({x:e}) is {got:e}, not {want:e}, with {isa:?}"
                        );
                    }
                }
            }
        }
    };
}

accuracy!(single, f32);
accuracy!(double, f64);

#[test]
fn powers_of_singles() {
    let sizes = [0.0, 1e-45, 0.5, 1.0, 1.5, 2.0, 3.0, 10.0, 77.0, 1e30, f32::INFINITY, f32::NAN];
    let values = || sizes.into_iter().flat_map(|size| [size, -size]);
    for (a, b) in values().flat_map(|a| values().map(move |b| (a, b))) {
        let got = Operation::Binary(Binary::Pow).evaluate(Isa::best(), &[a.into(), b.into()]);
        let want = f64::from(a).powf(b.into()) as f32;
        assert_eq!(got.unwrap().to_string(), Scalar::from(want).to_string(), "{a} to the {b}");
    }
}

#[test]
fn powers_of_doubles_are_within_one_unit_and_exact_where_they_can_be() {
    let mut rng = fastrand::Rng::with_seed(2);
    let sizes = [0.0, 5e-324, 0.5, 1.0, 1.5, 2.0, 3.0, 1074.0, 1e300, f64::INFINITY, f64::NAN];
    let edges = || sizes.into_iter().flat_map(|size| [size, -size]);
    let mut pairs: Vec<_> = edges().flat_map(|a| edges().map(move |b| (a, b))).collect();
    // Results of every size, from bases of every size.
    let bases = arguments().into_iter().map(f64::abs);
    pairs.extend(bases.map(|a| (a, (rng.f64() * 1460.0 - 750.0) / a.ln())));
    for isa in Isa::available() {
        let power = |a: f64, b: f64| -> f64 {
            Operation::Binary(Binary::Pow)
                .evaluate(isa, &[a.into(), b.into()])
                .unwrap()
                .get()
                .unwrap()
        };
        for &(a, b) in &pairs {
            let (got, want) = (power(a, b), a.powf(b));
            let is_close = got.to_bits().abs_diff(want.to_bits()) <= 1;
            assert!(
                if want.is_nan() { got.is_nan() } else { is_close },
                "{a:e} to the {b:e} is {got:e}"
            );
        }
        for (base, exponent) in
            (2..400u64).flat_map(|base| (1..54).map(move |exponent| (base, exponent)))
        {
            if let Some(exact) = base.checked_pow(exponent).filter(|&exact| exact <= 1 << 53) {
                assert_eq!(power(base as f64, exponent.into()), exact as f64);
                assert_eq!(power((base * base) as f64, f64::from(exponent) / 2.0), exact as f64);
            }
        }
    }
}

#[test]
fn magnitudes_of_complex_numbers() {
    let values = arguments();
    for (&re, &im) in values.iter().zip(&values[2..]).chain(values.iter().zip(&values[8..])) {
        let magnitude =
            |value: Scalar| Operation::Unary(Unary::Abs).evaluate(Isa::best(), &[value]).unwrap();
        let (double, single) =
            (crate::Complex64::new(re, im), crate::Complex32::new(re as f32, im as f32));
        let (got, want) = (magnitude(double.into()).get::<f64>().unwrap(), re.hypot(im));
        assert!(
            got.to_bits().abs_diff(want.to_bits()) <= 1 || (got.is_nan() && want.is_nan()),
            "{double:e}"
        );
        let (got, want) =
            (magnitude(single.into()).get::<f32>().unwrap(), single.re.hypot(single.im));
        assert!(
            got.to_bits().abs_diff(want.to_bits()) <= 1 || (got.is_nan() && want.is_nan()),
            "{single:e}"
        );
    }
}

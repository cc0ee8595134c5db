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

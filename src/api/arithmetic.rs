//! Arithmetic on arrays. Each method runs a small program, so it has the language's rules and speed.

use super::{Input, Program};
use crate::array::Array;
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Scalar};
use crate::syntax::Type;
use crate::value::Value;

/// Runs a program that is parsed only once.
macro_rules! run {
    ($text:literal $(, $name:ident = $input:expr)*) => {{
        static PROGRAM: std::sync::LazyLock<$crate::Program> =
            std::sync::LazyLock::new(|| $crate::Program::parse($text).expect("a valid program"));
        PROGRAM.run([$((stringify!($name), $crate::Input::from($input))),*]).and_then($crate::Outputs::into_value)
    }};
}

pub(super) use run;

fn apply(text: &str, array: &Array) -> Result<Array> {
    Program::parse(text)?.run([("x", array)])?.into_array()
}

pub(super) fn only(value: Value) -> Result<Scalar> {
    Ok(value.to_array()?.first().expect("a reduction of a vector is a scalar"))
}

impl Array {
    /// A row-major array with the same values and storage of its own.
    pub fn deep_copy(&self) -> Result<Self> {
        let copy = run!("", x = self)?.to_array()?;
        if copy.shares_storage(self) {
            copy.copied_to(crate::Order::RowMajor)
        } else {
            Ok(copy.into_original())
        }
    }

    /// The same values in a type that holds every value of this array's type.
    ///
    /// ```
    /// use dimstack::{Array, ElementType};
    ///
    /// let pixels = Array::from(vec![200u8, 255]);
    /// assert_eq!(pixels.widen(ElementType::F32)?.to_vec::<f32>()?, [200.0, 255.0]);
    /// assert!(pixels.widen(ElementType::I8).is_err());
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn widen(&self, element: ElementType) -> Result<Self> {
        if !element.holds(self.element()) {
            return Err(Error::new(
                Code::ElementType,
                format!("{element} does not hold every {}", self.element()),
            ));
        }
        apply(&format!(":{element}"), self)
    }

    /// The elementwise sum, as `:add` gives it.
    ///
    /// ```
    /// let sum = dimstack::Array::from(vec![200u8, 255]).add(100u8)?;
    /// assert_eq!(sum.to_vec::<i64>()?, [300, 355]);
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn add(&self, other: impl Into<Input>) -> Result<Self> {
        run!(":add(y)", x = self, y = other.into())?.to_array()
    }

    /// The array times a factor, as `:mul` gives it.
    pub fn scale(&self, factor: impl Into<Input>) -> Result<Self> {
        run!(":mul(y)", x = self, y = factor.into())?.to_array()
    }

    /// The nearest integers, halves to even, as `i64`.
    pub fn round(&self) -> Result<Self> {
        run!(":round :i64", x = self)?.to_array()
    }

    /// The array rounded to `digits` decimal places, as `:round(digits)` gives it.
    pub fn round_to(&self, digits: i32) -> Result<Self> {
        run!(":round(y)", x = self, y = digits)?.to_array()
    }

    /// [`Array::add`] that keeps this array's type and shape. It refuses a wider operand, changes
    /// nothing if a value does not fit, and never changes what another holder of the storage sees.
    ///
    /// ```
    /// let mut array = dimstack::Array::from(vec![1.0f32, 2.0]);
    /// let before = array.clone();
    /// array.add_in_place(0.5f32)?;
    /// assert_eq!((array.to_string(), before.to_string()), ("[1.5, 2.5]".into(), "[1.0, 2.0]".into()));
    /// assert!(array.add_in_place(0.5f64).is_err());
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn add_in_place(&mut self, other: impl Into<Input>) -> Result<()> {
        self.update(":add(y)", other.into())
    }

    /// [`Array::scale`] in place, under the rules of [`Array::add_in_place`].
    pub fn scale_in_place(&mut self, factor: impl Into<Input>) -> Result<()> {
        self.update(":mul(y)", factor.into())
    }

    /// Rounds to whole numbers, and keeps the type.
    pub fn round_in_place(&mut self) -> Result<()> {
        *self = run!(":round", x = &*self)?.to_array()?;
        Ok(())
    }

    /// [`Array::round_to`] that keeps the type.
    pub fn round_to_in_place(&mut self, digits: i32) -> Result<()> {
        *self = apply(&format!(":{}", self.element()), &self.round_to(digits)?)?;
        Ok(())
    }

    fn update(&mut self, words: &str, operand: Input) -> Result<()> {
        let (own, other): (ElementType, Type) = (self.element(), operand.ty());
        let is_narrow = own.holds(other.element)
            || (other.element.is_whole() && !own.is_whole())
            || (other.weak && own.widest().holds(other.element));
        if !is_narrow || other.dimensions.len() > self.rank() {
            let message = format!(
                "{other} is too wide to be combined in place with {}",
                Type::new(own, self.shape())
            );
            return Err(Error::new(Code::ElementType, message)
                .help("use the method that returns a new array"));
        }
        *self = Program::parse(&format!("{words} :{own}"))?
            .run([("x", Input::from(&*self)), ("y", operand)])?
            .into_array()?;
        Ok(())
    }

    /// The elements as a matrix, in the order of their storage.
    fn elements(&self) -> Result<Self> {
        let rising = self.view(self.layout().rising());
        match rising.rank() {
            2 => Ok(rising),
            _ => Ok(run!("", x = rising)?.to_array()?.reshaped(&[1, self.len()])),
        }
    }

    /// The sum of all elements, as `:sum` gives it.
    ///
    /// ```
    /// let matrix = dimstack::Array::from_nested(&[[1, 2], [3, 4]])?;
    /// assert_eq!(matrix.sum()?.get(), Some(10i64));
    /// assert_eq!(matrix.mean()?.get(), Some(2.5));
    /// assert_eq!((matrix.min()?.get(), matrix.max()?.get()), (Some(1), Some(4)));
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn sum(&self) -> Result<Scalar> {
        only(run!(":flatten :sum", x = self.elements()?)?)
    }

    /// The mean of all elements.
    pub fn mean(&self) -> Result<Scalar> {
        only(run!(":flatten :mean", x = self.elements()?)?)
    }

    /// The least element. NaN wins, and an empty array has none.
    pub fn min(&self) -> Result<Scalar> {
        only(run!(":flatten :min", x = self.elements()?)?)
    }

    /// The greatest element. NaN wins, and an empty array has none.
    pub fn max(&self) -> Result<Scalar> {
        only(run!(":flatten :max", x = self.elements()?)?)
    }
}

//! Futhark's own names, such as `:i32.sum` and `:f64.i32`.

use crate::kernels::{ElementType, Unary};
use crate::ops::Reduction;

/// A function of one of Futhark's numeric modules.
#[derive(Clone, Copy, Debug)]
pub struct Native {
    pub module: ElementType,
    pub kind: NativeKind,
}

#[derive(Clone, Copy, Debug)]
pub enum NativeKind {
    /// Takes a vector.
    Reduce(Reduction),
    /// Takes a scalar.
    Unary(Unary),
    /// Takes a scalar of this type.
    From(ElementType),
}

impl Native {
    const FUNCTIONS: [(&str, NativeKind); 9] = [
        ("sum", NativeKind::Reduce(Reduction::WrappingSum)),
        ("product", NativeKind::Reduce(Reduction::WrappingProduct)),
        ("minimum", NativeKind::Reduce(Reduction::NanMin)),
        ("maximum", NativeKind::Reduce(Reduction::NanMax)),
        ("abs", NativeKind::Unary(Unary::Abs)),
        ("neg", NativeKind::Unary(Unary::Neg)),
        ("sqrt", NativeKind::Unary(Unary::Sqrt)),
        ("exp", NativeKind::Unary(Unary::Exp)),
        ("log", NativeKind::Unary(Unary::Log)),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let numeric = |name| {
            ElementType::all_portable().find(|element| {
                element.name() == name && (element.is_integer() || element.is_float())
            })
        };
        let (module, function) = name.split_once('.')?;
        let module = numeric(module)?;
        let kind = match Self::FUNCTIONS.iter().find(|(name, _)| *name == function) {
            Some((_, NativeKind::Unary(Unary::Sqrt | Unary::Exp | Unary::Log)))
                if !module.is_float() =>
            {
                return None;
            }
            Some(&(_, kind)) => kind,
            None => NativeKind::From(numeric(function)?),
        };
        Some(Self { module, kind })
    }

    /// Every name, for suggestions.
    pub fn names() -> impl Iterator<Item = String> {
        let functions = Self::FUNCTIONS
            .map(|(name, _)| name)
            .into_iter()
            .chain(ElementType::ALL.map(ElementType::name));
        let names = functions
            .flat_map(|function| ElementType::ALL.map(|module| format!("{module}.{function}")));
        names.filter(|name| Self::named(name).is_some())
    }
}

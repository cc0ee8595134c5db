//! What a program gives.

use std::fmt;

use super::Value;
use crate::array::Array;
use crate::diagnostic::{Code, Error, Result};

/// A program's results: the one that it ends with, or those that it names with `OUT`, in order.
#[derive(Clone, Debug)]
pub struct Outputs(Vec<(Option<String>, Value)>);

impl Outputs {
    /// The results, each with its name if it has one.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Option<&str>, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_deref(), value))
    }

    /// The result with this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|result| result.0 == Some(name)).map(|result| result.1)
    }

    /// The only result.
    pub fn into_value(mut self) -> Result<Value> {
        if self.0.len() == 1 {
            return Ok(self.0.remove(0).1);
        }
        let error = Error::new(Code::Input, format!("there are {} results", self.0.len()));
        Err(error.maybe_help((self.0.len() > 1).then(|| "pick one by its name".into())))
    }

    /// The only result, as a dense array.
    pub fn into_array(self) -> Result<Array> {
        self.into_value()?.to_array()
    }
}

impl FromIterator<(Option<String>, Value)> for Outputs {
    fn from_iter<I: IntoIterator<Item = (Option<String>, Value)>>(results: I) -> Self {
        Self(results.into_iter().collect())
    }
}

/// One result without a name.
impl<T: Into<Value>> From<T> for Outputs {
    fn from(value: T) -> Self {
        Self(vec![(None, value.into())])
    }
}

/// A line for each result: a literal, after `name = ` if it has a name.
impl fmt::Display for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (name, value)) in self.iter().enumerate() {
            f.write_str(if position > 0 { "\n" } else { "" })?;
            name.iter().try_for_each(|name| write!(f, "{name} = "))?;
            value.fmt(f)?;
        }
        Ok(())
    }
}

//! What `Loader(collate=...)` takes.

mod erased;
mod images;
mod objects;
mod recipe;
mod stack;
mod steps;
mod text;
mod tree;
mod tuple;

pub use erased::AnyCollator;
pub use images::Images;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyList, PyTuple, PyType};
pub use recipe::Recipe;
pub use stack::Stack;
pub use steps::Step;
pub use text::{Packing, Padding, Tokens};

use crate::error::refusal;
use crate::interpreter::Function;
use crate::manner::Manner;

/// Collates a table's rows into `features` and `labels`, and any `categories`, `targets` and `missing`.
#[pyclass(frozen, module = "batchline")]
pub struct Features;

#[pymethods]
impl Features {
    #[new]
    fn new() -> Self {
        Self
    }
}

pub fn collator(given: &Bound<'_, PyAny>, manner: &Manner) -> PyResult<AnyCollator> {
    Ok(if given.is_none() || given.is(given.py().get_type::<PyList>()) {
        objects::list(manner)
    } else if let Ok(images) = given.cast::<Images>() {
        images.get().erase(manner)?
    } else if let Ok(recipe) = given.cast::<Recipe>() {
        recipe.get().erase(manner)
    } else if let Ok(tokens) = given.cast::<Tokens>() {
        tokens.get().erase(manner)
    } else if let Ok(padding) = given.cast::<Padding>() {
        padding.get().erase(manner)
    } else if let Ok(packing) = given.cast::<Packing>() {
        packing.get().erase(manner)
    } else if let Ok(stack) = given.cast::<Stack>() {
        stack.get().erase(manner)
    } else if given.is_instance_of::<Features>() {
        AnyCollator::on_host(batchline::table::Features::new(), manner)
    } else if let Ok(parts) = given.cast::<PyTuple>() {
        let parts = parts.iter().map(|part| collator(&part, manner));
        tuple::tuple(&parts.collect::<PyResult<Vec<_>>>()?, &manner.turns)?
    } else if let Ok(class) = given.cast::<PyType>()
        && class.module()? == "batchline"
    {
        return Err(refusal(format!("`collate` takes a {0}, not the class {0}", class.name()?)));
    } else if given.is_instance_of::<PyCFunction>()
        && let name = given.getattr("__qualname__")?.to_string()
        && (name.starts_with("Images.") || name.starts_with("Recipe."))
    {
        return Err(refusal(format!("`collate` takes what `{name}(...)` returns, so call it")));
    } else {
        objects::with_function(Function::new("`collate`", given.clone())?, manner)
    })
}

//! What a request makes of an object, as pure functions.

pub(crate) mod admission;
pub(crate) mod apply;
mod builtin;
pub(crate) mod deletion;
mod field_set;
pub(crate) mod managers;
mod metadata;
pub(crate) mod patch;
pub(crate) mod scale;
pub(crate) mod selector;
mod strategic;

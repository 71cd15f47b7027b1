//! References from one object to another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LocalReference {
    /// Its name.
    pub name: String,
}

impl LocalReference {
    /// The name in `reference`, unless there is none or it is empty.
    pub fn name_in(reference: &Option<Self>) -> Option<&str> {
        reference.as_ref().map(|reference| reference.name.as_str()).filter(|name| !name.is_empty())
    }
}

/// An object in any namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reference {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
}

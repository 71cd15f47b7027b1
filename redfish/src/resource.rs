//! A Redfish resource, read leniently: a property of the wrong type counts as absent.

use serde_json::Value;
use url::Url;

use crate::secrets::printable;

#[derive(Clone)]
pub(crate) struct Resource {
    pub(crate) url: Url,
    pub(crate) body: Value,
    pub(crate) etag: Option<String>,
}

impl Resource {
    /// The value at a JSON pointer, or null.
    pub(crate) fn at(&self, pointer: &str) -> &Value {
        self.body.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// A string that is not blank, fit to be shown.
    pub(crate) fn text(&self, pointer: &str) -> Option<String> {
        self.at(pointer).as_str().map(printable).filter(|text| !text.trim().is_empty())
    }

    pub(crate) fn link(&self, pointer: &str) -> Option<&str> {
        link(self.at(pointer))
    }

    pub(crate) fn links(&self, pointer: &str) -> Vec<String> {
        list(self.at(pointer)).iter().filter_map(link).map(str::to_owned).collect()
    }

    /// The action whose name ends so, wherever the vendor put it.
    pub(crate) fn action(&self, name: &str) -> Option<&Value> {
        ["/Actions", "/Oem"].into_iter().find_map(|pointer| find_action(self.at(pointer), name))
    }

    pub(crate) fn target(&self, action: &str) -> Option<&str> {
        self.action(action)?["target"].as_str()
    }

    pub(crate) fn path(&self) -> &str {
        self.url.path()
    }
}

fn find_action<'a>(within: &'a Value, name: &str) -> Option<&'a Value> {
    let fields = within.as_object()?;
    let here =
        fields.iter().find(|(key, action)| key.ends_with(name) && action["target"].is_string());
    here.map(|(_, action)| action)
        .or_else(|| fields.values().find_map(|nested| find_action(nested, name)))
}

fn link(value: &Value) -> Option<&str> {
    value["@odata.id"].as_str().filter(|link| !link.is_empty())
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The values that a BMC lists for a property. One that lists none is taken to allow any.
#[derive(Clone, Default)]
pub(crate) struct Allowed(Vec<String>);

impl Allowed {
    pub(crate) fn from_list(values: &Value) -> Self {
        Self(list(values).iter().filter_map(Value::as_str).map(printable).collect())
    }

    pub(crate) fn of(owner: &Value, property: &str) -> Self {
        Self::from_list(&owner[format!("{property}@Redfish.AllowableValues")])
    }

    pub(crate) fn is_unstated(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn lists(&self, value: &str) -> bool {
        self.0.iter().any(|listed| listed == value)
    }

    pub(crate) fn permits(&self, value: &str) -> bool {
        self.is_unstated() || self.lists(value)
    }
}

impl std::fmt::Display for Allowed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&printable(&self.0.join(", ")))
    }
}

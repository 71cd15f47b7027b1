//! Structural OpenAPI schemas: pruning, defaulting and validation.

mod formats;
mod typed;
mod validate;

use std::collections::BTreeMap;
use std::fmt;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::failure::MAX_CAUSES;

pub(crate) use formats::decode_base64;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Schema {
    pub r#type: Option<Type>,
    pub format: String,
    pub properties: BTreeMap<String, Schema>,
    additional_properties: Option<Additional>,
    pub items: Option<Box<Schema>>,
    pub default: Value,
    nullable: bool,
    required: Vec<String>,
    r#enum: Vec<Value>,
    pattern: Option<Pattern>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    exclusive_minimum: bool,
    exclusive_maximum: bool,
    multiple_of: Option<f64>,
    min_length: Option<usize>,
    max_length: Option<usize>,
    min_items: Option<usize>,
    max_items: Option<usize>,
    min_properties: Option<usize>,
    max_properties: Option<usize>,
    all_of: Vec<Schema>,
    any_of: Vec<Schema>,
    one_of: Vec<Schema>,
    not: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserve_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    embedded_resource: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    int_or_string: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_map_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type")]
    pub map_type: String,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    pub patch_strategy: String,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    pub patch_merge_key: Option<String>,
    #[serde(rename = "x-kubernetes-validations", deserialize_with = "refuse_rules")]
    _rules: (),
    #[serde(rename = "x-protobuf")]
    pub protobuf_field: Option<u64>,
    #[serde(rename = "x-micro-time")]
    pub micro_time: bool,
}

/// A rule that was accepted and not enforced would let in objects that a cluster refuses.
fn refuse_rules<'de, D: serde::Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(serde::de::Error::custom("x-kubernetes-validations (CEL rules) are not supported"))
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Additional(Option<Box<Schema>>);

impl TryFrom<Value> for Additional {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> serde_json::Result<Self> {
        Ok(Self(match value {
            Value::Bool(allowed) => {
                allowed.then(|| Box::new(Schema { nullable: true, ..Schema::default() }))
            }
            schema => Some(Box::new(Schema::compile(&schema)?)),
        }))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern {
    source: String,
    regex: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, regex::Error> {
        // Go's classes are ASCII, where this engine's take in all of Unicode.
        let (mut ascii, mut characters) = (String::new(), source.chars());
        while let Some(character) = characters.next() {
            match (character, (character == '\\').then(|| characters.next()).flatten()) {
                (_, Some('d')) => ascii.push_str("[0-9]"),
                (_, Some('D')) => ascii.push_str("[^0-9]"),
                (_, Some('w')) => ascii.push_str("[0-9A-Za-z_]"),
                (_, Some('W')) => ascii.push_str("[^0-9A-Za-z_]"),
                (_, Some('s')) => ascii.push_str(r"[\t\n\f\r ]"),
                (_, Some('S')) => ascii.push_str(r"[^\t\n\f\r ]"),
                (_, escaped) => ascii.extend([character].into_iter().chain(escaped)),
            }
        }
        Ok(Self { regex: Regex::new(&ascii)?, source })
    }
}

/// Where a value is in its object; only turned into text when something is wrong there.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Root,
    Field(&'a Place<'a>, &'a str),
    Index(&'a Place<'a>, usize),
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Root => Ok(()),
            Place::Field(Place::Root, name) => f.write_str(name),
            Place::Field(parent, name) => write!(f, "{parent}.{name}"),
            Place::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

impl Schema {
    pub fn compile(source: &Value) -> serde_json::Result<Self> {
        Self::deserialize(source)
    }

    /// The schema of a map's values.
    pub fn values(&self) -> Option<&Schema> {
        self.additional_properties.as_ref()?.0.as_deref()
    }

    pub fn field(&self, name: &str) -> Option<&Schema> {
        self.properties.get(name).or_else(|| self.values())
    }

    /// The fields that tell a list's items apart, of which a set has none. `None` is a list that is one value.
    pub fn list_keys(&self) -> Option<&[String]> {
        match self.list_type.as_str() {
            "map" | "set" => Some(&self.list_map_keys),
            _ => (self.patch_strategy == "merge").then_some(self.patch_merge_key.as_slice()),
        }
    }

    /// Drops unknown fields, noting them in `unknown`, and nulls that are not allowed; then fills in defaults.
    pub fn normalize(&self, value: &mut Value, place: Place, unknown: &mut Vec<String>) {
        if value.is_null() && !self.nullable {
            *value = self.default.clone();
        }
        match value {
            Value::Object(map) if self.r#type.is_none_or(|wanted| wanted == Type::Object) => {
                for (name, schema) in &self.properties {
                    if !schema.default.is_null() && !map.contains_key(name) {
                        map.insert(name.clone(), schema.default.clone());
                    }
                }
                map.retain(|name, child| {
                    self.keeps_field(name, child, Place::Field(&place, name), unknown)
                });
            }
            Value::Array(list) => {
                let Some(schema) = &self.items else { return };
                for (index, item) in list.iter_mut().enumerate() {
                    schema.normalize(item, Place::Index(&place, index), unknown);
                }
            }
            // Go reads 2.0 as a number that it writes back as 2.
            Value::Number(number) if number.is_f64() => {
                if let Some(whole) =
                    number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15)
                {
                    *value = (whole as i64).into();
                }
            }
            _ => {}
        }
    }

    fn keeps_field(
        &self,
        name: &str,
        value: &mut Value,
        place: Place,
        unknown: &mut Vec<String>,
    ) -> bool {
        if let Some(schema) = self.field(name) {
            schema.normalize(value, place, unknown);
            return schema.nullable || !value.is_null();
        }
        let standard = self.embedded_resource && matches!(name, "apiVersion" | "kind" | "metadata");
        let kept = standard || self.preserve_unknown_fields;
        if !kept && unknown.len() < MAX_CAUSES {
            unknown.push(place.to_string());
        }
        kept
    }
}

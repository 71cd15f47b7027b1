//! Checks a value against its schema, in kube-apiserver's words.

use std::collections::HashSet;

use serde_json::Value;

use super::{Place, Schema, Type, formats};
use crate::failure::{Cause, MAX_CAUSES, shown};

impl Schema {
    /// A value equal to `old` is not checked, so that a schema made stricter does not freeze stored objects.
    pub fn validate(
        &self,
        value: &Value,
        old: Option<&Value>,
        place: Place,
        causes: &mut Vec<Cause>,
    ) {
        if old == Some(value) || (value.is_null() && self.nullable) || causes.len() >= MAX_CAUSES {
            return;
        }
        if let Some(wanted) = self.other_type_wanted(value) {
            return causes.push(wrong_type(place, wanted, type_name(value)));
        }
        match value {
            Value::String(text) => causes.extend(self.check_string(text, place)),
            Value::Number(_) => causes.extend(self.check_number(value, place)),
            Value::Array(list) => self.check_list(list, old, place, causes),
            Value::Object(map) => {
                causes.extend(check_count(
                    map.len(),
                    self.min_properties,
                    self.max_properties,
                    "properties",
                    place,
                ));
                for (name, child) in map {
                    if let Some(schema) = self.field(name) {
                        schema.validate(
                            child,
                            old.and_then(|old| old.get(name)),
                            Place::Field(&place, name),
                            causes,
                        );
                    }
                }
                let missing = self.required.iter().filter(|name| !map.contains_key(*name));
                causes.extend(missing.map(|name| Cause::required(Place::Field(&place, name), "")));
            }
            Value::Null | Value::Bool(_) => {}
        }
        if !self.r#enum.is_empty() && !self.r#enum.contains(value) {
            causes.push(Cause::unsupported(place, value, &self.r#enum));
        }
        self.check_alternatives(value, place, causes);
    }

    pub(super) fn other_type_wanted(&self, value: &Value) -> Option<&'static str> {
        let (fits, name) = match self.r#type {
            _ if self.int_or_string => (value.is_i64() || value.is_string(), "integer,string"),
            Some(Type::Object) => (value.is_object(), "object"),
            Some(Type::Array) => (value.is_array(), "array"),
            Some(Type::String) => (value.is_string(), "string"),
            Some(Type::Integer) => (value.is_i64(), "integer"),
            Some(Type::Number) => (value.is_number(), "number"),
            Some(Type::Boolean) => (value.is_boolean(), "boolean"),
            None => return None,
        };
        (!fits).then_some(name)
    }

    fn check_string(&self, text: &str, place: Place) -> Option<Cause> {
        let invalid = |why: String| {
            Some(Cause::invalid(place, text, format!("{place} in body should {why}")))
        };
        if let Some(max) = self.max_length.filter(|max| text.chars().count() > *max) {
            return Some(Cause::too_long(place, max));
        }
        if let Some(min) = self.min_length.filter(|min| text.chars().count() < *min) {
            return invalid(format!("be at least {min} chars long"));
        }
        if let Some(pattern) = self.pattern.as_ref().filter(|pattern| !pattern.regex.is_match(text))
        {
            return invalid(format!("match '{}'", pattern.source));
        }
        (!formats::matches(&self.format, text)).then(|| wrong_type(place, &self.format, text))
    }

    fn check_number(&self, value: &Value, place: Place) -> Option<Cause> {
        let number = value.as_f64()?;
        let invalid = |why: String| {
            Some(Cause::invalid(place, value.clone(), format!("{place} in body {why}")))
        };
        let or_equal = |exclusive| if exclusive { "" } else { " or equal to" };
        if let Some(min) =
            self.minimum.filter(|min| number < *min || (self.exclusive_minimum && number == *min))
        {
            return invalid(format!(
                "should be greater than{} {min}",
                or_equal(self.exclusive_minimum)
            ));
        }
        if let Some(max) =
            self.maximum.filter(|max| number > *max || (self.exclusive_maximum && number == *max))
        {
            return invalid(format!(
                "should be less than{} {max}",
                or_equal(self.exclusive_maximum)
            ));
        }
        if let Some(step) =
            self.multiple_of.filter(|step| (number / step - (number / step).round()).abs() > 1e-9)
        {
            return invalid(format!("should be a multiple of {step}"));
        }
        if self.format == "int32"
            && value.as_i64().is_some_and(|number| i32::try_from(number).is_err())
        {
            return invalid("must be of type integer with format int32".into());
        }
        None
    }

    fn check_list(
        &self,
        list: &[Value],
        old: Option<&Value>,
        place: Place,
        causes: &mut Vec<Cause>,
    ) {
        causes.extend(check_count(list.len(), self.min_items, self.max_items, "items", place));
        let mut seen = HashSet::new();
        for (index, item) in list.iter().enumerate() {
            let place = Place::Index(&place, index);
            if let Some(schema) = &self.items {
                let old_item =
                    old.and_then(|old| old.get(index)).filter(|_| self.list_type == "map");
                schema.validate(item, old_item, place, causes);
            }
            let identity = match self.list_type.as_str() {
                "set" => item.clone(),
                "map" => self
                    .list_map_keys
                    .iter()
                    .filter_map(|key| Some((key, item.get(key)?.clone())))
                    .collect(),
                _ => continue,
            };
            if let Some(twin) = seen.replace(identity).filter(|_| causes.len() < MAX_CAUSES) {
                causes.push(Cause::new(
                    "FieldValueDuplicate",
                    place,
                    format!("Duplicate value: {}", shown(&twin)),
                ));
            }
        }
    }

    fn check_alternatives(&self, value: &Value, place: Place, causes: &mut Vec<Cause>) {
        let accepts = |schema: &Schema| {
            let mut found = Vec::new();
            schema.validate(value, None, place, &mut found);
            found.is_empty()
        };
        for schema in &self.all_of {
            schema.validate(value, None, place, causes);
        }
        let rules = [
            (
                self.any_of.is_empty() || self.any_of.iter().any(accepts),
                "validate at least one schema (anyOf)",
            ),
            (
                self.one_of.is_empty()
                    || self.one_of.iter().filter(|schema| accepts(schema)).count() == 1,
                "validate one and only one schema (oneOf)",
            ),
            (!self.not.as_deref().is_some_and(accepts), "not validate the schema (not)"),
        ];
        for (_, rule) in rules.into_iter().filter(|(holds, _)| !holds) {
            causes.push(Cause::invalid(place, "", format!("\"{place}\" must {rule}")));
        }
    }
}

fn check_count(
    count: usize,
    min: Option<usize>,
    max: Option<usize>,
    unit: &str,
    place: Place,
) -> Option<Cause> {
    if let Some(max) = max.filter(|max| count > *max) {
        let unit = if max == 1 { "item" } else { "items" };
        return Some(Cause::new(
            "FieldValueTooMany",
            place,
            format!("Too many: {count}: must have at most {max} {unit}"),
        ));
    }
    let min = min.filter(|min| count < *min)?;
    Some(Cause::invalid(place, count, format!("{place} in body should have at least {min} {unit}")))
}

fn wrong_type(place: Place, wanted: &str, found: &str) -> Cause {
    let why = format!("{place} in body must be of type {wanted}: {}", shown(&found.into()));
    Cause { reason: "FieldValueTypeInvalid", ..Cause::invalid(place, found, why) }
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

//! Strategic merge patch: a merge patch in which some lists are merged, with `$` directives.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use crate::failure::{Failure, Outcome};
use crate::object::{items, text};
use crate::schema::Schema;

pub(super) fn merge(
    schema: Option<&Schema>,
    target: &mut Value,
    mut patch: Map<String, Value>,
) -> Outcome<()> {
    let mut map = match (patch.remove("$patch").as_ref().map(text), target.take()) {
        (None | Some("merge"), Value::Object(map)) => map,
        (None | Some("merge" | "replace"), _) => Map::new(),
        (Some("delete"), _) => {
            *target = Map::new().into();
            return Ok(());
        }
        (Some(other), _) => {
            return Err(Failure::bad_request(format!("unknown patch type: {other}")));
        }
    };
    if let Some(kept) = patch.remove("$retainKeys") {
        let kept: HashSet<_> = items(&kept).iter().map(text).collect();
        map.retain(|field, _| kept.contains(field.as_str()));
    }
    let field_schema = |field: &str| schema.and_then(|schema| schema.field(field));
    let mut orders = Vec::new();
    for (field, value) in patch {
        if let Some(field) = field.strip_prefix("$setElementOrder/") {
            orders.push((field.to_owned(), value));
        } else if let Some(field) = field.strip_prefix("$deleteFromPrimitiveList/") {
            if let Some(Value::Array(list)) = map.get_mut(field) {
                let unwanted: HashSet<_> = items(&value).iter().collect();
                list.retain(|item| !unwanted.contains(item));
            }
        } else if value.is_null() {
            map.remove(&field);
        } else {
            let schema = field_schema(&field);
            let slot = map.entry(field).or_insert(Value::Null);
            match (value, schema.filter(|schema| schema.patch_strategy == "merge")) {
                (Value::Object(patch), _) => merge(schema, slot, patch)?,
                (Value::Array(patch), Some(schema)) => {
                    *slot = merge_list(schema, items(slot), patch)?.into()
                }
                (value, _) => *slot = value,
            }
        }
    }
    for (field, order) in orders {
        if let (Some(Value::Array(list)), Some(schema)) =
            (map.get_mut(&field), field_schema(&field))
        {
            let ranks: HashMap<_, _> =
                items(&order).iter().map(|item| identity(schema, item)).zip(0..).collect();
            list.sort_by_key(|item| ranks.get(identity(schema, item)).copied());
        }
    }
    *target = map.into();
    Ok(())
}

fn identity<'a>(schema: &Schema, item: &'a Value) -> &'a Value {
    schema.patch_merge_key.as_ref().map_or(item, |key| &item[key])
}

fn merge_list(schema: &Schema, old: &[Value], mut patch: Vec<Value>) -> Outcome<Vec<Value>> {
    if patch.iter().any(|item| item["$patch"] == "replace") {
        patch.retain(|item| item.get("$patch").is_none());
        return Ok(patch);
    }
    let mut list = old.to_vec();
    let mut places: HashMap<_, _> =
        old.iter().map(|item| identity(schema, item).clone()).zip(0..).collect();
    for item in patch {
        let key = identity(schema, &item).clone();
        if key.is_null() {
            return Err(Failure::bad_request(
                "an item of a merged list does not contain its merge key",
            ));
        }
        let place = *places.entry(key).or_insert_with(|| {
            list.push(Value::Null);
            list.len() - 1
        });
        match item {
            _ if item["$patch"] == "delete" => list[place] = Value::Null,
            Value::Object(patch) => merge(schema.items.as_deref(), &mut list[place], patch)?,
            item => list[place] = item,
        }
    }
    list.retain(|item| !item.is_null());
    Ok(list)
}

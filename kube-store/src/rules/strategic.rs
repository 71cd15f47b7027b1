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
    // For each merged list, the order that the patch wants and the order that it had.
    let mut orders = HashMap::new();
    for (key, value) in &patch {
        let directed = key.strip_prefix("$setElementOrder/");
        let field = directed.unwrap_or(key);
        let Some(schema) = field_schema(field).filter(|schema| schema.patch_strategy == "merge")
        else {
            continue;
        };
        if directed.is_some() || !orders.contains_key(field) {
            let before = map.get(field).unwrap_or(&Value::Null);
            orders.insert(
                field.to_owned(),
                (schema, places(schema, items(value)), places(schema, items(before))),
            );
        }
    }
    patch.retain(|key, _| !key.starts_with("$setElementOrder/"));
    for (field, value) in patch {
        if let Some(field) = field.strip_prefix("$deleteFromPrimitiveList/") {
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
    for (field, (schema, wanted, before)) in orders {
        if let Some(Value::Array(list)) = map.get_mut(&field) {
            *list = arranged(schema, std::mem::take(list), &wanted, &before);
        }
    }
    *target = map.into();
    Ok(())
}

fn identity<'a>(schema: &Schema, item: &'a Value) -> &'a Value {
    schema.patch_merge_key.as_ref().map_or(item, |key| &item[key])
}

type Places = HashMap<Value, usize>;

fn places(schema: &Schema, list: &[Value]) -> Places {
    list.iter().map(|item| identity(schema, item).clone()).zip(0..).collect()
}

/// The patch's items in its order. Each of the others stays ahead of those that it was ahead of.
fn arranged(schema: &Schema, list: Vec<Value>, wanted: &Places, before: &Places) -> Vec<Value> {
    let place = |places: &Places, item: &Value| places.get(identity(schema, item)).copied();
    let (mut named, others): (Vec<_>, Vec<_>) =
        list.into_iter().partition(|item| place(wanted, item).is_some());
    named.sort_by_key(|item| place(wanted, item));
    let (mut list, mut others) = (Vec::new(), others.into_iter().peekable());
    for item in named {
        while let Some(other) = others.next_if(|other| place(before, other) < place(before, &item))
        {
            list.push(other);
        }
        list.push(item);
    }
    list.extend(others);
    list
}

fn merge_list(schema: &Schema, old: &[Value], mut patch: Vec<Value>) -> Outcome<Vec<Value>> {
    if patch.iter().any(|item| item["$patch"] == "replace") {
        patch.retain(|item| item.get("$patch").is_none());
        return Ok(patch);
    }
    let mut list = old.to_vec();
    let mut places = places(schema, old);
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

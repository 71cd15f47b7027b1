//! Sets of an object's fields, as `fieldsV1` writes them, and how a schema divides a value into fields.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::object::entries;
use crate::schema::Schema;

/// A tree whose steps are `f:NAME`, `k:{KEYS}` or `v:VALUE`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct FieldSet {
    /// Whether the field at this node is itself in the set.
    pub is_member: bool,
    children: BTreeMap<String, FieldSet>,
}

static NOTHING: FieldSet = FieldSet { is_member: false, children: BTreeMap::new() };

/// One of the parts of a map or a list that can have a manager of its own.
pub(crate) struct Field<'a> {
    pub step: String,
    pub schema: Option<&'a Schema>,
    pub value: &'a Value,
}

/// The fields of `value` in their order, or `None` if it is managed as a whole.
pub(crate) fn fields<'a>(schema: Option<&'a Schema>, value: &'a Value) -> Option<Vec<Field<'a>>> {
    match value {
        Value::Object(map) if schema.is_none_or(|it| it.map_type != "atomic") => {
            let field = |(name, value): (&String, &'a Value)| Field {
                step: format!("f:{name}"),
                schema: schema.and_then(|it| it.field(name)),
                value,
            };
            Some(map.iter().map(field).collect())
        }
        Value::Array(items) => {
            let list = schema?;
            let (keys, schema) = (list.list_keys()?, list.items.as_deref());
            let field = |value: &'a Value| {
                let default = |key| Some(&schema?.field(key)?.default).filter(|it| !it.is_null());
                let pair = |key: &'a String| Some((key, value.get(key).or_else(|| default(key))?));
                let pairs: BTreeMap<_, _> = keys.iter().map(pair).collect::<Option<_>>()?;
                let step = match keys {
                    [] => format!("v:{value}"),
                    _ => format!("k:{}", json!(pairs)),
                };
                Some(Field { step, schema, value })
            };
            // A list with a key that is missing or repeated stays whole, for validation to refuse.
            let fields: Vec<_> = items.iter().map(field).collect::<Option<_>>()?;
            (by_step(&fields).len() == fields.len()).then_some(fields)
        }
        _ => None,
    }
}

pub(crate) fn by_step<'a, 'b>(fields: &'b [Field<'a>]) -> BTreeMap<&'b str, &'b Field<'a>> {
    fields.iter().map(|field| (field.step.as_str(), field)).collect()
}

impl FieldSet {
    pub fn read(set: &Value) -> Self {
        let steps = entries(set).filter(|(step, _)| *step != ".");
        let children: BTreeMap<_, _> =
            steps.map(|(step, below)| (step.clone(), Self::read(below))).collect();
        Self { is_member: children.is_empty() || set.get(".").is_some(), children }
    }

    pub fn to_json(&self) -> Value {
        let mut set: Map<_, _> =
            self.children.iter().map(|(step, below)| (step.clone(), below.to_json())).collect();
        if self.is_member && !set.is_empty() {
            set.insert(".".into(), json!({}));
        }
        set.into()
    }

    /// What a manifest claims by giving `value`. It does not claim a structure by giving some of its fields.
    pub fn claimed(schema: Option<&Schema>, value: &Value) -> Self {
        let Some(fields) = fields(schema, value) else {
            return Self { is_member: true, ..Self::default() };
        };
        let mut set = Self { is_member: *value == json!({}), ..Self::default() };
        for Field { step, schema: inner, value } in fields {
            let name = step.strip_prefix("f:");
            let is_declared = name.zip(schema).is_some_and(|(n, it)| it.properties.contains_key(n));
            let mut below = Self::claimed(inner, value);
            below.is_member |= !is_declared;
            set.put(step, below);
        }
        set
    }

    /// The fields that `new` adds or changes, and those that it removes.
    pub fn compare(schema: Option<&Schema>, old: Option<&Value>, new: Option<&Value>) -> [Self; 2] {
        let (mut written, mut removed) = (Self::default(), Self::default());
        if old == new {
            return [written, removed];
        }
        let [before, after] = [old, new].map(|it| it.and_then(|value| fields(schema, value)));
        written.is_member = new.is_some() && (before.is_none() || after.is_none());
        removed.is_member = new.is_none();
        let [before, after] = [before, after].map(Option::unwrap_or_default);
        let (before, after) = (by_step(&before), by_step(&after));
        let gone = before.iter().filter(|(step, _)| !after.contains_key(*step));
        for (step, field) in after.iter().chain(gone) {
            let [old, new] = [&before, &after].map(|it| it.get(step).map(|field| field.value));
            let [written_below, removed_below] = Self::compare(field.schema, old, new);
            written.put((*step).into(), written_below);
            removed.put((*step).into(), removed_below);
        }
        [written, removed]
    }

    pub fn is_empty(&self) -> bool {
        !self.is_member && self.children.is_empty()
    }

    pub fn below(&self, step: &str) -> &Self {
        self.children.get(step).unwrap_or(&NOTHING)
    }

    fn put(&mut self, step: String, below: Self) {
        if !below.is_empty() {
            self.children.insert(step, below);
        }
    }

    /// Takes out a field, with all that is below it.
    pub fn forget(&mut self, step: &str) {
        self.children.remove(step);
    }

    pub fn add(&mut self, other: &Self) {
        self.is_member |= other.is_member;
        for (step, below) in &other.children {
            self.children.entry(step.clone()).or_default().add(below);
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        self.is_member &= !other.is_member;
        self.children.retain(|step, below| {
            other.children.get(step).inspect(|theirs| below.subtract(theirs));
            !below.is_empty()
        });
    }

    /// The members that `other` has too, as kube-apiserver names them: `.spec.ports[name="a"].size`.
    pub fn shared_with(&self, other: &Self) -> Vec<String> {
        let mut paths = Vec::from_iter((self.is_member && other.is_member).then(String::new));
        for (step, below) in self.children.iter().filter(|it| other.children.contains_key(it.0)) {
            let name = match step.split_once(':') {
                Some(("k", keys)) => {
                    let keys: Value = serde_json::from_str(keys).unwrap_or_default();
                    let pairs = entries(&keys).map(|(key, value)| format!("{key}={value}"));
                    format!("[{}]", Vec::from_iter(pairs).join(","))
                }
                Some(("v", value)) => format!("[={value}]"),
                other => format!(".{}", other.unwrap_or_default().1),
            };
            let rest = below.shared_with(other.below(step));
            paths.extend(rest.into_iter().map(|rest| format!("{name}{rest}")));
        }
        paths
    }
}

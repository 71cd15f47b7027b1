//! Kubernetes' protobuf encoding to JSON, led by the field numbers in a built-in kind's schema.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::object::{assign, timestamp};
use crate::schema::{Schema, Type};

#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// The body is a magic number and an envelope: the type in field 1, the object in field 2.
pub(super) fn decode(schema: &Schema, body: &[u8]) -> Option<Value> {
    let envelope = body.strip_prefix(b"k8s\0")?;
    let mut object = message(schema, bytes_field(envelope, 2)?)?;
    for (number, field) in [(1, "apiVersion"), (2, "kind")] {
        assign(
            &mut object,
            field,
            str::from_utf8(bytes_field(bytes_field(envelope, 1)?, number)?).ok()?.into(),
        );
    }
    Some(object)
}

fn varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// None if the message is malformed or `visit` says so.
fn each_field<'a>(
    mut input: &'a [u8],
    mut visit: impl FnMut(u64, Wire<'a>) -> Option<()>,
) -> Option<()> {
    while !input.is_empty() {
        let tag = varint(&mut input)?;
        let wire = match tag & 7 {
            0 => Wire::Number(varint(&mut input)?),
            2 => {
                let length = usize::try_from(varint(&mut input)?).ok()?;
                Wire::Bytes(input.split_off(..length)?)
            }
            _ => return None,
        };
        visit(tag >> 3, wire)?;
    }
    Some(())
}

/// Empty if the field is absent.
fn bytes_field(input: &[u8], wanted: u64) -> Option<&[u8]> {
    let mut found: &[u8] = &[];
    each_field(input, |number, wire| {
        if let (true, Wire::Bytes(bytes)) = (number == wanted, wire) {
            found = bytes;
        }
        Some(())
    })?;
    Some(found)
}

fn message(schema: &Schema, input: &[u8]) -> Option<Value> {
    let mut map = Map::new();
    each_field(input, |number, wire| {
        let known =
            schema.properties.iter().find(|(_, field)| field.protobuf_field == Some(number));
        let Some((name, field)) = known else { return Some(()) };
        if let Some(item) = &field.items {
            map.entry(name)
                .or_insert(Value::Array(Vec::new()))
                .as_array_mut()?
                .push(value(item, wire)?);
        } else if let (Some(values), Wire::Bytes(pair)) = (field.values(), wire) {
            let key = str::from_utf8(bytes_field(pair, 1)?).ok()?;
            map.entry(name).or_insert(Value::Null)[key] =
                value(values, Wire::Bytes(bytes_field(pair, 2)?))?;
        } else {
            // Go writes the empty strings and times that its JSON leaves out.
            let value = value(field, wire)?;
            if value != "" && !value.is_null() {
                map.insert(name.clone(), value);
            }
        }
        Some(())
    })?;
    Some(map.into())
}

fn value(schema: &Schema, wire: Wire) -> Option<Value> {
    Some(match (schema.r#type?, schema.format.as_str(), wire) {
        (Type::Object, _, Wire::Bytes(bytes)) => message(schema, bytes)?,
        (Type::String, "date-time", Wire::Bytes([])) => Value::Null,
        (Type::String, "date-time", Wire::Bytes(bytes)) => time(bytes, schema.micro_time)?.into(),
        (Type::String, "byte", Wire::Bytes(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        (Type::String, _, Wire::Bytes(bytes)) => str::from_utf8(bytes).ok()?.into(),
        (Type::Integer, _, Wire::Number(number)) => number.cast_signed().into(),
        (Type::Boolean, _, Wire::Number(number)) => (number != 0).into(),
        _ => return None,
    })
}

fn time(input: &[u8], micro: bool) -> Option<String> {
    let (mut seconds, mut nanoseconds) = (0, 0);
    each_field(input, |number, wire| {
        match (number, wire) {
            (1, Wire::Number(number)) => seconds = number.cast_signed(),
            (2, Wire::Number(number)) => nanoseconds = i32::try_from(number).ok()?,
            _ => {}
        }
        Some(())
    })?;
    let time = jiff::Timestamp::new(seconds, nanoseconds).ok()?;
    Some(if micro { format!("{time:.6}") } else { timestamp(time) })
}

//! What a value becomes when kube-apiserver reads it into a Go struct and writes it out again.

use serde_json::Value;

use super::validate::type_name;
use super::{Place, Schema, formats};
use crate::object::timestamp;

impl Schema {
    /// The error never quotes a string, as that may be a secret.
    pub fn read_typed(&self, value: &mut Value, place: Place) -> Result<(), String> {
        if let Some(wanted) = self.other_type_wanted(value).filter(|_| !value.is_null()) {
            return Err(format!(
                "cannot unmarshal {} into field {place} of type {wanted}",
                type_name(value)
            ));
        }
        match (value, self.format.as_str()) {
            (Value::String(text), "byte") if !formats::matches("byte", text) => {
                return Err(format!("illegal base64 data in field {place}"));
            }
            (Value::String(text), "date-time") => *text = self.in_utc(text, place)?,
            (Value::Number(number), "int32")
                if number.as_i64().is_some_and(|number| i32::try_from(number).is_err()) =>
            {
                return Err(format!(
                    "cannot unmarshal number {number} into field {place} of type int32"
                ));
            }
            (Value::Object(map), _) => {
                for (name, child) in map {
                    if child.is_null() && self.values().is_some() {
                        *child = "".into();
                    }
                    if let Some(schema) = self.field(name) {
                        schema.read_typed(child, Place::Field(&place, name))?;
                    }
                }
            }
            (Value::Array(list), _) => {
                let Some(schema) = &self.items else { return Ok(()) };
                for (index, item) in list.iter_mut().enumerate() {
                    let place = Place::Index(&place, index);
                    if item.is_null() {
                        return Err(format!("field {place} is null"));
                    }
                    schema.read_typed(item, place)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn in_utc(&self, text: &str, place: Place) -> Result<String, String> {
        let time =
            text.parse::<jiff::Timestamp>().ok().filter(|_| formats::matches("date-time", text));
        let time = time.ok_or_else(|| format!("field {place} is not an RFC 3339 time"))?;
        let decimals = text
            .split_once('.')
            .map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
        match (self.micro_time, decimals) {
            (false, _) => Ok(timestamp(time)),
            (true, 6) => Ok(format!("{time:.6}")),
            (true, _) => Err(format!("field {place} must give its seconds with six decimals")),
        }
    }
}

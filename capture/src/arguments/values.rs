//! Bytes as the numbers and fields that a suite writes.

use farm_data::{Element, Field, Record};
use toml::{Table, Value};

/// Returns `None` for a NaN with bits that no written number gives.
pub fn number(element: Element, bytes: &[u8]) -> Option<Value> {
    if !element.is_real() {
        let exact = element.read_integer(bytes);
        return Some(i64::try_from(exact).map_or_else(|_| exact.to_string().into(), Value::from));
    }
    let shortest = element.show(bytes).parse().ok();
    let gives_bytes = |real: &f64| {
        element.encode(&farm_expr::Value::Float(*real)).is_some_and(|own| own == bytes)
    };
    shortest
        .into_iter()
        .chain(Some(element.read(bytes)).filter(|real| !real.is_nan()))
        .find(gives_bytes)
        .map(Value::from)
}

fn numbers(field: &Field, whole: &[u8]) -> Option<Value> {
    let elements = whole[field.offset..][..field.bytes()].chunks(field.element.size());
    let mut all = elements.map(|bytes| number(field.element, bytes)).collect::<Option<Vec<_>>>()?;
    if all.len() == 1 { all.pop() } else { Some(all.into()) }
}

/// The one field of a scalar or a vector.
pub fn as_vector(record: &Record) -> Option<&Field> {
    record.fields.first().filter(|field| field.name.is_empty())
}

/// The keys that give this type.
pub fn type_keys(record: &Record) -> Table {
    if let Some(Field { element, count, .. }) = as_vector(record) {
        let lanes = if *count > 1 { count.to_string() } else { String::new() };
        return Table::from_iter([("type".into(), format!("{element}{lanes}").into())]);
    }
    let field = |field: &Field| {
        let mut keys = Table::new();
        keys.insert("name".into(), field.name.clone().into());
        keys.insert("type".into(), field.element.to_string().into());
        keys.extend((field.count > 1).then(|| ("size".into(), (field.count as i64).into())));
        keys.insert("offset".into(), (field.offset as i64).into());
        keys
    };
    let mut keys = Table::new();
    keys.insert("type".into(), "struct".into());
    keys.insert("bytes".into(), (record.size as i64).into());
    keys.insert("fields".into(), Vec::from_iter(record.fields.iter().map(field)).into());
    keys
}

/// A value as its declared type, or else as plain bits.
pub fn value_keys(declared: Option<&Record>, bytes: &[u8]) -> Table {
    let integer = [Element::Uchar, Element::Ushort, Element::Uint, Element::Ulong];
    let bits = match integer.into_iter().find(|element| element.size() == bytes.len()) {
        Some(element) => record_of("", element, 1),
        None => record_of("bytes", Element::Uchar, bytes.len()),
    };
    let with_values = |record: &Record| {
        let mut keys = type_keys(record);
        match keys.get_mut("fields").and_then(Value::as_array_mut) {
            None => drop(keys.insert("value".into(), numbers(&record.fields[0], bytes)?)),
            Some(written) => {
                for (written, field) in written.iter_mut().zip(&record.fields) {
                    written.as_table_mut()?.insert("value".into(), numbers(field, bytes)?);
                }
            }
        }
        Some(keys)
    };
    let declared = declared.filter(|record| record.size == bytes.len());
    declared.and_then(with_values).or_else(|| with_values(&bits)).unwrap_or_default()
}

pub fn record_of(name: &str, element: Element, count: usize) -> Record {
    let field = Field { name: name.into(), element, count, offset: 0, tolerance: None };
    Record { size: field.bytes(), fields: vec![field] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_bits() {
        let float = record_of("", Element::Float, 1);
        let written = |declared, bytes: &[u8]| Value::from(value_keys(declared, bytes)).to_string();
        assert_eq!(
            written(Some(&float), &0.1_f32.to_le_bytes()),
            r#"{ type = "float", value = 0.1 }"#
        );
        assert_eq!(written(Some(&float), &[0xff; 4]), r#"{ type = "uint", value = 4294967295 }"#);
        assert!(written(Some(&float), &[0x55, 0, 0xc0, 0x7f]).contains("uint"));
        assert_eq!(
            written(None, &[0xff; 8]),
            r#"{ type = "ulong", value = "18446744073709551615" }"#
        );
        assert!(
            written(Some(&float), &[1, 2, 3]).contains("size = 3, offset = 0, value = [1, 2, 3]")
        );
    }
}

//! A profile's TOML as flat tables, in the order of the file and with the line of every key.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub struct TomlTable {
    /// Empty for the keys above the first table.
    pub name: String,
    pub line: usize,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Value,
}

pub enum Value {
    Switch(bool),
    One(String),
    List(Vec<String>),
}

struct Lines<'a> {
    text: &'a str,
    ends: Vec<usize>,
}

impl Lines<'_> {
    fn at(&self, offset: usize) -> usize {
        1 + self.ends.partition_point(|&end| end < offset)
    }

    fn syntax_error(&self, error: &toml::de::Error) -> String {
        let offset = error.span().map_or(0, |span| span.start).min(self.text.trim_end().len());
        let line = self.text.lines().nth(self.at(offset) - 1).unwrap_or_default().trim();
        let hint = match line.split_once('=') {
            _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
            Some((_, value))
                if value.trim().starts_with(char::is_alphanumeric) && error.message() != "duplicate key" =>
            {
                "; words, and figures with units, go in quotes"
            }
            _ => "",
        };
        format!("line {}: {} in `{line:.80}`{hint}", self.at(offset), error.message())
    }

    fn table(&self, name: &str, offset: usize, keys: &DeTable) -> Result<TomlTable, String> {
        let mut entries: Vec<_> = keys.iter().map(|(key, value)| self.entry(key, value)).collect::<Result<_, _>>()?;
        entries.sort_by_key(|entry| entry.line);
        Ok(TomlTable { name: name.into(), line: self.at(offset), entries })
    }

    fn entry(&self, key: &Spanned<impl ToString>, value: &Spanned<DeValue>) -> Result<Entry, String> {
        let line = self.at(key.span().start);
        let key = key.get_ref().to_string();
        let value = match value.get_ref() {
            DeValue::Boolean(on) => Some(Value::Switch(*on)),
            DeValue::Array(items) if items.is_empty() => return Err(format!("line {line}: {key} is an empty list")),
            DeValue::Array(items) => {
                items.iter().map(|item| word(item.get_ref())).collect::<Option<_>>().map(Value::List)
            }
            other => word(other).map(Value::One),
        };
        let wrong = || format!("line {line}: {key} must be text, a number, true or false, or a list of those");
        Ok(Entry { value: value.ok_or_else(wrong)?, key, line })
    }
}

/// As it would be typed after a flag.
fn word(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix()).ok().map(|n| n.to_string()),
        DeValue::Boolean(on) => Some(on.to_string()),
        DeValue::Float(number) => Some(number.as_str().into()),
        _ => None,
    }
}

/// The tables that a value is, with where each starts: one for `[name]`, and several for `[[name]]`.
fn tables_in<'a, 'i>(value: &'a Spanned<DeValue<'i>>) -> Option<Vec<(usize, &'a DeTable<'i>)>> {
    let table = |value: &'a Spanned<DeValue<'i>>| Some((value.span().start, value.get_ref().as_table()?));
    match value.get_ref().as_array() {
        Some(items) if !items.is_empty() => items.iter().map(table).collect(),
        _ => Some(vec![table(value)?]),
    }
}

/// The keys at the top, and the tables below them.
pub fn split(text: &str) -> Result<(TomlTable, Vec<TomlTable>), String> {
    let lines = Lines { text, ends: text.match_indices('\n').map(|(offset, _)| offset).collect() };
    let top = DeTable::parse(text).map_err(|error| lines.syntax_error(&error))?.into_inner();
    let mut tables = Vec::new();
    for (name, value) in &top {
        for (offset, keys) in tables_in(value).unwrap_or_default() {
            tables.push((offset, lines.table(name.get_ref(), offset, keys)?));
        }
    }
    tables.sort_by_key(|&(offset, _)| offset);
    let top = top.into_iter().filter(|(_, value)| tables_in(value).is_none()).collect();
    Ok((lines.table("", 0, &top)?, tables.into_iter().map(|(_, table)| table).collect()))
}

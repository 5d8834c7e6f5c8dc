//! Finds and parses JSON that has other text around it, or that is cut short.

use super::pattern;
use serde::de::DeserializeOwned;

/// The text from the start of a JSON value on. A shell prompt may have stood above it, and a code fence may follow.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    first_line: usize,
    text: &'a str,
}

pub struct Parsed<T> {
    pub value: T,
    pub line: usize,
    /// The line on which it stops, if it is cut short. It then holds only the values that are whole.
    pub cut_at: Option<usize>,
}

impl<'a> Json<'a> {
    pub fn find(text: &'a str) -> Option<Self> {
        let start = pattern!(r#"(?m)^[ \t]*(\[\s*)?\{\s*""#).find(text)?.start();
        let (above, text) = text.split_at(start);
        Some(Self { first_line: 1 + count_line_ends(above), text })
    }

    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn first_line(self) -> usize {
        self.first_line
    }

    pub fn has_key(self, key: &str) -> bool {
        self.text.contains(&format!("\"{key}\""))
    }

    /// Parses each of several JSON documents in a row. The last may be cut short.
    pub fn parse_each<T: DeserializeOwned>(self) -> Result<Vec<Parsed<T>>, String> {
        let mut documents = Vec::new();
        let mut next = Some(self);
        while let Some(json) = next {
            let line = json.first_line;
            let text = json.text.trim_end_matches(|last: char| last.is_whitespace() || last == '`');
            let mut values = serde_json::Deserializer::from_str(text).into_iter();
            match values.next().expect("the text is not blank") {
                Ok(value) => documents.push(Parsed { value, line, cut_at: None }),
                Err(error) if error.is_eof() => {
                    let value = serde_json::from_str(&closed(text)).map_err(|_| json.explain(&error))?;
                    documents.push(Parsed { value, line, cut_at: Some(line + count_line_ends(text)) });
                    break;
                }
                Err(error) => return Err(json.explain(&error)),
            }
            next = json.after(values.byte_offset());
        }
        Ok(documents)
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T, String> {
        let mut values = serde_json::Deserializer::from_str(self.text).into_iter();
        let value = values.next().expect("the text is not blank").map_err(|error| self.explain(&error))?;
        match self.after(values.byte_offset()) {
            Some(next) => Err(format!(
                "line {}: a second JSON document starts here; give each a file of its own",
                next.first_line
            )),
            None => Ok(value),
        }
    }

    fn after(self, offset: usize) -> Option<Self> {
        let (read, rest) = self.text.split_at(offset);
        let next = Self::find(rest)?;
        Some(Self { first_line: self.first_line + count_line_ends(read) + next.first_line - 1, ..next })
    }

    fn explain(self, error: &serde_json::Error) -> String {
        let line = self.first_line + error.line() - 1;
        if error.is_eof() {
            return format!("line {line}: the JSON is cut short");
        }
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        format!("line {line}, column {}: {cause:.300}", error.column())
    }
}

fn count_line_ends(text: &str) -> usize {
    text.matches('\n').count()
}

/// Repairs truncated JSON: cuts it at its last comma or closing bracket, and closes the brackets that are still open.
fn closed(text: &str) -> String {
    let mut open = Vec::new();
    let mut end = 0;
    let mut depth = 0;
    for token in pattern!(r#""(?:[^"\\]|\\.)*"?|[\[\]{},]"#).find_iter(text) {
        match token.as_str() {
            "[" => open.push(']'),
            "{" => open.push('}'),
            "]" | "}" => {
                open.pop();
                end = token.end();
                depth = open.len();
            }
            "," => {
                end = token.start();
                depth = open.len();
            }
            _ => {}
        }
    }
    text[..end].chars().chain(open[..depth].iter().rev().copied()).collect()
}

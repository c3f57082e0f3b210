//! Data for the Lua router, written so that it fits a map and can never be run as code.
//!
//! A program is a list of tokens joined by commas: `{` and `[` open a table, `]` closes either,
//! `t` is true, `n…` is a number and `s…` is percent-encoded text. `lua/program.lua` reads it.

use holdfast_common::content_id;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;

use super::{Layout, Resource, Text};

/// A map's value must fit one of HAProxy's buffers, so a long program is stored in pieces.
const PIECE: usize = 8000;
const ESCAPED: &AsciiSet = &(NON_ALPHANUMERIC.remove(b'_').remove(b'-'))
    .remove(b'.')
    .remove(b'/');

/// Adds the program of a map key, and gives its id.
pub(super) fn store(key: &str, program: &impl Serialize, layout: &mut Layout) -> String {
    let mut text = String::new();
    encode(
        &serde_json::to_value(program).unwrap_or_default(),
        &mut text,
    );
    let id = content_id(&[key.as_bytes(), text.as_bytes()]);
    for (index, piece) in text.as_bytes().chunks(PIECE).enumerate() {
        let piece = Text::from(String::from_utf8_lossy(piece));
        layout.resources.insert(resource(&id, index), piece);
    }
    id
}

/// Removes the program that a map's value names, if it names one.
pub(super) fn release(value: Option<Text>, layout: &mut Layout) {
    if let Some((_, id)) = value.as_deref().and_then(|value| value.split_once('@')) {
        let mut index = 0;
        while layout.resources.remove(&resource(id, index)).is_some() {
            index += 1;
        }
    }
}

fn resource(id: &str, index: usize) -> Resource {
    Resource::Program(format!("{id}.{index}").into())
}

fn encode(value: &Value, out: &mut String) {
    match value {
        Value::Null | Value::Bool(false) => out.push_str("f,"),
        Value::Bool(true) => out.push_str("t,"),
        Value::Number(number) => out.push_str(&format!("n{number},")),
        Value::String(text) => encode_text(text, out),
        Value::Array(items) => {
            out.push_str("[,");
            items.iter().for_each(|item| encode(item, out));
            out.push_str("],");
        }
        Value::Object(fields) => {
            out.push_str("{,");
            for (name, field) in fields {
                encode_text(name, out);
                encode(field, out);
            }
            out.push_str("],");
        }
    }
}

fn encode_text(text: &str, out: &mut String) {
    out.push('s');
    out.extend(utf8_percent_encode(text, ESCAPED));
    out.push(',');
}

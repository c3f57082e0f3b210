//! Generates `lua/contract.lua`: the readers of the records, and the types of the programs.

use std::{env, fmt::Write, fs, path::Path};

use holdfast_common::{matcher::LONGEST_SUBJECT, model::ingress_table, value::Pattern};
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{program::*, *};
use crate::folder::{AGENT_SOCKET, PROGRAMS, ROUTES, SITES};

pub(super) struct Record {
    pub(super) name: &'static str,
    pub(super) separator: char,
    /// Each with its type.
    pub(super) fields: &'static [(&'static str, &'static str)],
}

const START: &str = r#"-- Generated from the types in `contract/` by `cargo xtask bless`.

local contract = {}

---@param text string
---@param separator string
---@return string[]
local function split(text, separator)
  local fields = {}
  for field in (text .. separator):gmatch("([^" .. separator .. "]*).") do
    fields[#fields + 1] = field
  end
  return fields
end
"#;

fn generate() -> Result<String, std::fmt::Error> {
    let mut out = START.to_owned();
    let constants = [
        ("SITES", SITES.to_owned()),
        ("ROUTES", ROUTES.to_owned()),
        ("PROGRAMS", PROGRAMS.to_owned()),
        ("TOKENS", TOKENS.to_owned()),
        ("SEEN", SeenValue::FORMAT.to_owned()),
        ("ENDPOINT_COOKIE", ENDPOINT_COOKIE.to_owned()),
        ("NOT_FOUND", RouteValue::to(NOT_FOUND, "").to_string()),
        ("UNAVAILABLE", RouteValue::to(UNAVAILABLE, "").to_string()),
        (
            "UNAVAILABLE_FOR",
            RouteValue::to(UNAVAILABLE, "%s").to_string(),
        ),
        ("INGRESS", ingress_table().to_string()),
        ("ALLOWED", Verdict::Allowed.as_str().to_owned()),
        ("UNLISTED", Verdict::Unlisted.as_str().to_owned()),
        ("BOUND", Pattern::BOUND.to_owned()),
    ];
    writeln!(out)?;
    for (name, text) in constants {
        writeln!(out, "contract.{name} = {text:?}")?;
    }
    writeln!(out, "contract.LONGEST_SUBJECT = {LONGEST_SUBJECT}")?;

    writeln!(
        out,
        "\ncontract.agent = {{\n  SOCKET = \"unix@{AGENT_SOCKET}\","
    )?;
    for (name, text) in [
        ("PREFIX", agent::PREFIX),
        ("PASSWORDS", agent::PASSWORDS),
        ("URL", agent::URL),
        ("KEY", agent::KEY),
        ("KEEP", agent::KEEP),
        ("TARGET", agent::TARGET),
        ("TOKEN", agent::TOKEN),
        ("SESSION", agent::SESSION),
        ("ORIGIN", agent::ORIGIN),
        ("PURPOSE", agent::PURPOSE),
        ("COOKIE", agent::COOKIE),
        ("CLAIM", agent::CLAIM),
        ("CLAIMS", agent::CLAIMS),
        ("MESSAGE", agent::MESSAGE),
    ] {
        writeln!(out, "  {name} = {text:?},")?;
    }
    writeln!(out, "  BUSY = {},", agent::BUSY)?;
    writeln!(out, "  IDLE_SECONDS = {},\n}}", agent::IDLE_SECONDS)?;

    writeln!(out, "\ncontract.relay = {{")?;
    for (name, text) in [
        ("BACKEND", relay::BACKEND),
        ("COUNTING", relay::COUNTING),
        ("SOCKET", &format!("unix@{}", relay::SOCKETS[0])),
        ("PREFIX", relay::PREFIX),
        ("ROUTE", relay::ROUTE),
        ("OUTCOME", relay::OUTCOME),
        ("TOO_LARGE", relay::TOO_LARGE),
        ("TOO_LATE", relay::TOO_LATE),
    ] {
        writeln!(out, "  {name} = {text:?},")?;
    }
    writeln!(
        out,
        "  LARGEST_COPY = {},",
        holdfast_common::model::Mirror::LARGEST_BODY
    )?;
    writeln!(out, "  LARGEST_PAGE = {},\n}}", relay::LARGEST_PAGE)?;

    writeln!(out, "\ncontract.reason = {{")?;
    for reason in super::reason::Reason::ALL {
        writeln!(out, "  {0} = {0:?},", reason.details)?;
    }
    writeln!(out, "}}\n\ncontract.var = {{")?;
    for (name, text) in var::ALL {
        writeln!(out, "  {name} = {text:?},")?;
    }
    writeln!(out, "}}\n\ncontract.key = {{")?;
    for (name, format) in [
        ("END", key::END.to_owned()),
        ("host", key::host("%s", "%s")),
        ("wildcard", key::wildcard("%s", "%s")),
        ("server_names", key::server_names("%s")),
        ("unrouted", key::unrouted("%s")),
        ("paths", key::paths_of("%s", "%s")),
        ("piece", key::piece("%s", "%d")),
    ] {
        writeln!(out, "  {name} = {format:?},")?;
    }
    writeln!(out, "}}")?;

    for record in [
        SiteValue::LUA,
        StreamValue::LUA,
        RouteValue::LUA,
        CookieValue::LUA,
    ] {
        write_reader(&record, &mut out)?;
    }
    write_types(&mut out)?;
    Ok(out + "\nreturn contract\n")
}

fn write_reader(record: &Record, out: &mut String) -> std::fmt::Result {
    let (name, separator) = (record.name, record.separator);
    writeln!(out, "\n---@class (exact) {name}")?;
    for (field, kind) in record.fields {
        writeln!(out, "---@field {field} {kind}")?;
    }
    writeln!(out, "\n---@param text string\n---@return {name}")?;
    let function = name.replace("Value", "").to_lowercase();
    writeln!(out, "function contract.read_{function}(text)")?;
    writeln!(
        out,
        "  local fields = split(text, \"{separator}\")\n  return {{"
    )?;
    for (place, (field, kind)) in (1..).zip(record.fields) {
        match *kind {
            "string" => writeln!(out, "    {field} = fields[{place}] or \"\",")?,
            _ => writeln!(out, "    {field} = tonumber(fields[{place}] or \"\", 10),")?,
        }
    }
    writeln!(out, "  }}\nend")
}

fn write_types(out: &mut String) -> std::fmt::Result {
    let mut generator = SchemaSettings::default().for_serialize().into_generator();
    generator.subschema_for::<(SiteProgram, StreamProgram, Patterns, Rules)>();
    let mut types = Vec::from_iter(generator.definitions());
    types.sort_by_key(|(name, _)| *name);
    for (name, schema) in types {
        let variants = schema["oneOf"].as_array().into_iter().flatten();
        let words: Vec<String> = (variants.clone())
            .filter(|it| it["type"] == "string")
            .map(type_of)
            .collect();
        let tagged: Vec<(&str, &Value)> = variants.flat_map(properties).collect();
        let class = match words.is_empty() {
            true => name.clone(),
            false => format!("{name}WithArgument"),
        };
        if schema["type"] == "object" {
            writeln!(out, "\n---@class {name}")?;
            for (field, kind) in properties(schema) {
                let required = schema["required"].as_array();
                let is_there = required.is_some_and(|all| all.iter().any(|it| it == field));
                let kind = type_of(kind);
                let is_optional = !is_there || kind.ends_with("|nil");
                let mark = if is_optional { "?" } else { "" };
                let kind = kind.trim_end_matches("|nil");
                writeln!(out, "---@field {field}{mark} {kind}")?;
            }
        } else if !tagged.is_empty() {
            writeln!(out, "\n---@class {class}")?;
            for (tag, kind) in &tagged {
                writeln!(out, "---@field {tag}? {}", type_of(kind))?;
            }
        } else if words.is_empty() {
            writeln!(out, "\n---@alias {name} {}", type_of(schema))?;
        }
        if !words.is_empty() {
            let class = (!tagged.is_empty()).then_some(class);
            let all = Vec::from_iter(words.into_iter().chain(class));
            writeln!(out, "\n---@alias {name} {}", all.join("|"))?;
        }
        // So that the type checker misses the function of a new step.
        if name == "Step" {
            writeln!(out, "\n---@class Steps")?;
            for (tag, kind) in tagged {
                let kind = type_of(kind);
                let function = format!("fun(settings: {kind}, request: Request): boolean?");
                writeln!(out, "---@field {tag} {function}")?;
            }
        }
    }
    Ok(())
}

fn properties(schema: &Value) -> Vec<(&str, &Value)> {
    let all = schema["properties"].as_object().into_iter().flatten();
    let mut all: Vec<_> = all.map(|(name, kind)| (name.as_str(), kind)).collect();
    all.sort_by_key(|(name, _)| *name);
    all
}

fn type_of(schema: &Value) -> String {
    let join = |list: &[Value], joint: &str| Vec::from_iter(list.iter().map(type_of)).join(joint);
    if let Some(path) = schema["$ref"].as_str() {
        return path.trim_start_matches("#/$defs/").to_owned();
    } else if let Some(word) = schema["const"].as_str() {
        return format!("{word:?}");
    } else if let Some(choices) = schema["anyOf"].as_array() {
        return join(choices, "|");
    } else if let Some(items) = schema["prefixItems"].as_array() {
        return format!("[{}]", join(items, ", "));
    }
    let one = |kind: &Value| match kind.as_str().unwrap() {
        "null" => "nil".to_owned(),
        "array" => format!("{}[]", type_of(&schema["items"])),
        "object" => {
            let fields = properties(schema).into_iter();
            let fields = fields.map(|(name, kind)| format!("{name}: {}", type_of(kind)));
            format!("{{ {} }}", Vec::from_iter(fields).join(", "))
        }
        other => other.to_owned(),
    };
    match &schema["type"] {
        Value::Array(kinds) => Vec::from_iter(kinds.iter().map(one)).join("|"),
        kind => one(kind),
    }
}

#[test]
fn the_lua_is_what_the_types_generate() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lua/contract.lua");
    let generated = generate().unwrap();
    if env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        fs::write(&path, &generated).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == generated;
    assert!(
        is_current,
        "contract.lua is out of date; run `cargo xtask bless`"
    );
}

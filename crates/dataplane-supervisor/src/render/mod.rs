//! The files that HAProxy loads at a start or a reload.

mod compression;
mod counting;
mod environment;
mod forwarding;
mod frontend;
mod listener;
pub(crate) mod passthrough;
mod policy;
mod quic;
pub(crate) mod rates;
pub(crate) mod reasons;
mod relay;
mod request_log;
mod routing;
mod skeleton;
mod tokens;
mod tracing;
mod websockets;

use holdfast_common::Config;

pub(crate) use self::{environment::Environment, skeleton::Skeleton};
use crate::{
    Settings,
    contract::{TOKENS, reason::Reason},
    folder::{self, Files, MAIN, PROGRAMS, ROUTES, SITES, TRUSTED},
    layout::{Layout, Lowering},
    resource::Resource,
};

macro_rules! scripts {
    ($($name:literal),*) => {
        [$((concat!("config/", $name, ".lua"), include_str!(concat!("../lua/", $name, ".lua")))),*]
    };
}

const SCRIPTS: &[(&str, &str)] = &scripts![
    "access",
    "agent",
    "authentication",
    "client_auth",
    "conditions",
    "contract",
    "cors",
    "error_pages",
    "filters",
    "headers",
    "hosts",
    "logins",
    "main",
    "mirrors",
    "patterns",
    "payload",
    "program",
    "relay",
    "replacements",
    "request",
    "router",
    "stream",
    "targets",
    "template"
];

pub(crate) fn files(skeleton: &Skeleton, layout: &Layout) -> Files {
    let mut files = data_files(layout);
    let main = files.entry(MAIN.to_owned()).or_default();
    main.insert_str(0, &skeleton.for_layout(layout));
    files.insert(TRUSTED.to_owned(), skeleton.trusted_proxies.clone());
    files.insert(TOKENS.to_owned(), String::new());
    files.insert(folder::REASONS.to_owned(), Reason::map());
    files.extend(
        SCRIPTS
            .iter()
            .map(|&(name, text)| (name.to_owned(), text.to_owned())),
    );
    files
}

/// The part of the files that the socket can change too.
fn data_files(layout: &Layout) -> Files {
    let mut files = Files::from([SITES, ROUTES, PROGRAMS].map(|name| (name.into(), String::new())));
    let mut add = |file: &str, text: &str| match files.get_mut(file) {
        Some(content) => content.push_str(text),
        None => _ = files.insert(file.to_owned(), text.to_owned()),
    };
    for (file, map) in [(SITES, &layout.sites), (ROUTES, &layout.routes)] {
        for (key, value) in map {
            add(file, &format!("{key} {value}\n"));
        }
    }
    for (resource, text) in &layout.resources {
        let file = folder::file_of(resource).unwrap_or_default();
        match resource {
            Resource::DefaultCertificate(table) => {
                add(&file, text);
                add(&folder::crt_list(table), &format!("{file} *\n"));
            }
            Resource::Certificate(_) | Resource::Authorities(_) | Resource::Revocations(_) => {
                add(&file, text)
            }
            Resource::Binding { table, certificate } => {
                let line = format!("{} {text}\n", folder::certificate(certificate));
                add(&folder::crt_list(table), &line);
            }
            Resource::Backend(name) => {
                add(MAIN, &format!("\nbackend {name} from profile.{text}\n"));
                for (server, arguments) in layout.servers(name) {
                    add(MAIN, &format!("  server {server} {arguments}\n"));
                }
            }
            Resource::Server { .. } => {}
            Resource::Program(key) => add(PROGRAMS, &format!("{key} {text}\n")),
        }
    }
    files
}

/// The text of the files that a configuration leads to, without certificates or keys.
///
/// Ports and limits are each replica's own, so the skeleton shows typical ones.
pub fn preview(config: &Config, settings: &Settings, with_skeleton: bool) -> String {
    let environment = Environment::typical();
    let mut lowering = Lowering::new("".into(), environment.release);
    lowering.update(config);
    let layout = lowering.layout();
    let mut files = data_files(layout);
    for file in layout.resources.keys().filter_map(folder::file_of) {
        files.remove(&file);
    }
    if with_skeleton {
        let skeleton = Skeleton::new(&environment, settings, &layout.frame);
        let main = files.entry(MAIN.to_owned()).or_default();
        main.insert_str(0, &skeleton.for_layout(layout));
    }
    let files = files.iter().filter(|(_, text)| !text.is_empty());
    let sections = files.map(|(name, text)| format!("# {name}\n{}\n", text.trim()));
    sections.collect::<Vec<_>>().join("\n")
}

fn section(heading: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut text = format!("\n{heading}\n");
    for line in lines {
        text.extend(["  ", line.as_ref(), "\n"]);
    }
    text
}

#[cfg(test)]
mod tests;

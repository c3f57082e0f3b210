//! Commands for HAProxy's socket, and how to tell that one worked.

use std::fmt;

use crate::{
    folder::{self, PROGRAMS},
    resource::{Resource, Text},
};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Command {
    line: String,
    payload: Option<Text>,
    /// What a good reply holds, for a command that can fail without saying so by its severity.
    confirmation: &'static str,
    /// Whether it only tidies up, so that any reply will do.
    may_fail: bool,
    /// What it is for, to know what to blame.
    pub(crate) subject: Option<Resource>,
}

impl Command {
    pub(crate) fn new(line: impl Into<String>) -> Self {
        Self {
            line: line.into(),
            payload: None,
            confirmation: "",
            may_fail: false,
            subject: None,
        }
    }

    fn with_payload(mut self, payload: impl Into<Text>) -> Self {
        self.payload = Some(payload.into());
        self
    }

    fn confirmed_by(mut self, confirmation: &'static str) -> Self {
        self.confirmation = confirmation;
        self
    }

    pub(crate) fn write(&self, out: &mut String) {
        out.push_str(&self.line);
        if let Some(payload) = &self.payload {
            out.extend([" <<\n", payload]);
        }
        out.push('\n');
    }

    /// Replies start with a syslog severity, of which 3 is an error.
    pub(crate) fn succeeded(&self, reply: &str) -> bool {
        let is_error = |line: &str| line.starts_with("[3]") || line.contains("Unknown command");
        self.may_fail || (reply.contains(self.confirmation) && !reply.lines().any(is_error))
    }
}

/// The commands that make a resource and put it to use.
pub(crate) fn create(resource: &Resource, text: &Text) -> Vec<Command> {
    let mut commands = match resource {
        Resource::DefaultCertificate(_) => load_file(resource, text),
        Resource::Certificate(_) | Resource::Authorities(_) | Resource::Revocations(_) => {
            [vec![on_file("new", resource)], load_file(resource, text)].concat()
        }
        Resource::Binding { table, certificate } => vec![
            Command::new(format!("add ssl crt-list {}", folder::crt_list(table)))
                .with_payload(format!("{} {text}\n", folder::certificate(certificate)))
                .confirmed_by("Success!"),
        ],
        Resource::Backend(name) => vec![
            Command::new(format!("add backend {name} from profile.{text}"))
                .confirmed_by("registered"),
        ],
        Resource::Server { backend, name } => vec![
            Command::new(format!("add server {backend}/{name} {text}")).confirmed_by("registered"),
            // A spare has no check.
            Command {
                may_fail: true,
                ..Command::new(format!("enable health {backend}/{name}"))
            },
        ],
        Resource::Program(key) => vec![Command::new(format!("add map {PROGRAMS} {key} {text}"))],
    };
    commands.extend(enable(resource));
    for command in &mut commands {
        command.subject = Some(resource.clone());
    }
    commands
}

/// Gives a file that HAProxy has this text, and rebuilds what uses it.
pub(crate) fn load_file(resource: &Resource, pem: &Text) -> Vec<Command> {
    vec![
        on_file("set", resource)
            .with_payload(pem.clone())
            .confirmed_by("ransaction"),
        on_file("commit", resource).confirmed_by("Success!"),
        // A commit that fails leaves its transaction open, which would fail every later certificate.
        Command {
            may_fail: true,
            ..on_file("abort", resource)
        },
    ]
}

/// Gives an entry of `programs` that HAProxy already has this text.
pub(crate) fn set_program(key: &str, text: &Text) -> Command {
    Command::new(format!("set map {PROGRAMS} {key} {text}"))
}

/// A command on a resource that is a file.
pub(crate) fn on_file(verb: &str, resource: &Resource) -> Command {
    let store = match resource {
        Resource::Authorities(_) => "ca-file",
        Resource::Revocations(_) => "crl-file",
        _ => "cert",
    };
    let file = folder::file_of(resource).unwrap_or_default();
    Command::new(format!("{verb} ssl {store} {file}"))
}

/// Lets an existing resource take requests.
pub(crate) fn enable(resource: &Resource) -> Option<Command> {
    switch(resource, "publish", "enable")
}

/// Keeps new requests from a resource. Those that it has go on.
pub(crate) fn disable(resource: &Resource) -> Option<Command> {
    switch(resource, "unpublish", "disable")
}

fn switch(resource: &Resource, for_backend: &str, for_server: &str) -> Option<Command> {
    Some(Command::new(match resource {
        Resource::Backend(name) => format!("{for_backend} backend {name}"),
        Resource::Server { backend, name } => format!("{for_server} server {backend}/{name}"),
        _ => return None,
    }))
}

/// Deletes a disabled resource. HAProxy refuses while anything uses it.
pub(crate) fn delete(resource: &Resource) -> Option<Command> {
    Some(Command::new(match resource {
        Resource::DefaultCertificate(_) => return None,
        Resource::Certificate(_) | Resource::Authorities(_) | Resource::Revocations(_) => {
            return Some(on_file("del", resource));
        }
        Resource::Binding { table, certificate } => {
            let (list, file) = (folder::crt_list(table), folder::certificate(certificate));
            format!("del ssl crt-list {list} {file}")
        }
        Resource::Backend(name) => format!("del backend {name}"),
        Resource::Server { backend, name } => format!("del server {backend}/{name}"),
        Resource::Program(key) => format!("del map {PROGRAMS} {key}"),
    }))
}

/// Leaves out the payload, which may be a private key.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.200}", self.line)
    }
}

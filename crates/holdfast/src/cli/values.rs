//! How the values of flags are read.

use std::{net::IpAddr, time::Duration};

use clap::{Arg, ArgAction, builder::BoolishValueParser};
use holdfast_common::value::{Hostname, Name};
use ipnet::IpNet;

/// Gives a flag its environment variable, and lets a switch be set to false.
pub(super) fn complete(argument: Arg) -> Arg {
    // `KUBECONFIG` and the like have their own meaning, and only settings need a variable.
    let Some(long) = argument
        .get_long()
        .filter(|_| argument.get_short().is_none())
    else {
        return argument;
    };
    let variable = format!("HOLDFAST_{}", long.to_uppercase().replace('-', "_"));
    let argument = argument.env(variable).hide_env_values(true);
    if !matches!(argument.get_action(), ArgAction::SetTrue) {
        return argument;
    }
    let is_on = !argument.get_default_values().is_empty();
    argument
        .action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1)
        .require_equals(true)
        .default_value(is_on.to_string())
        .default_missing_value("true")
        .hide_possible_values(true)
        .hide_default_value(!is_on)
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let limit = Duration::from_secs(100 * 366 * 86_400);
    let duration = humantime::parse_duration(text)
        .ok()
        .filter(|it| *it <= limit);
    duration.ok_or_else(|| "use a number with a unit, such as 500ms, 5s, 10m or 90d".to_owned())
}

/// `:PORT` is every address, as in Go's programs.
pub(super) fn bind(text: &str) -> Result<std::net::SocketAddr, String> {
    let address = match text.split_once(':') {
        Some(("", port)) => format!("[::]:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    let hint = "use ADDRESS:PORT, such as 127.0.0.1:8080, or [::]:8080 for every address";
    address.parse().map_err(|_| hint.to_owned())
}

pub(super) fn network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let network = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "use an address or a range, such as 192.0.2.0/24".to_owned())
}

/// An IP address or a DNS name.
pub(super) fn address(text: &str) -> Result<String, String> {
    let text = text.trim();
    match text.parse::<IpAddr>() {
        Ok(ip) => Ok(ip.to_string()),
        Err(_) => Hostname::parse(text)
            .map(|it| it.to_string())
            .map_err(|it| it.to_string()),
    }
}

/// The name of a Kubernetes object.
pub(super) fn name(text: &str) -> Result<Name, String> {
    let text = text.trim();
    let name = Name::parse(text)
        .ok()
        .filter(|_| !text.contains(|c: char| c == '_' || c.is_uppercase()));
    name.ok_or_else(|| "use lower-case letters, digits, '-' and '.'".to_owned())
}

/// The name of a ring or a shard.
pub(super) fn shard_name(text: &str) -> Result<String, String> {
    match holdfast_sharder::contract::is_name(text) {
        true => Ok(text.to_owned()),
        false => Err(
            "use up to 63 lower-case letters and digits, with '-' and '.' between them".to_owned(),
        ),
    }
}

pub(super) fn log_level(text: &str) -> Result<String, String> {
    // A filter takes any bare word for a module's name, which would silence every log.
    let level = |part: &str| {
        part.rsplit('=')
            .next()
            .unwrap_or(part)
            .parse::<tracing::level_filters::LevelFilter>()
    };
    match text.split(',').all(|part| level(part).is_ok()) {
        true => Ok(text.to_owned()),
        false => Err("use error, warn, info, debug or trace".to_owned()),
    }
}

//! The rows of `show servers state`.

use std::net::SocketAddr;

pub(crate) struct ServerState<'a> {
    pub(crate) backend: &'a str,
    pub(crate) name: &'a str,
    pub(crate) address: Option<SocketAddr>,
    /// Whether it is meant to take requests.
    pub(crate) is_enabled: bool,
    pub(crate) is_down: bool,
    /// Whether its failures can mark it down.
    pub(crate) is_checked: bool,
}

impl<'a> ServerState<'a> {
    pub(crate) fn all(reply: &'a str) -> impl Iterator<Item = Self> {
        let rows = reply.lines().filter(|row| !row.starts_with('#'));
        rows.filter_map(Self::parse)
    }

    fn parse(row: &'a str) -> Option<Self> {
        const HAS_CHECK: u8 = 2;
        let fields: Vec<&str> = row.split(' ').collect();
        let name = *fields.get(3).filter(|_| fields.len() > 18)?;
        // The name starts with the endpoint, also where the server leads to the tunnel.
        let endpoint = name.split('-').next()?.rsplit_once(':');
        Some(Self {
            backend: fields[1],
            name,
            address: endpoint
                .and_then(|(ip, port)| Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?))),
            is_down: fields[5] == "0",
            is_enabled: fields[6] == "0",
            is_checked: fields[13].parse::<u8>().ok()? & HAS_CHECK != 0,
        })
    }
}

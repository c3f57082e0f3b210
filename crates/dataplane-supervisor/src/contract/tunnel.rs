//! How HAProxy tells `agent/tunnel/` where a connection is to go, which is in the server name, and
//! how it hears why that failed, which is in an alert.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use holdfast_common::{content_id, model::BackendTls};

use super::relay;
use crate::folder::TUNNEL_SOCKET;

/// The variable in which a worker has the most bytes of headers that it takes.
pub(crate) const ROOM: &str = "proc.room_for_headers";
/// Where the frontend of `render/websockets.rs` listens.
pub(crate) const WEBSOCKETS: &str = "websockets.sock";
/// Takes the place of an [`id`], for an endpoint with no TLS.
const PLAIN: &str = "plain";

/// The alerts by which the tunnel refuses a handshake. TLS leaves their numbers unassigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alert {
    Unreachable = 240,
    Certificate = 241,
}

impl Alert {
    /// What HAProxy then has as `ssl_bc_err`, with OpenSSL 3 and with 1.1.
    pub(crate) fn errors(self) -> String {
        let [new, old] = [0x0A00_0000, 0x1409_4000].map(|it| it + 1000 + self as u32);
        format!("{new} {old}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target<'a> {
    /// With the [`id`] of its TLS.
    Endpoint(SocketAddr, Option<&'a str>),
    /// One of [`relay::SOCKETS`], by its position.
    Relay(usize),
}

/// What a server name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Order<'a> {
    pub(crate) target: Target<'a>,
    /// See [`ROOM`]. A health check has none, and needs none.
    pub(crate) room: Option<usize>,
    /// The request's host, if the endpoint is to get that as SNI.
    pub(crate) host: Option<&'a str>,
}

/// What stands for one way of speaking TLS.
pub(crate) fn id(tls: &BackendTls) -> String {
    content_id(&[&serde_json::to_vec(tls).unwrap_or_default()])
}

/// The address of a server that leads to the tunnel.
pub(crate) fn address() -> String {
    format!("unix@{TUNNEL_SOCKET}")
}

impl Target<'_> {
    fn labels(self) -> String {
        match self {
            Self::Endpoint(endpoint, id) => {
                let ip = match endpoint.ip() {
                    IpAddr::V4(ip) => ip.to_ipv6_mapped(),
                    IpAddr::V6(ip) => ip,
                };
                let id = id.unwrap_or(PLAIN);
                format!("{:x}.{}.{id}", ip.to_bits(), endpoint.port())
            }
            Self::Relay(position) => format!("relay.{position}.{PLAIN}"),
        }
    }

    /// The expression for a server's `sni`.
    pub(crate) fn sni(self, with_host: bool) -> String {
        let labels = self.labels();
        match with_host {
            false => format!("str({labels}),concat(.,{ROOM},.t)"),
            // Unlike the header, `base` is never missing.
            true => {
                format!("base,field(1,/),host_only,rtrim(.),concat(.{labels}.,{ROOM},.t),ltrim(.)")
            }
        }
    }

    /// The name for its `check-sni`.
    pub(crate) fn check_sni(self) -> String {
        format!("{}.check.t", self.labels())
    }
}

impl<'a> Order<'a> {
    pub(crate) fn read(server_name: &'a str) -> Option<Self> {
        let mut labels = server_name.rsplitn(6, '.').skip(1);
        let (room, id, number) = (labels.next()?, labels.next()?, labels.next()?);
        let target = match labels.next()? {
            "relay" => Target::Relay(
                number
                    .parse()
                    .ok()
                    .filter(|it| *it < relay::SOCKETS.len())?,
            ),
            ip => {
                let ip = Ipv6Addr::from_bits(u128::from_str_radix(ip, 16).ok()?);
                let endpoint = SocketAddr::new(ip.to_canonical(), number.parse().ok()?);
                Target::Endpoint(endpoint, Some(id).filter(|it| *it != PLAIN))
            }
        };
        Some(Self {
            target,
            room: room.parse().ok(),
            host: labels.next(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_name_gives_back_its_order() {
        for target in [
            Target::Endpoint("10.1.0.7:8443".parse().unwrap(), Some("abc")),
            Target::Endpoint("[fd00::7]:1".parse().unwrap(), None),
            Target::Relay(1),
        ] {
            let order = |room, host| Some(Order { target, room, host });
            assert_eq!(Order::read(&target.check_sni()), order(None, None));
            let name = format!("shop.test.{}.36864.t", target.labels());
            assert_eq!(Order::read(&name), order(Some(36864), Some("shop.test")));
        }
    }
}

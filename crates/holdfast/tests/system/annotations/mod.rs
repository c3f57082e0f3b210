//! The annotations of ingress-nginx, as a client and a backend see them.

mod access;
mod asking;
mod authentication;
pub(crate) mod authority;
mod bad_values;
mod balancing;
mod client_certificates;
mod clients;
mod compat;
mod estate;
mod health;
mod large_headers;
mod leaving;
mod lifecycle;
pub(crate) mod mock;
mod nginx;
mod overload;
mod paths;
mod placement;
mod responses;
mod services;
pub(crate) mod stage;
mod takeover;
mod tunnel;
mod upstream;
mod vouched;
mod ways_in;

pub(crate) use self::stage::{annotated, data, site};

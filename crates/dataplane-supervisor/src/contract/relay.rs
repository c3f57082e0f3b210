//! The names by which a request takes a second hop through HAProxy. No client's headers reach it.

/// The backend that leads there.
pub(crate) const BACKEND: &str = "holdfast.relay";
/// The same, for a request whose body is counted or copied there, or whose response is timed.
pub(crate) const COUNTING: &str = "holdfast.relay-counting";
/// Follows the name of either, for a request whose response is compressed.
pub(crate) const COMPRESSING: &str = "-gzip";
/// The server of each.
pub(crate) const SERVER: &str = "inner";
/// The same for gRPC, whose frames HTTP/1 would not keep.
pub(crate) const GRPC_SERVER: &str = "inner-h2";
/// Where the second frontends listen: that of [`BACKEND`], and that of [`COUNTING`].
pub(crate) const SOCKETS: [&str; 2] = ["relay.sock", "relay-counting.sock"];
/// What the headers below, and those for other variables, start with.
pub(crate) const PREFIX: &str = "x-holdfast-relay-";
/// In a request, its [`RouteValue`](super::RouteValue).
pub(crate) const ROUTE: &str = "x-holdfast-relay-route";
/// In a response, the status that the backend gave, or 0. Then the key of its reason, and the endpoint.
pub(crate) const OUTCOME: &str = "x-holdfast-relay-outcome";
/// The error with which the Lua ends a request whose body is beyond its limit.
pub(crate) const TOO_LARGE: &str = "the body is beyond its limit";
/// The same for a response that is beyond its deadline.
pub(crate) const TOO_LATE: &str = "the response is beyond its deadline";
/// The largest error page, with its headers. A reply of the Lua must fit one buffer.
#[cfg(test)]
pub(super) const LARGEST_PAGE: u32 = holdfast_common::model::Clients::USUAL_HEADER_BYTES;

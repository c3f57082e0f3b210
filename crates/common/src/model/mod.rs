//! The proxy-neutral routing model that every source of routes translates into.
//!
//! A request arrives on a [`Listener`], which names a table. Its host picks one [`Site`] of that
//! table, its path picks a [`Route`] of that site, and the route's first matching [`Rule`] runs its
//! [`Filter`]s and sends it to a [`Backend`]. A [`ServerName`] picks the [`Certificate`].

mod backend;
mod filter;
mod listener;
mod route;
mod tls;

pub use backend::{Backend, Endpoints};
pub use filter::{Filter, HeaderEdits};
pub use listener::{Listener, Protocol, ingress_table};
pub use route::{
    Condition, HttpsRedirect, PathMatch, Route, Rule, Site, SiteId, Source, Target, TextMatch,
};
pub use tls::{Certificate, KeyKind, ServerName};

/// Leaving defaults out keeps entries small, and digests stable when a release adds a field.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

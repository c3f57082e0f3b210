//! Holdfast's own certificates, kept in one Secret and rotated by whichever replica gets there first.
//!
//! A [`Rotator`] watches the Secret, writes it as far as its [`WritePolicy`] allows, and keeps the
//! `caBundle` of webhook configurations in step. Servers and clients hold an [`Identity`] and ask it
//! for the current [`Credentials`] on each new connection, so a rotation needs no restart.
//!
//! ```no_run
//! # async fn example(client: kube::Client) {
//! use holdfast_certs::{Rotator, RotatorSettings};
//!
//! let (rotator, identity) = Rotator::new(client, RotatorSettings::new("edge", "holdfast-tls"));
//! let task = tokio::spawn(rotator.run());
//! let tls = identity.ready().await.webhook_server();
//! # }
//! ```

pub mod api;
mod certificate;
mod contents;
mod credentials;
mod identity;
mod injector;
mod issue;
mod plan;
mod rotator;
mod settings;
mod verifier;

pub use credentials::{Credentials, CredentialsError, Expiry};
pub use identity::Identity;
pub use issue::IssueError;
pub use rotator::Rotator;
pub use settings::{
    Name, RotatorSettings, Validity, ValidityError, WebhookConfiguration, WritePolicy,
};

//! The Lease election: [`machine`] decides, and [`elector`] makes the calls.

mod elector;
mod handle;
mod lease;
pub(crate) mod machine;
mod observer;
pub(crate) mod record;
mod settings;

pub use self::lease::ADDRESS;
pub use elector::{ClientError, Elector};
pub use handle::ElectionHandle;
pub use settings::{Candidacy, ElectionSettings, Timing, TimingError};

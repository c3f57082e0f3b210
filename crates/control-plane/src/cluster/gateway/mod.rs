//! What the holder writes for Gateway API: a Service for each Gateway, and every status.

mod features;
mod gate;
mod service;
mod status;
mod writer;

pub(super) use self::{gate::Gate, writer::Writer};

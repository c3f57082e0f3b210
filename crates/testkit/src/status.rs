//! A replica's `/status`, read without the product's own types so that the JSON itself is tested.

use anyhow::{Context, Result};
use serde_json::Value;

/// The reply of `/status`. A missing field is an error.
#[derive(Debug, Clone)]
pub struct Status(pub Value);

/// Which HAProxy runs. Equal values mean that there was no restart and no reload in between.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Haproxy {
    /// The master's process id.
    pub master_pid: u32,
    /// The current worker's process id.
    pub worker_pid: u32,
    /// Reloads since the first start.
    pub reloads: u64,
}

impl Status {
    /// Whether `role` is `leader`.
    pub fn leads(&self) -> bool {
        self.0["role"] == "leader"
    }

    /// The identity of the holder, if the replica knows of one.
    pub fn leader(&self) -> Option<&str> {
        self.0["leader"].as_str()
    }

    /// How often this process has rendered.
    pub fn renders(&self) -> Result<u64> {
        self.number("/renders")
    }

    /// The digest of the snapshot that HAProxy has applied.
    pub fn digest(&self) -> Result<String> {
        self.text("/config/digest").map(str::to_owned)
    }

    /// HAProxy's processes and reload count.
    pub fn haproxy(&self) -> Result<Haproxy> {
        Ok(Haproxy {
            master_pid: self.number("/haproxy/master_pid")?.try_into()?,
            worker_pid: self.number("/haproxy/worker_pid")?.try_into()?,
            reloads: self.number("/haproxy/reloads")?,
        })
    }

    /// The number at a JSON pointer, such as `/haproxy/old_workers`.
    pub fn number(&self, pointer: &str) -> Result<u64> {
        let value = self.0.pointer(pointer).and_then(Value::as_u64);
        value.with_context(|| format!("no number at {pointer} in {}", self.0))
    }

    /// The string at a JSON pointer.
    pub fn text(&self, pointer: &str) -> Result<&str> {
        let value = self.0.pointer(pointer).and_then(Value::as_str);
        value.with_context(|| format!("no string at {pointer} in {}", self.0))
    }
}

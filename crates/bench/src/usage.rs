//! The processor time and memory of processes, from `/proc`.

use std::fs;

use anyhow::{Context, Result};
use holdfast_testkit::process::descendants;

/// The kernel reports processor time in hundredths of a second on every architecture in use.
const MILLIS_PER_TICK: f64 = 10.0;

/// Some processes, measured together.
pub(crate) struct Usage(Vec<u32>);

impl Usage {
    /// One process alone.
    pub(crate) fn own(id: u32) -> Self {
        Self(vec![id])
    }

    /// A process and all below it, such as a replica and its HAProxy.
    pub(crate) fn tree(id: u32) -> Self {
        Self([vec![id], descendants(id)].concat())
    }

    /// User and system time so far, in milliseconds.
    pub(crate) fn cpu(&self) -> Result<f64> {
        self.sum("stat", |text| {
            let mut fields = text.rsplit_once(')')?.1.split_whitespace().skip(11);
            let mut ticks = || fields.next()?.parse::<f64>().ok();
            Some((ticks()? + ticks()?) * MILLIS_PER_TICK)
        })
    }

    /// Resident memory in MiB. A page that two of the processes share counts twice.
    pub(crate) fn memory(&self) -> Result<f64> {
        self.sum("status", |text| mebibytes(text, "VmRSS:"))
    }

    /// The most resident memory that each has ever had, in MiB.
    pub(crate) fn peak_memory(&self) -> Result<f64> {
        self.sum("status", |text| mebibytes(text, "VmHWM:"))
    }

    fn sum(&self, file: &str, read: impl Fn(&str) -> Option<f64>) -> Result<f64> {
        let one = |id: &u32| {
            let path = format!("/proc/{id}/{file}");
            let text = fs::read_to_string(&path).ok();
            text.and_then(|text| read(&text))
                .with_context(|| format!("cannot read {path}"))
        };
        self.0.iter().map(one).sum()
    }
}

fn mebibytes(status: &str, field: &str) -> Option<f64> {
    let kibibytes = status.split_once(field)?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}

//! `holdfast sharder` and its shards, with the rights that the chart gives them.

mod clients;
#[expect(dead_code, reason = "the tests call `run`, and not `main`")]
#[path = "../../../sharder/examples/configmap_shard.rs"]
mod configmap_shard;
mod fleet;
mod moves;
mod rings;

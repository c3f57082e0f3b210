//! Holdfast's development commands.
fn main() {}

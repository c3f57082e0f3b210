//! Holdfast's vocabulary: snapshots, the routing model and checked values.

//! A Kubernetes ingress controller with HAProxy inside.
fn main() {}

//! Watches Kubernetes objects and translates them into Holdfast's routing model.

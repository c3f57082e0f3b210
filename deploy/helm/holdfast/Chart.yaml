apiVersion: v2
name: holdfast
description: A Kubernetes ingress controller with HAProxy inside
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [ingress, haproxy]

# Where the Services of shop.yaml lead when there is no cluster. Any HTTP server on these ports will
# do, such as `cargo run --bin holdfast-echo -- --name web --bind 127.0.0.1:8001`.
# In a cluster, leave this file out and give each Service a selector.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web
  labels:
    kubernetes.io/service-name: web
addressType: IPv4
ports:
  - name: http
    port: 8001
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: api
  labels:
    kubernetes.io/service-name: api
addressType: IPv4
ports:
  - name: http
    port: 8002
endpoints:
  - addresses: [127.0.0.1]

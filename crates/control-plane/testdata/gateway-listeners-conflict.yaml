# Neither of two conflicting listeners wins, and an older Gateway keeps its port.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: old, creationTimestamp: "2020"}
spec:
  gatewayClassName: holdfast
  listeners:
    - {name: a, port: 80, protocol: HTTP, hostname: a.test}
    - {name: again, port: 80, protocol: HTTP, hostname: a.test}
    - {name: rest, port: 80, protocol: HTTP}
    - {name: plain, port: 443, protocol: HTTP}
    - {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}}
    - {name: quic, port: 80, protocol: UDP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: new}
spec:
  gatewayClassName: holdfast
  listeners: [{name: http, port: 80, protocol: HTTP}]

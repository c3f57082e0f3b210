# A method beats headers, headers beat age, and a bad match or filter hurts only its own rule.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: holdfast
  listeners: [{name: http, port: 8000, protocol: HTTP, hostname: "*.test"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: old, creationTimestamp: "2020"}
spec:
  parentRefs: [{name: edge}]
  hostnames: [a.test, a.example]
  rules:
    - backendRefs: [{name: web, port: 80}]
      filters:
        - type: RequestHeaderModifier
          requestHeaderModifier: {set: [{name: X-B, value: first}, {name: x-b, value: second}]}
    - matches: [{path: {type: RegularExpression, value: "/a)|(b"}}]
    - matches: [{path: {value: /framed}}]
      filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [Content-Length]}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: new}
spec:
  parentRefs: [{name: edge}, {name: edge, sectionName: gone}]
  hostnames: [a.test]
  rules:
    - matches: [{}, {headers: [{name: X-A, value: 1}, {name: x-a, value: 2}]}, {method: GET}]
      timeouts: {request: 0s, backendRequest: 1m30s}
      backendRefs: [{name: web, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}

# A Gateway for the Service `web`. Requests with `x-beta: yes` get their paths rewritten.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: holdfast
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: app
spec:
  parentRefs:
    - name: edge
  hostnames: [app.example.test]
  rules:
    - backendRefs:
        - {name: web, port: 80}
    - matches:
        - headers:
            - {name: x-beta, value: "yes"}
      filters:
        - type: URLRewrite
          urlRewrite:
            path: {type: ReplacePrefixMatch, replacePrefixMatch: /beta}
      backendRefs:
        - {name: web, port: 80}

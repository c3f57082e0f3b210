# Two Ingresses claim /api. The older wins, whatever their names and order.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: a-younger
  creationTimestamp: "2025-01-01T00:00:00Z"
spec:
  rules:
    - host: a.test
      http:
        paths:
          - {path: /api/, pathType: Prefix, backend: {service: {name: new, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: b-older
  creationTimestamp: "2020-01-01T00:00:00Z"
spec:
  rules:
    - host: a.test
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: new}, spec: {ports: [{port: 80}]}}

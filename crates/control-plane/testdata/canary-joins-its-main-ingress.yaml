# The canary reads its path as the main Ingress does, and inherits its filters.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: main
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /$1
spec:
  rules:
    - host: a.test
      http:
        paths:
          - {path: "/app/(.*)", pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: canary
  annotations:
    nginx.ingress.kubernetes.io/canary: "True"
    nginx.ingress.kubernetes.io/canary-weight: "10"
spec:
  rules:
    - host: a.test
      http:
        paths:
          - {path: "/app/(.*)", pathType: ImplementationSpecific, backend: {service: {name: new, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: orphan
  annotations:
    nginx.ingress.kubernetes.io/canary: "true"
spec:
  rules:
    - host: b.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: new, port: {number: 80}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: new}, spec: {ports: [{port: 80}]}}

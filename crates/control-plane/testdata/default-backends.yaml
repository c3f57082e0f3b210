# One with rules covers its own hosts and unknown ones. One without covers all the rest.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: with-rules
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  rules:
    - host: a.test
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: bare
spec:
  defaultBackend: {service: {name: last, port: {number: 80}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: last}, spec: {ports: [{port: 80}]}}

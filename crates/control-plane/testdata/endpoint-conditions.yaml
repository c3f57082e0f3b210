# No conditions means ready. Terminating endpoints serve only while none is ready.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
spec:
  rules:
    - host: a.test
      http:
        paths:
          - {path: /ready, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: /draining, pathType: Prefix, backend: {service: {name: old, port: {number: 80}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: old}, spec: {ports: [{port: 80}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
ports: [{port: 8080}]
endpoints:
  - {addresses: [192.0.2.1, 192.0.2.9]}
  - {addresses: [192.0.2.2], conditions: {ready: false, serving: true, terminating: true}}
  - {addresses: [192.0.2.3], conditions: {ready: false, serving: false, terminating: true}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: old, labels: {kubernetes.io/service-name: old}}
ports: [{port: 8080}]
endpoints:
  - {addresses: [192.0.2.2], conditions: {ready: false, serving: true, terminating: true}}
  - {addresses: [192.0.2.3], conditions: {ready: false, serving: false, terminating: true}}

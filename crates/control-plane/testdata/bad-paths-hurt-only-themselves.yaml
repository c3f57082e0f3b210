# Each bad field is named, and the good path is still served.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
spec:
  rules:
    - host: a.test
      http:
        paths:
          - {path: /ok, pathType: Exact, backend: {service: {name: web, port: {number: 80}}}}
          - {path: no-slash, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: /a/../b, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: /x, pathType: Regex, backend: {service: {name: web, port: {number: 80}}}}
          - {path: "/a b;${X}", pathType: Exact, backend: {service: {name: gone, port: {number: 80}}}}
    - host: "bad host"
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}

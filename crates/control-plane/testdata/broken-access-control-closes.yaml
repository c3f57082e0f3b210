# A bad allow list, a missing Secret and a snippet each leave a rule with no target.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: list
  annotations:
    nginx.ingress.kubernetes.io/whitelist-source-range: 10.0.0.0/33
spec:
  rules:
    - host: list.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: password
  annotations:
    nginx.ingress.kubernetes.io/auth-type: basic
    nginx.ingress.kubernetes.io/auth-secret: gone
spec:
  rules:
    - host: password.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: snippet
  annotations:
    nginx.ingress.kubernetes.io/configuration-snippet: deny all;
spec:
  rules:
    - host: snippet.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: timeout
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: soon
spec:
  rules:
    - host: timeout.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}

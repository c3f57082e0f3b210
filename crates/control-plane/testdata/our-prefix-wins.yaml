# The same key under holdfast.dev/ wins, and an unknown key is reported.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
  annotations:
    nginx.ingress.kubernetes.io/ssl-redirect: "true"
    holdfast.dev/ssl-redirect: "false"
    nginx.ingress.kubernetes.io/sll-redirect: "false"
spec:
  rules:
    - host: a.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}

# A listener chooses the namespaces of its routes, and a grant those that may use a Service.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: infra}
spec:
  gatewayClassName: holdfast
  listeners:
    - name: http
      port: 8000
      protocol: HTTP
      allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {edge: "yes"}}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: team, labels: {edge: "yes"}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: calls, namespace: team}
spec:
  parentRefs: [{name: edge, namespace: infra}]
  rules:
    - matches: [{method: {method: Get}}]
      backendRefs: [{name: web, namespace: default, port: 80}, {name: secret, namespace: default, port: 80}]
    - matches: [{method: {service: Alias}}]
      backendRefs: [{name: alias, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: alias, namespace: team}
spec: {type: ExternalName, externalName: secret.default.svc}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: stranger}
spec:
  parentRefs: [{name: edge, namespace: infra}]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: web}
spec:
  from: [{group: gateway.networking.k8s.io, kind: GRPCRoute, namespace: team}]
  to: [{group: "", kind: Service, name: web}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}

# What a replica may do in tests. Lease writes have a binding of their own, so a test can revoke them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: holdfast}
rules:
  - {apiGroups: [""], resources: [services, secrets], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, ingressclasses], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch, update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [get, list, watch, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: holdfast}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast}
subjects: [{kind: ServiceAccount, name: holdfast, namespace: holdfast}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: holdfast-lease-writer, namespace: holdfast}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: holdfast-lease-writer, namespace: holdfast}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-lease-writer}
subjects: [{kind: ServiceAccount, name: holdfast, namespace: holdfast}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: holdfast, namespace: holdfast}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: holdfast, namespace: holdfast}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast}
subjects: [{kind: ServiceAccount, name: holdfast, namespace: holdfast}]

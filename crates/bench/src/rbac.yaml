# An installation may touch only the Lease and Secret of its own name. Here each fleet has another.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: any-lease, namespace: holdfast}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: any-lease, namespace: holdfast}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: any-lease}
subjects: [{kind: ServiceAccount, name: holdfast, namespace: holdfast}]

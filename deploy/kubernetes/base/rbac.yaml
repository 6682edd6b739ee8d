apiVersion: v1
kind: ServiceAccount
metadata: {name: reconciler, namespace: reconciler}
---
# Add the kinds that you declare. It takes effect only where it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reconciler-objects}
rules:
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
---
# One of these for each namespace that it manages.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reconciler-objects, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconciler-objects}
subjects: [{kind: ServiceAccount, name: reconciler, namespace: reconciler}]
---
# The UID of kube-system tells this cluster from another at the same address.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reconciler-identity}
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reconciler-identity}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconciler-identity}
subjects: [{kind: ServiceAccount, name: reconciler, namespace: reconciler}]

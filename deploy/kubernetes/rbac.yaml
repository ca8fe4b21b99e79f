# What dsync needs in the namespace where it keeps its locks:
#   kubectl apply --namespace NAMESPACE --filename rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dsync
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dsync
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dsync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: dsync
subjects:
  - kind: ServiceAccount # in the same namespace; name your own if your pods have one
    name: dsync

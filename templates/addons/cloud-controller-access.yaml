apiVersion: v1
kind: ServiceAccount
metadata: { name: aws-cloud-controller-manager, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: "system:cloud-controller-manager" }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch, delete] }
  - { apiGroups: [""], resources: [nodes/status], verbs: [patch] }
  - { apiGroups: [""], resources: [services, services/status], verbs: [get, list, watch, update, patch] }
  - { apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, update, patch] }
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: "system:cloud-controller-manager" }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:cloud-controller-manager" }
subjects: [{ kind: ServiceAccount, name: aws-cloud-controller-manager, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: aws-cloud-controller-manager, namespace: kube-system }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update] }
  # For --use-service-account-credentials.
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [get, create] }
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [node-controller, route-controller, service-controller]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: aws-cloud-controller-manager, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: aws-cloud-controller-manager }
subjects: [{ kind: ServiceAccount, name: aws-cloud-controller-manager, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: "cloud-controller-manager:apiserver-authentication-reader", namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader }
subjects: [{ kind: ServiceAccount, name: aws-cloud-controller-manager, namespace: kube-system }]

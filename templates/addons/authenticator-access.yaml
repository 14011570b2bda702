apiVersion: v1
kind: ServiceAccount
metadata: { name: aws-iam-authenticator, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: aws-iam-authenticator }
rules:
  - { apiGroups: [iamauthenticator.k8s.aws], resources: [iamidentitymappings], verbs: [get, list, watch] }
  - { apiGroups: [iamauthenticator.k8s.aws], resources: [iamidentitymappings/status], verbs: [patch, update] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [aws-auth], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: aws-iam-authenticator }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aws-iam-authenticator }
subjects: [{ kind: ServiceAccount, name: aws-iam-authenticator, namespace: kube-system }]

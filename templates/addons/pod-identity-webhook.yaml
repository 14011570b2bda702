apiVersion: v1
kind: ServiceAccount
metadata: { name: pod-identity-webhook, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: pod-identity-webhook }
rules: [{ apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: pod-identity-webhook }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pod-identity-webhook }
subjects: [{ kind: ServiceAccount, name: pod-identity-webhook, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: pod-identity-webhook, namespace: kube-system }
rules: [{ apiGroups: [""], resources: [configmaps], verbs: [get, list, watch] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: pod-identity-webhook, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: pod-identity-webhook }
subjects: [{ kind: ServiceAccount, name: pod-identity-webhook, namespace: kube-system }]
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: pod-identity-webhook, namespace: kube-system }
spec: { selfSigned: {} }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: pod-identity-webhook, namespace: kube-system }
spec:
  secretName: pod-identity-webhook-cert
  commonName: pod-identity-webhook.kube-system.svc
  dnsNames: [pod-identity-webhook.kube-system.svc]
  # It is its own authority, so each renewal briefly fails calls: renew rarely.
  duration: 87600h0m0s
  issuerRef: { kind: Issuer, name: pod-identity-webhook }
---
apiVersion: v1
kind: Service
metadata: { name: pod-identity-webhook, namespace: kube-system }
spec:
  selector: { app: pod-identity-webhook }
  ports: [{ name: https, port: 443, targetPort: https }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: pod-identity-webhook, namespace: kube-system }
spec:
  selector: { matchLabels: { app: pod-identity-webhook } }
  maxUnavailable: 1

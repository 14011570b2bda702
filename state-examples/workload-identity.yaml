# IAM roles for service accounts. See docs/iam.md.
# Needs beforehand: the bucket example-discovery in eu-west-1, whose objects anyone may read.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: workload-identity.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
    - { name: a, zone: eu-west-1a, type: Public }
  api:
    loadBalancer: { type: Public }
  kubernetesApiAccess: [203.0.113.0/24]
  etcdClusters:
    - name: main
      etcdMembers: [{ name: a, instanceGroup: control-plane }]

  serviceAccountIssuerDiscovery:
    discoveryStore: s3://example-discovery/workload-identity
    enableAWSOIDCProvider: true
  iam:
    # The EBS driver gets a role of its own, in place of the control plane's.
    useServiceAccountExternalPermissions: true
    serviceAccountExternalPermissions:
      - name: reports
        namespace: default
        aws:
          inlinePolicy: |
            [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::example-reports/*"}]
  # The webhook hands each pod its role, and gets its certificate from cert-manager.
  podIdentityWebhook:
    enabled: true
  certManager:
    enabled: true
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
spec:
  role: ControlPlane
  subnets: [a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  subnets: [a]
  minSize: 2
  maxSize: 2
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reports
  namespace: default

# More permissions for the instances' roles, under a boundary. See docs/iam.md.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: iam.example.com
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

  iam:
    allowContainerRegistry: true
    # No role of the cluster can do more than this allows.
    permissionsBoundary: arn:aws:iam::aws:policy/PowerUserAccess
  additionalPolicies:
    node: |
      [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::example-assets/*"}]
  externalPolicies:
    node: [arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy]
    control-plane: [arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy]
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

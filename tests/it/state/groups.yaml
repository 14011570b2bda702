apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
  labels:
    kops.k8s.io/cluster: demo.example.com
spec:
  role: ControlPlane
  subnets: [main]
---
# Where the site runs.
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
  labels:
    kops.k8s.io/cluster: demo.example.com
spec:
  role: Node
  subnets: [main]
  minSize: 2 # one spare
  maxSize: 4
  machineType: m5.large
  nodeLabels:
    tier: front

# The smallest useful cluster: one public subnet, one control-plane node and two workers.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: minimal.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
    # With no cidr, the first apply picks a free range and keeps it.
    - { name: a, zone: eu-west-1a, type: Public }
  api:
    loadBalancer: { type: Public }
  # Who may reach the API. Put your own addresses here.
  kubernetesApiAccess: [203.0.113.0/24]
  etcdClusters:
    - name: main
      etcdMembers: [{ name: a, instanceGroup: control-plane }]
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
  maxSize: 4

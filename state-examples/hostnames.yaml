# Both kinds of node name in one cluster. See docs/hostnames-and-ownership.md.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: hostnames.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
    # Nodes here are called i-0abc…, which is the default.
    - { name: a, zone: eu-west-1a, type: Public, hostnameType: resource-name }
    # Nodes here are called ip-172-20-…eu-west-1.compute.internal.
    - { name: b, zone: eu-west-1b, type: Public, hostnameType: ip-name }
  api:
    loadBalancer: { type: Public }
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
  subnets: [a, b]
  minSize: 2
  maxSize: 4

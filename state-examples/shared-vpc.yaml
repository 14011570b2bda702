# A cluster in a network that someone else runs. See docs/hostnames-and-ownership.md.
# Needs beforehand: the VPC, subnet and NAT gateway named here.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: shared-vpc.example.com
spec:
  kubernetesVersion: 1.36.3
  networkID: vpc-0123456789abcdef0
  subnets:
    # Borrowed: it gets tags for load balancers, which come off again, and nothing else.
    - { name: utility-a, zone: eu-west-1a, type: Utility, id: subnet-0123456789abcdef0 }
    # The cluster's own, in a free range of the VPC, leaving through their gateway.
    - { name: a, zone: eu-west-1a, type: Private, egress: nat-0123456789abcdef0 }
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
  subnets: [a]
  minSize: 2
  maxSize: 4

# Three zones, three control-plane nodes, and no node with a public address.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: ha-private.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
    - { name: a, zone: eu-west-1a, type: Private, cidr: 172.20.32.0/19 }
    - { name: b, zone: eu-west-1b, type: Private, cidr: 172.20.64.0/19 }
    - { name: c, zone: eu-west-1c, type: Private, cidr: 172.20.96.0/19 }
    # These hold the NAT gateways and the load balancer.
    - { name: utility-a, zone: eu-west-1a, type: Utility, cidr: 172.20.0.0/22 }
    - { name: utility-b, zone: eu-west-1b, type: Utility, cidr: 172.20.4.0/22 }
    - { name: utility-c, zone: eu-west-1c, type: Utility, cidr: 172.20.8.0/22 }
  topology:
    # Single costs less, but every zone loses the internet if that gateway's zone fails.
    natGateways: PerZone
  api:
    loadBalancer: { type: Public }
  kubernetesApiAccess: [203.0.113.0/24]
  etcdClusters:
    - name: main
      etcdMembers:
        - { name: a, instanceGroup: control-plane-a }
        - { name: b, instanceGroup: control-plane-b }
        - { name: c, instanceGroup: control-plane-c }
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-a
spec:
  role: ControlPlane
  subnets: [a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-b
spec:
  role: ControlPlane
  subnets: [b]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-c
spec:
  role: ControlPlane
  subnets: [c]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  subnets: [a, b, c]
  machineType: m6i.large
  minSize: 3
  maxSize: 9

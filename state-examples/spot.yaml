# Workers on spot instances, three ways.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: spot.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
    - { name: a, zone: eu-west-1a, type: Public }
    - { name: b, zone: eu-west-1b, type: Public }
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
  name: mixed
spec:
  role: Node
  subnets: [a, b]
  minSize: 2
  maxSize: 4
  capacityRebalance: true
  # One instance on demand, and the rest spot, of whichever type is to be had.
  mixedInstancesPolicy:
    instances: [m6i.large, m5.large]
    onDemandBase: 1
    onDemandAboveBase: 0
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: by-size
spec:
  role: Node
  subnets: [a, b]
  minSize: 0
  maxSize: 10
  # Any type of the right size.
  mixedInstancesPolicy:
    instanceRequirements:
      cpu: { min: "2", max: "8" }
      memory: { min: 8Gi }
    onDemandAboveBase: 0
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: batch-arm
spec:
  role: Node
  subnets: [a]
  minSize: 0
  maxSize: 10
  # One type, at this hourly price at most. An arm64 type gets an arm64 image.
  machineType: m6g.large
  maxPrice: "0.05"
  taints: ["batch=true:NoSchedule"]

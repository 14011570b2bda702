# The built-in add-ons. Cilium and the EBS driver run without being asked for. See docs/addons.md.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: addons.example.com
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

  networking:
    cilium:
      enableEncryption: true
      encryptionType: wireguard
  clusterAutoscaler:
    enabled: true
    expander: least-waste
  # With a queue, which is made along with its rules and the groups' hooks.
  nodeTerminationHandler:
    enabled: true
  awsLoadBalancerController:
    enabled: true
  certManager:
    enabled: true
  metricsServer:
    enabled: true
  snapshotController:
    enabled: true
    installDefaultClass: true
  # Any other value of a built-in chart.
  addonValues:
    metrics-server:
      replicas: 2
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
  maxSize: 6
---
# Empty until a pod asks for its label and tolerates its taint.
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: batch
spec:
  role: Node
  subnets: [a]
  minSize: 0
  maxSize: 10
  nodeLabels: { workload: batch }
  taints: ["workload=batch:NoSchedule"]

# Three etcd members, so that one volume can be lost, with a backup schedule. See docs/backups.md.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: backups.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
  - {name: eu-west-1a, zone: eu-west-1a, type: Public}
  - {name: eu-west-1b, zone: eu-west-1b, type: Public}
  - {name: eu-west-1c, zone: eu-west-1c, type: Public}
  api:
    loadBalancer: {type: Public}
  kubernetesApiAccess: [203.0.113.0/24] # where you work from
  topology:
    dns: {type: None}
  etcdClusters:
  - name: main
    manager:
      backupInterval: 30m # scheduled backups thin out to one a day after a day
      backupRetentionDays: 30
    etcdMembers:
    - {name: a, instanceGroup: control-plane-a}
    - {name: b, instanceGroup: control-plane-b}
    - {name: c, instanceGroup: control-plane-c}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-a
  labels: {kops.k8s.io/cluster: backups.example.com}
spec: {role: ControlPlane, machineType: m6i.large, subnets: [eu-west-1a]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-b
  labels: {kops.k8s.io/cluster: backups.example.com}
spec: {role: ControlPlane, machineType: m6i.large, subnets: [eu-west-1b]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-c
  labels: {kops.k8s.io/cluster: backups.example.com}
spec: {role: ControlPlane, machineType: m6i.large, subnets: [eu-west-1c]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
  labels: {kops.k8s.io/cluster: backups.example.com}
spec:
  role: Node
  machineType: m6i.large
  minSize: 3
  maxSize: 3
  subnets: [eu-west-1a, eu-west-1b, eu-west-1c]

# A Helm chart and Kubernetes objects of your own, which the control plane keeps applied.
# See docs/addons.md.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: charts.example.com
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

  charts:
    - name: podinfo
      repository: https://stefanprodan.github.io/podinfo
      version: 6.7.1
      namespace: shop
      values:
        replicaCount: 2
        ui: { message: Hello }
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
kind: ResourceQuota
metadata:
  name: pods
  namespace: shop
spec:
  hard: { pods: "20" }
---
# Plans do not show a Secret's contents, but the state store holds them.
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: shop
stringData:
  password: change-me

# The team's cluster.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.example.com
spec:
  kubernetesVersion: 1.36.3 # raise with care
  networkCIDR: 172.20.0.0/16
  subnets:
  # The only zone, for now.
  - name: main
    zone: eu-west-1a
    type: Public
    cidr: 172.20.32.0/19
  api:
    loadBalancer: {type: Public}
  kubernetesApiAccess: [203.0.113.0/24]
  cloudLabels:
    team: web
  etcdClusters:
  - name: main
    etcdMembers:
    - name: a
      instanceGroup: control-plane

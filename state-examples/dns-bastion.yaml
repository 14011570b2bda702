# Private nodes, a bastion, and DNS names for it and for the API. See docs/access.md.
# Needs beforehand: the public Route 53 zone example.com.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: dns-bastion.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
    - { name: a, zone: eu-west-1a, type: Private }
    - { name: utility-a, zone: eu-west-1a, type: Utility }
  api:
    loadBalancer: { type: Public }
  kubernetesApiAccess: [203.0.113.0/24]
  etcdClusters:
    - name: main
      etcdMembers: [{ name: a, instanceGroup: control-plane }]

  # The API is api.dns-bastion.example.com.
  dnsZone: example.com
  # Only on the certificate: this record is yours to make.
  additionalSans: [kubernetes.example.org]
  topology:
    dns: { type: Public }
    bastion:
      bastionPublicName: bastion.dns-bastion.example.com
  sshAccess: [203.0.113.0/24]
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
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: bastions
spec:
  role: Bastion
  subnets: [a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: SSHCredential
metadata:
  name: admin
spec:
  # Put your own key here. This one's private half was thrown away.
  publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOOXKYzp7Ux+H0vo3vhfRKdEZQI8Oaq+u7fqkeH+I+7F

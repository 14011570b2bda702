# The words in capitals stand for what the test makes beforehand.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.example.com
spec:
  kubernetesVersion: 1.36.3
  networkID: VPC
  subnets:
    - { name: utility-a, zone: eu-west-1a, type: Utility, id: SUBNET }
    - { name: a, zone: eu-west-1a, type: Private, egress: NAT }
  api:
    loadBalancer: { type: Public }
  kubernetesApiAccess: [203.0.113.0/24]
  sshAccess: [203.0.113.0/24]
  etcdClusters:
    - name: main
      etcdMembers: [{ name: a, instanceGroup: control-plane, volumeSize: 20 }]
  cloudLabels: { team: web }
  dnsZone: example.com
  topology:
    dns: { type: Public }
    bastion:
      bastionPublicName: bastion.demo.example.com
  serviceAccountIssuerDiscovery:
    discoveryStore: s3://example-discovery/demo
    enableAWSOIDCProvider: true
  nodeTerminationHandler: { enabled: true }
  externalPolicies: { node: ["POLICY"] } # until the edit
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
  minSize: 1
  maxSize: 1
  warmPool: { minSize: 0, maxSize: 1 } # until the edit
  suspendProcesses: [AZRebalance] # until the edit
  externalLoadBalancers:
    - targetGroupArn: "TARGETS"
    - loadBalancerName: legacy # until the edit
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
  publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOOXKYzp7Ux+H0vo3vhfRKdEZQI8Oaq+u7fqkeH+I+7F

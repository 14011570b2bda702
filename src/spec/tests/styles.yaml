# note 1
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo.example.com}
x-zone: &zone
  zone: eu-west-1a
  type: Public
spec:
    # note 2
    kubernetesVersion: "1.36.3"   # note 3
    networkCIDR: '172.20.0.0/16'
    subnets:
        - name: a # note 4
          <<: *zone

        # note 5
        - {name: b, zone: eu-west-1b, type: Public}
        -
          <<: *zone
          name: c
    kubernetesApiAccess: &office [
      203.0.113.0/24, # note 6
      198.51.100.0/24,
    ]
    sshAccess: *office
    cloudLabels:
        équipe: Zoë # note 7
        "code": 0420
    additionalPolicies:
        node: |
            [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]
    topology:
    networking: {cilium: {}}
    etcdClusters:
    - etcdMembers: [{name: a, instanceGroup: control-plane}]
      name: >-
        main
# note 8
---
{apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {name: control-plane},
 spec: {role: Master, subnets: [a]}} # note 9
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  subnets:
  - a # note 10
  # note 11
  - b
  nodeLabels: &labels
    tier: front
  cloudLabels: *labels
  taints: []
  minSize: &size 2
  maxSize: *size # note 12

# Sets the fields that manifests written for kops most often have.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  creationTimestamp: null
  name: demo.example.com
spec:
  additionalPolicies:
    node: '[{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]'
  api:
    loadBalancer: {class: Network, type: Public}
  authorization: {rbac: {}}
  awsLoadBalancerController: {enabled: true}
  certManager: {enabled: true}
  channel: stable
  cloudProvider: aws
  clusterAutoscaler: {enabled: true, expander: least-waste, scaleDownUnneededTime: 10m0s, scaleDownUtilizationThreshold: "0.5"}
  configBase: s3://example-state/demo.example.com
  dnsZone: example.com
  etcdClusters:
  - &main
    name: main
    cpuRequest: 200m
    memoryRequest: 100Mi
    manager: {backupRetentionDays: 90}
    etcdMembers: [{name: a, instanceGroup: master, encryptedVolume: true}]
  - {<<: *main, name: events}
  iam: {allowContainerRegistry: true, legacy: false, useServiceAccountExternalPermissions: true}
  kubeDNS: {provider: CoreDNS}
  kubeProxy: {enabled: false}
  kubelet: {anonymousAuth: false, authenticationTokenWebhook: true, authorizationMode: Webhook}
  kubernetesApiAccess: [0.0.0.0/0]
  kubernetesVersion: v1.34.10
  masterPublicName: api.demo.example.com
  metricsServer: {enabled: true}
  networkCIDR: 172.20.0.0/16
  networkID: vpc-0a
  networking: {cilium: {enableNodePort: true}}
  nonMasqueradeCIDR: 100.64.0.0/10
  serviceAccountIssuerDiscovery: {discoveryStore: s3://example-public/demo, enableAWSOIDCProvider: true}
  sshAccess: [0.0.0.0/0]
  sshKeyName: team
  subnets:
  - {name: a, zone: eu-west-1a, type: Public, cidr: 172.20.32.0/19, id: subnet-0a}
  topology:
    bastion: {bastionPublicName: bastion.demo.example.com}
    dns: {type: Public}
    masters: public
    nodes: public
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: master}
spec:
  role: Master
  subnets: [a]
  instanceMetadata: {httpPutResponseHopLimit: 3, httpTokens: required}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec:
  role: Node
  subnets: [a]
  minSize: 1
  maxSize: 3
  machineType: m5.large
  image: ami-0a
  maxPrice: "0.10"
  rootVolumeSize: 50
  cloudLabels: {team: web}
  nodeLabels: {kops.k8s.io/instancegroup: nodes}
  taints: [spot=true:NoSchedule]
  mixedInstancesPolicy:
    instances: [m5.large, m6i.large]
    onDemandBase: 0
    onDemandAboveBase: 0
    spotAllocationStrategy: capacity-optimized

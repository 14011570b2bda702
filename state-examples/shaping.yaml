# Settings for Kubernetes's components, and your own files, hooks and packages. See docs/shaping-nodes.md.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: shaping.example.com
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets:
  - {name: eu-west-1a, zone: eu-west-1a, type: Public}
  api:
    loadBalancer: {type: Public}
  kubernetesApiAccess: [203.0.113.0/24] # where you work from
  topology:
    dns: {type: None}
  etcdClusters:
  - name: main
    etcdMembers:
    - {name: a, instanceGroup: control-plane}
  kubeAPIServer:
    oidcIssuerURL: https://login.example.com
    oidcClientID: kubernetes
    auditPolicyFile: /etc/kubernetes/audit-policy.yaml # written below, and mounted into the pod
    auditLogPath: /var/log/kubernetes/audit.log
    extraArgs: # any flag that has no field
      shutdown-delay-duration: 10s
  kubeProxy:
    proxyMode: nftables
  kubelet: # every worker
    kubeReserved: {cpu: 100m, memory: 512Mi}
  containerd:
    registryMirrors:
      docker.io: [https://mirror.example.com]
  fileAssets:
  - path: /etc/kubernetes/audit-policy.yaml
    roles: [ControlPlane]
    content: |
      apiVersion: audit.k8s.io/v1
      kind: Policy
      rules:
      - level: Metadata
  hooks:
  - name: apt-daily-upgrade.timer
    disabled: true
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
  labels:
    kops.k8s.io/cluster: shaping.example.com
spec:
  role: ControlPlane
  machineType: m6i.large
  subnets: [eu-west-1a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: search
  labels:
    kops.k8s.io/cluster: shaping.example.com
spec:
  role: Node
  machineType: r6i.large
  minSize: 2
  maxSize: 2
  subnets: [eu-west-1a]
  kubelet: # over the cluster's
    maxPods: 30
  packages: [nfs-common]
  sysctlParameters: [vm.max_map_count=262144]
  hooks:
  - name: no-huge-pages
    before: [kubelet.service]
    manifest: |
      Type=oneshot
      ExecStart=/bin/sh -c 'echo never >/sys/kernel/mm/transparent_hugepage/enabled'
  additionalUserData:
  - name: time.yaml
    type: text/cloud-config
    content: |
      timezone: Europe/Dublin

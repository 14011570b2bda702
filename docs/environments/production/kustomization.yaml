resources: [../base]
labels:
  - pairs: { kops.k8s.io/cluster: production.example.com }
patches:
  - target: { kind: Cluster }
    patch: |
      - { op: replace, path: /metadata/name, value: production.example.com }
      - { op: add, path: /spec/deletionProtection, value: true }
      - { op: add, path: /spec/subnets/-, value: { name: b, zone: eu-west-1b, type: Public } }
  - target: { kind: InstanceGroup, name: nodes }
    patch: |
      - { op: replace, path: /spec/maxSize, value: 20 }
      - { op: add, path: /spec/subnets/-, value: b }

resources: [../base]
labels:
  - pairs: { kops.k8s.io/cluster: staging.example.com }
patches:
  - target: { kind: Cluster }
    patch: |
      - { op: replace, path: /metadata/name, value: staging.example.com }
  - target: { kind: InstanceGroup, name: nodes }
    patch: |
      - { op: replace, path: /spec/minSize, value: 1 }

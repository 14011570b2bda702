resources: [cluster.yaml, groups.yaml]

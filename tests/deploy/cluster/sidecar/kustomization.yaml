resources: [../direct]
secretGenerator:
  - { name: payments-pgbouncer, files: [pgbouncer.ini, users] }
replicas: [{ name: payments, count: 2 }]
patches:
  - path: pgbouncer.yaml
  # An emulated runtime is slow to start a probe's program.
  - target: { kind: Deployment }
    patch: |
      - { op: replace, path: /spec/template/spec/initContainers/0/startupProbe/timeoutSeconds, value: 120 }

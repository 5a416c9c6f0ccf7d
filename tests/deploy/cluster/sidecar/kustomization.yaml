resources: [../direct]
secretGenerator:
  - { name: payments-pgbouncer, files: [pgbouncer.ini, users] }
replicas: [{ name: payments, count: 2 }]
patches:
  - path: pgbouncer.yaml

resources: [../direct]
secretGenerator:
  - { name: payments-pgbouncer, files: [pgbouncer.ini], literals: ['users="payments" "only-for-checks"'] }
patches: [{ path: pgbouncer.yaml }]

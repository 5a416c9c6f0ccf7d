# What a cluster with no DNS, no registry and no load balancer adds to the manual's files.
resources: [../recipe]
secretGenerator:
  - { name: payments-database, literals: [password=only-for-checks] }
  - { name: authority, files: [server.crt] }
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: payments }
      spec:
        template:
          spec:
            dnsPolicy: Default
            hostAliases: [{ ip: 10.0.2.2, hostnames: [postgres] }]
            containers:
              - name: payments
                imagePullPolicy: Never
                env:
                  - { name: PROVIDER, value: "10.0.2.2:9000" }
                  - { name: PGSSLROOTCERT, value: /etc/authority/server.crt }
                volumeMounts: [{ name: authority, mountPath: /etc/authority }]
            volumes: [{ name: authority, secret: { secretName: authority } }]
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: { name: payments }
      spec:
        type: NodePort
        ports: [{ port: 80, nodePort: 30080 }]

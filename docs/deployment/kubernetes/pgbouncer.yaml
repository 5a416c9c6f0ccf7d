apiVersion: apps/v1
kind: Deployment
metadata:
  name: payments
spec:
  template:
    spec:
      # Not under `containers`, which all get SIGTERM at once.
      initContainers:
        - name: pgbouncer
          # This makes it a sidecar, which is stopped only after the program has exited.
          restartPolicy: Always
          image: payments-pgbouncer:1.0
          command: [pgbouncer, /etc/pgbouncer/pgbouncer.ini]
          # The program starts once this passes.
          startupProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --port=6432, --username=payments] }
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 30
          volumeMounts:
            - { name: pgbouncer, mountPath: /etc/pgbouncer, readOnly: true }
      containers:
        - name: payments
          env:
            - { name: DATABASE_URL, value: "postgres://payments@127.0.0.1:6432/payments" }
      volumes:
        - { name: pgbouncer, secret: { secretName: payments-pgbouncer } }

apiVersion: apps/v1
kind: Deployment
metadata:
  name: payments
spec:
  replicas: 3
  selector:
    matchLabels: { app: payments }
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: payments }
    spec:
      terminationGracePeriodSeconds: 45
      containers:
        - name: payments
          image: payments:1.0
          securityContext: { readOnlyRootFilesystem: true, runAsNonRoot: true }
          # A program that fails before it can write a termination log shows its error there.
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - { name: GRACE_SECONDS, value: set-by-kustomize }
            - { name: DATABASE_URL, value: "postgres://payments@postgres/payments" }
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: { name: payments-database, key: password }
          readinessProbe:
            httpGet: { path: /readyz, port: 8080 }
            # A stop is seen within the readiness delay, and one slow answer changes nothing.
            periodSeconds: 1
            timeoutSeconds: 1
            failureThreshold: 3

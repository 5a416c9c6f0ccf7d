resources: [deployment.yaml, service.yaml]
# This gives the program the same grace period as the pod.
replacements:
  - source:
      kind: Deployment
      fieldPath: spec.template.spec.terminationGracePeriodSeconds
    targets:
      - select: { kind: Deployment }
        fieldPaths:
          - spec.template.spec.containers.[name=payments].env.[name=GRACE_SECONDS].value

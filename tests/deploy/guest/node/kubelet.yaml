apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
resolvConf: ""
enableServer: false
authentication: { webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
# These spare the emulated processor, and allow for it.
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
runtimeRequestTimeout: 10m

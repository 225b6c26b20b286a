apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
runtimeRequestTimeout: 10m
# The one emulated CPU is slow enough without throttling.
cpuCFSQuota: false

# The only port is 10250, and it serves only the clients that this authority signed.
authentication:
  x509: {clientCAFile: /share/client-ca.crt}
  anonymous: {enabled: false}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
healthzPort: 0

makeIPTablesUtilChains: false
resolvConf: ""
# Nothing answers there. Without an address, every pod would get a warning event.
clusterDNS: [127.0.0.1]

# Wide enough for the kubelet to evict a slowly growing pod before the kernel kills it.
evictionHard: {memory.available: 300Mi}
evictionPressureTransitionPeriod: 10s
# A full volume is then noticed in seconds, and not after a minute or two.
volumeStatsAggPeriod: 5s
# A collected image could not be pulled again.
imageGCHighThresholdPercent: 100

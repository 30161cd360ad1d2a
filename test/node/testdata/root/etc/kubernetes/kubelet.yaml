apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
cgroupDriver: cgroupfs
# Nothing dials the kubelet, and the node has neither iptables nor DNS.
enableServer: false
makeIPTablesUtilChains: false
clusterDNS: [10.96.0.10]
resolvConf: ""
# The disk is small.
localStorageCapacityIsolation: false
evictionHard: {memory.available: 50Mi}
imageGCHighThresholdPercent: 100

# What `kubeadm join` reads from a cluster, beyond what the lab has.
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    kubernetesVersion: v1.34.0
    networking: {podSubnet: "10.244.0.0/16,fd00:244::/56"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubeadm-join}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config, kubelet-config], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubeadm-join}
roleRef: {kind: ClusterRole, name: kubeadm-join}
subjects: [{kind: Group, name: "system:bootstrappers:kubeadm:default-node-token"}]

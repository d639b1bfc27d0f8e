#cloud-config
hostname: node-1
write_files:
- path: /etc/kubernetes/bootstrap-kubelet.conf
  permissions: "0600"
  content: |
    apiVersion: v1
    kind: Config
    current-context: bootstrap
    contexts: [{name: bootstrap, context: {cluster: lab, user: kubelet}}]
    clusters: [{name: lab, cluster: {server: "$SERVER", certificate-authority-data: "$CA"}}]
    users: [{name: kubelet, user: {token: abcdef.0123456789abcdef}}]
- path: /var/lib/kubelet/config.yaml
  content: |
    apiVersion: kubelet.config.k8s.io/v1beta1
    kind: KubeletConfiguration
    providerID: lab://node-1
    registerWithTaints: [{key: dedicated, value: test, effect: NoSchedule}]
- path: /etc/systemd/system/kubelet.service.d/20-machineops.conf
  content: |
    [Service]
    ExecStart=
    ExecStart=kubelet "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf" \
      "--kubeconfig=/etc/kubernetes/kubelet.conf" "--config=/var/lib/kubelet/config.yaml" \
      "--node-labels=pool=workers"
runcmd:
- [systemctl, daemon-reload]
- [systemctl, restart, kubelet]

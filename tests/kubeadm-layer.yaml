# The drop-in through which a kubelet takes the files that kubeadm writes.
write_files:
  - path: /etc/systemd/system/kubelet.service.d/10-kubeadm.conf
    permissions: 0644
    content: |
      [Service]
      EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
      ExecStart=
      ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
        --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
runcmd:
  - [systemctl, daemon-reload]

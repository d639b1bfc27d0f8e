image:
  repository: machineops
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicas: 2

# Serve only this Site. Give each Site a release of its own.
site: ""

# What this cluster is: `management` holds the operator and its objects, `target` holds the Nodes, and `both` is both.
cluster: both
# For `management`: a Secret with the target's kubeconfig under the key `kubeconfig`, unless the Site names one.
targetKubeconfigSecret: ""

# Where BMCs fetch boot images, and where servers report. Installs need a way to each:
# - `url`, which leads to the Service of that name, and so to every replica. An install then outlasts any one of them.
# - `interface`, or `hostNetwork` alone. Each replica then gives out its own address, and there is no Service.
media:
  url: ""
  interface: ""
  port: 8090
  # More of the Service's spec, such as loadBalancerIP or externalIPs, may stand beside `type`.
  service: {type: LoadBalancer, annotations: {}}
reports:
  url: ""
  interface: ""
  port: 8443
  service: {type: LoadBalancer, annotations: {}}
# The installer's base image, as a path in the container.
installer: /usr/share/machineops/installer.iso

hostNetwork: false
# Listen on IPv6 too. Pods whose first address is IPv6 need this.
ipv6: false
# Multus networks, as NAME, NAMESPACE/NAME or NAME@INTERFACE.
networks: []
# The image holds the installer, which is for x86-64.
nodeSelector: {kubernetes.io/arch: amd64}
tolerations: []
# The default prefers a Node of its own for each replica.
affinity: {}
priorityClassName: ""
resources:
  requests: {cpu: 100m, memory: 128Mi}
podLabels: {}
podAnnotations: {}
serviceAccountAnnotations: {}

# Providers that run beside the operator. Each must listen at $(ENDPOINT). All else in `container` is a container's own.
# - {name: Example, container: {image: example:1, args: [$(ENDPOINT)]}}
plugins: []
# Kinds whose objects' allocations are fenced when they go.
# - {group: karpenter.sh, version: v1, kind: NodeClaim, resource: nodeclaims}
consumers: []
# More RBAC rules for the operator, such as `get` on the objects that a Machine's host.external.machineRef names.
extraRules: []

logFormat: json
# Any flag of `machineops run`. These come last, and win.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# RBAC subjects to bind the three roles to, such as {kind: Group, name: on-call}.
people:
  viewer: []
  operator: []
  admin: []

healthPort: 8081
monitoring:
  port: 8080
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  prometheus: false
  # A ConfigMap that Grafana's sidecar finds.
  grafana: false
  labels: {}

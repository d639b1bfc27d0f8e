{{- if ne .Values.cluster "target" }}
{{- if and (eq .Values.cluster "management") (not .Values.site) (not .Values.targetKubeconfigSecret) }}
{{- fail "cluster=management needs a target: set targetKubeconfigSecret, or site for a Site that names one" }}
{{- end }}
{{- if and (eq .Values.cluster "both") .Values.targetKubeconfigSecret }}
{{- fail "targetKubeconfigSecret needs cluster=management" }}
{{- end }}
{{- if hasPrefix "kube-" .Release.Namespace }}
{{- fail "the operator reads every Secret in its namespace: give it one of its own, with --namespace machineops-system" }}
{{- end }}
{{- $closed := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- $any := ternary "[::]" "" .Values.ipv6 }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- with .Values.networks }}{{ $_ := set $annotations "k8s.v1.cni.cncf.io/networks" (join "," .) }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "metadata" (list . "" .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {{ include "selector" . }}}
  {{- if .Values.hostNetwork }}
  # An extra pod might find no Node with the ports free.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  template:
    metadata:
      labels: {{ merge (include "selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ set $annotations "kubectl.kubernetes.io/default-container" "operator" | toJson }}
    spec:
      serviceAccountName: {{ include "name" . }}
      # Only the operator's container gets the token, and no plugin.
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {{ include "selector" . }}}}
      {{- end }}
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --credential-secret-namespace={{ .Release.Namespace }}
            - --provider-config-namespace={{ .Release.Namespace }}
            - --leader-elect-namespace={{ .Release.Namespace }}
            - --log-format={{ .Values.logFormat }}
            - "--metrics-bind-address={{ $any }}:{{ .Values.monitoring.port }}"
            - "--health-probe-bind-address={{ $any }}:{{ .Values.healthPort }}"
            - --node-name=$(NODE_NAME)
            {{- with .Values.site }}
            - --site={{ . }}
            {{- end }}
            {{- if .Values.targetKubeconfigSecret }}
            - --target-kubeconfig=/etc/machineops/target/kubeconfig
            {{- end }}
            {{- if include "installs" . }}
            - {{ print "--installer=" .Values.installer | quote }}
            {{- range $flag, $way := dict "media" .Values.media "report" .Values.reports }}
            - "--{{ $flag }}-bind-address={{ $way.interface | default (ternary "$(POD_IP)" $any (empty $way.url)) }}:{{ $way.port }}"
            {{- with $way.url }}
            - {{ printf "--%s-url=%s" $flag . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- range .Values.plugins }}
            - --plugin={{ .name }}=unix:///run/plugins/{{ lower .name }}/socket
            {{- end }}
            {{- range .Values.consumers }}
            - {{ printf "--allocation-consumer-kind=%s/%s/%s" .group .version .kind | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.monitoring.port }}}
            - {name: health, containerPort: {{ .Values.healthPort }}}
            {{- if include "installs" . }}
            - {name: media, containerPort: {{ .Values.media.port }}}
            - {name: reports, containerPort: {{ .Values.reports.port }}}
            {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 5, timeoutSeconds: 5}
          # The Services stop leading here before the servers close.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson $closed }}
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- if .Values.targetKubeconfigSecret }}
            - {name: target, mountPath: /etc/machineops/target, readOnly: true}
            {{- end }}
            {{- range .Values.plugins }}
            - {name: plugin-{{ lower .name }}, mountPath: /run/plugins/{{ lower .name }}}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range .Values.plugins }}
        {{- $name := print "plugin-" (lower .name) }}
        {{- $container := mergeOverwrite (dict "name" $name "securityContext" (deepCopy $closed)) (deepCopy .container) }}
        {{- $_ := set $container "env" (prepend (.container.env | default list) (dict "name" "ENDPOINT" "value" "unix:///run/plugin/socket")) }}
        {{- $_ := set $container "volumeMounts" (append (.container.volumeMounts | default list) (dict "name" $name "mountPath" "/run/plugin")) }}
        - {{ toJson $container }}
        {{- end }}
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        {{- with .Values.targetKubeconfigSecret }}
        - {name: target, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range .Values.plugins }}
        - {name: plugin-{{ lower .name }}, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "metadata" (list . "" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ include "selector" . }}}
{{- end }}

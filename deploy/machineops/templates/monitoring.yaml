{{- define "monitoring metadata" -}}
metadata:
  name: {{ include "name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (include "selector" . | fromYaml) .Values.monitoring.labels (dict "grafana_dashboard" "1") | toJson }}
{{- end }}

{{- if and .Values.monitoring.prometheus (ne .Values.cluster "target") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "monitoring metadata" . }}
spec:
  selector: {matchLabels: {{ include "selector" . }}}
  podMetricsEndpoints: [{port: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "monitoring metadata" . }}
spec:
  {{- /* The Prometheus operator names the job after the PodMonitor. */}}
  {{- $job := printf "job=\"%s/%s\"" .Release.Namespace (include "name" .) }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=~\".*machineops.*\"" $job | nindent 2 }}
{{- end }}

{{- if and .Values.monitoring.grafana (ne .Values.cluster "target") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "monitoring metadata" . }}
data:
  machineops.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}

{{- define "name" -}}
{{- if contains "machineops" .Release.Name }}{{ .Release.Name }}{{ else }}machineops-{{ .Release.Name }}{{ end }}
{{- end }}

{{- define "selector" -}}
{app.kubernetes.io/name: machineops, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end }}

{{/* Takes the root, a suffix for the name, and a namespace or "". */}}
{{- define "metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "name" $root }}{{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ include "selector" $root }}
{{- end }}

{{/* Takes the same, then the subjects, and the rules as YAML. With no namespace, the role is for the whole cluster. */}}
{{- define "role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty (index . 2)) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "metadata" . }}
rules:
{{- index . 4 | trim | nindent 2 }}
{{- if index . 3 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ include "name" (index . 0) }}{{ index . 1 }}}
subjects: {{ toJson (index . 3) }}
{{- end }}
{{ end }}

{{- define "kinds" -}}
hosts, machines, machineallocations, machineclasses, machineconfigurations, machineconfigurationversions, machineoperations, machineoperationcredentials, machinepools, addresspools, sites
{{- end }}

{{/* Not empty if BMCs and servers have a way to the operator. */}}
{{- define "installs" -}}
{{- $media := or .Values.media.url .Values.media.interface .Values.hostNetwork }}
{{- $reports := or .Values.reports.url .Values.reports.interface .Values.hostNetwork }}
{{- if and $media $reports }}yes
{{- else if or $media $reports }}{{ fail "installs need both addresses: set media.url and reports.url" }}
{{- end }}
{{- end }}

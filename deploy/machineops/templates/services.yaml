{{- range $name, $way := dict "media" .Values.media "reports" .Values.reports }}
{{- if and $way.url (not $way.interface) (ne $.Values.cluster "target") }}
---
apiVersion: v1
kind: Service
{{ include "metadata" (list $ (print "-" $name) $.Release.Namespace) }}
  {{- with $way.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- omit $way.service "annotations" "nodePort" | toYaml | nindent 2 }}
  selector: {{ include "selector" $ }}
  ports:
    - {name: {{ $name }}, port: {{ $way.port }}, targetPort: {{ $name }}{{ with $way.service.nodePort }}, nodePort: {{ . }}{{ end }}}
{{- end }}
{{- end }}

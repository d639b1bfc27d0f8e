{{- define "viewer" }}
- {apiGroups: [machineops.dev], resources: [{{ include "kinds" . }}], verbs: [get, list, watch]}
{{- end }}

{{- define "operator" }}
{{- include "viewer" . }}
- {apiGroups: [machineops.dev], resources: [machineoperations, machineallocations, machinepools], verbs: [create, update, patch, delete]}
- {apiGroups: [machineops.dev], resources: [machinepools/scale], verbs: [get]}
- {apiGroups: [machineops.dev], resources: [machinereviews], verbs: [get, list, watch, create, delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
{{- end }}

{{- define "admin" }}
{{- include "operator" . }}
- {apiGroups: [machineops.dev], resources: [{{ include "kinds" . }}], verbs: [create, update, patch, delete]}
- {apiGroups: [machineops.dev], resources: [machineallocations], verbs: [configure]}
- {apiGroups: [machineops.dev], resources: [tenants], verbs: [use]}
- {apiGroups: [machineops.dev], resources: [machinepools/scale], verbs: [update, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list]}
{{- end }}

{{- define "admin in our namespace" }}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, update, patch, delete]}
{{- end }}

{{- if ne .Values.cluster "target" }}
{{- range $role, $subjects := .Values.people }}
{{- include "role" (list $ (print "-" $role) "" $subjects (include $role $)) }}
{{- end }}
{{- include "role" (list . "-admin" .Release.Namespace .Values.people.admin (include "admin in our namespace" .)) }}
{{- end }}

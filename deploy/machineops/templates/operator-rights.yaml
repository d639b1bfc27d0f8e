{{- $own := list (dict "kind" "ServiceAccount" "name" (include "name" .) "namespace" .Release.Namespace) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "metadata" (list . "" .Release.Namespace) }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}

{{- define "on our kinds" }}
- apiGroups: [machineops.dev]
  resources: [{{ include "kinds" . }}, machinereviews]
  verbs: [get, list, watch]
- apiGroups: [machineops.dev]
  resources: [hosts/status, machines/status, machineallocations/status, machineclasses/status, machineoperations/status,
    machineconfigurations/status, machineconfigurationversions/status, machineoperationcredentials/status, machinereviews/status,
    machinepools/status, addresspools/status]
  verbs: [update]
- {apiGroups: [machineops.dev], resources: [hosts, machineconfigurations, addresspools], verbs: [patch]}
- {apiGroups: [machineops.dev], resources: [machineallocations], verbs: [create, patch, delete, configure]}
- {apiGroups: [machineops.dev], resources: [tenants], verbs: [use]}
- {apiGroups: [machineops.dev], resources: [machines, machineoperations, machineconfigurationversions], verbs: [create, patch, delete]}
- {apiGroups: [machineops.dev], resources: [machines], verbs: [allocate]}
- {apiGroups: [machineops.dev], resources: [machinereviews], verbs: [delete]}
{{- if eq .Values.cluster "management" }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- range .Values.consumers }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [list, watch]}
{{- end }}
{{- range .Values.extraRules }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "in our namespace" }}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, patch]}
{{- end }}

{{- define "on events" }}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "on nodes" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [services], resourceNames: [kubernetes, kube-dns], verbs: [get]}
- {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}

{{- define "in kube-system" }}
- {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kubelet-config, kubeadm-config], verbs: [get]}
{{- end }}

{{- define "in kube-public" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info, kube-root-ca.crt, aks-cluster-metadata], verbs: [get]}
{{- end }}

{{- define "on heartbeats" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
{{- end }}

{{ if ne .Values.cluster "target" }}
{{- include "role" (list . "-controller" "" $own (include "on our kinds" .)) }}
{{- include "role" (list . "-controller" .Release.Namespace $own (include "in our namespace" .)) }}
{{- include "role" (list . "-events" "default" $own (include "on events" .)) }}
{{- end }}
{{- if ne .Values.cluster "management" }}
{{- include "role" (list . "-nodes" "" $own (include "on nodes" .)) }}
{{- include "role" (list . "-joining" "kube-system" $own (include "in kube-system" .)) }}
{{- include "role" (list . "-joining" "kube-public" $own (include "in kube-public" .)) }}
{{- include "role" (list . "-joining" "kube-node-lease" $own (include "on heartbeats" .)) }}
{{- end }}
{{- if eq .Values.cluster "target" -}}
---
apiVersion: v1
kind: Secret
{{ include "metadata" (list . "-token" .Release.Namespace) }}
  annotations: {kubernetes.io/service-account.name: {{ include "name" . }}}
type: kubernetes.io/service-account-token
{{- end }}

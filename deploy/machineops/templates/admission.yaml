{{- define "enforced" -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "metadata" . }}
spec:
  policyName: {{ include "name" (index . 0) }}{{ index . 1 }}
  validationActions: [Deny]
{{- end }}

{{- if ne .Values.cluster "target" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "metadata" (list . "-allocate" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [machineops.dev], apiVersions: ["*"], resources: [machines], operations: [CREATE]}
  validations:
    - expression: >-
        !has(object.spec.allocationRef)
        || authorizer.group('machineops.dev').resource('machines').check('allocate').allowed()
      message: a Machine with allocationRef needs the verb allocate. Create a MachineAllocation instead
      reason: Forbidden
{{ include "enforced" (list . "-allocate" "") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "metadata" (list . "-configure" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [machineops.dev], apiVersions: ["*"], resources: [machineallocations], operations: [CREATE, UPDATE]}
  validations:
    - expression: >-
        (oldObject != null || !has(object.spec.userData) && !has(object.spec.adopt))
        && ['machineops.dev/snapshot', 'machineops.dev/ledger'].all(key, object.metadata.?annotations[?key].orValue('')
        == (oldObject == null ? '' : oldObject.metadata.?annotations[?key].orValue('')))
        || authorizer.group('machineops.dev').resource('machineallocations').check('configure').allowed()
      message: an allocation's userData, adopt and records choose what runs on a host, and need the verb configure
      reason: Forbidden
    - expression: >-
        ['machineops.dev/allocation-id', 'machineops.dev/spare-for', 'machineops.dev/quota-seat', 'machineops.dev/pool']
        .all(key, object.metadata.?labels[?key].orValue('')
        == (oldObject == null ? '' : oldObject.metadata.?labels[?key].orValue('')))
        || authorizer.group('machineops.dev').resource('machineallocations').check('configure').allowed()
      message: an allocation's ID, and its place in a quota or a pool, need the verb configure
      reason: Forbidden
{{ include "enforced" (list . "-configure" "") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "metadata" (list . "-tenants" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machineops.dev]
        apiVersions: ["*"]
        resources: [hosts, machineclasses, machineallocations, machineoperations, machinepools]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: not-the-garbage-collector
      expression: >-
        !(request.userInfo.username in
        ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager'])
  variables:
    - {name: before, expression: "oldObject == null ? '' : oldObject.?spec.?tenant.orValue('')"}
    - {name: after, expression: "object == null ? '' : object.?spec.?tenant.orValue('')"}
  validations:
    - expression: >-
        variables.before == ''
        || authorizer.group('machineops.dev').resource('tenants').name(variables.before).check('use').allowed()
      messageExpression: "'this needs the verb use on tenants/' + string(variables.before)"
      reason: Forbidden
    - expression: >-
        variables.after == '' || variables.after == variables.before
        || authorizer.group('machineops.dev').resource('tenants').name(variables.after).check('use').allowed()
      messageExpression: "'this needs the verb use on tenants/' + string(variables.after)"
      reason: Forbidden
{{ include "enforced" (list . "-tenants" "") }}
{{- end }}

{{- if ne .Values.cluster "management" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "metadata" (list . "-tokens" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "name" . }}'
  variables:
    - {name: secret, expression: "request.operation == 'CREATE' ? object : oldObject"}
  validations:
    - expression: >-
        variables.secret.type == 'bootstrap.kubernetes.io/token'
        && has(variables.secret.metadata.labels) && 'machineops.dev/operation-uid' in variables.secret.metadata.labels
      message: in kube-system, machineops may touch only its own join tokens
      reason: Forbidden
{{ include "enforced" (list . "-tokens" "") }}
{{- end }}

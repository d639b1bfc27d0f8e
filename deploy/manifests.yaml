# Rendered from the chart. Put in your own image and the two URLs at 192.0.2.1. See docs/install.md.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: machineops
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: machineops
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machineops-controller
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - apiGroups: [machineops.dev]
    resources: [hosts, machines, machineallocations, machineclasses, machineconfigurations, machineconfigurationversions, machineoperations, machineoperationcredentials, machinepools, addresspools, sites, machinereviews]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machineops-nodes
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [services], resourceNames: [kubernetes, kube-dns], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machineops-admin
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [machineops.dev], resources: [hosts, machines, machineallocations, machineclasses, machineconfigurations, machineconfigurationversions, machineoperations, machineoperationcredentials, machinepools, addresspools, sites], verbs: [get, list, watch]}
  - {apiGroups: [machineops.dev], resources: [machineoperations, machineallocations, machinepools], verbs: [create, update, patch, delete]}
  - {apiGroups: [machineops.dev], resources: [machinepools/scale], verbs: [get]}
  - {apiGroups: [machineops.dev], resources: [machinereviews], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - {apiGroups: [machineops.dev], resources: [hosts, machines, machineallocations, machineclasses, machineconfigurations, machineconfigurationversions, machineoperations, machineoperationcredentials, machinepools, addresspools, sites], verbs: [create, update, patch, delete]}
  - {apiGroups: [machineops.dev], resources: [machineallocations], verbs: [configure]}
  - {apiGroups: [machineops.dev], resources: [tenants], verbs: [use]}
  - {apiGroups: [machineops.dev], resources: [machinepools/scale], verbs: [update, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machineops-operator
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [machineops.dev], resources: [hosts, machines, machineallocations, machineclasses, machineconfigurations, machineconfigurationversions, machineoperations, machineoperationcredentials, machinepools, addresspools, sites], verbs: [get, list, watch]}
  - {apiGroups: [machineops.dev], resources: [machineoperations, machineallocations, machinepools], verbs: [create, update, patch, delete]}
  - {apiGroups: [machineops.dev], resources: [machinepools/scale], verbs: [get]}
  - {apiGroups: [machineops.dev], resources: [machinereviews], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machineops-viewer
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [machineops.dev], resources: [hosts, machines, machineallocations, machineclasses, machineconfigurations, machineconfigurationversions, machineoperations, machineoperationcredentials, machinepools, addresspools, sites], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machineops-controller
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machineops-controller}
subjects: [{"kind":"ServiceAccount","name":"machineops","namespace":"machineops-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machineops-nodes
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machineops-nodes}
subjects: [{"kind":"ServiceAccount","name":"machineops","namespace":"machineops-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineops-controller
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineops-events
  namespace: "default"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineops-joining
  namespace: "kube-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubelet-config, kubeadm-config], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineops-joining
  namespace: "kube-public"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info, kube-root-ca.crt, aks-cluster-metadata], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineops-joining
  namespace: "kube-node-lease"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineops-admin
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machineops-controller
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machineops-controller}
subjects: [{"kind":"ServiceAccount","name":"machineops","namespace":"machineops-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machineops-events
  namespace: "default"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machineops-events}
subjects: [{"kind":"ServiceAccount","name":"machineops","namespace":"machineops-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machineops-joining
  namespace: "kube-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machineops-joining}
subjects: [{"kind":"ServiceAccount","name":"machineops","namespace":"machineops-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machineops-joining
  namespace: "kube-public"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machineops-joining}
subjects: [{"kind":"ServiceAccount","name":"machineops","namespace":"machineops-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machineops-joining
  namespace: "kube-node-lease"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machineops-joining}
subjects: [{"kind":"ServiceAccount","name":"machineops","namespace":"machineops-system"}]
---
apiVersion: v1
kind: Service
metadata:
  name: machineops-media
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
  ports:
    - {name: media, port: 8090, targetPort: media}
---
apiVersion: v1
kind: Service
metadata:
  name: machineops-reports
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
  ports:
    - {name: reports, port: 8443, targetPort: reports}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: machineops
  namespace: "machineops-system"
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}}
  template:
    metadata:
      labels: {"app.kubernetes.io/instance":"machineops","app.kubernetes.io/name":"machineops"}
      annotations: {"kubectl.kubernetes.io/default-container":"operator"}
    spec:
      serviceAccountName: machineops
      # Only the operator's container gets the token, and no plugin.
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      nodeSelector: {"kubernetes.io/arch":"amd64"}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}}}
      containers:
        - name: operator
          image: "machineops:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --credential-secret-namespace=machineops-system
            - --provider-config-namespace=machineops-system
            - --leader-elect-namespace=machineops-system
            - --log-format=json
            - "--metrics-bind-address=:8080"
            - "--health-probe-bind-address=:8081"
            - --node-name=$(NODE_NAME)
            - "--installer=/usr/share/machineops/installer.iso"
            - "--media-bind-address=:8090"
            - "--media-url=http://192.0.2.1:8090"
            - "--report-bind-address=:8443"
            - "--report-url=https://192.0.2.1:8443"
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: media, containerPort: 8090}
            - {name: reports, containerPort: 8443}
          startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 5, timeoutSeconds: 5}
          # The Services stop leading here before the servers close.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machineops-allocate
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machineops-configure
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machineops-tenants
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machineops-tokens
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:machineops-system:machineops'
  variables:
    - {name: secret, expression: "request.operation == 'CREATE' ? object : oldObject"}
  validations:
    - expression: >-
        variables.secret.type == 'bootstrap.kubernetes.io/token'
        && has(variables.secret.metadata.labels) && 'machineops.dev/operation-uid' in variables.secret.metadata.labels
      message: in kube-system, machineops may touch only its own join tokens
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machineops-allocate
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  policyName: machineops-allocate
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machineops-configure
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  policyName: machineops-configure
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machineops-tenants
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  policyName: machineops-tenants
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machineops-tokens
  labels: {app.kubernetes.io/name: machineops, app.kubernetes.io/instance: "machineops"}
spec:
  policyName: machineops-tokens
  validationActions: [Deny]

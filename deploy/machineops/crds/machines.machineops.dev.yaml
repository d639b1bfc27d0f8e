---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: Machine
    plural: machines
    shortNames:
    - mach
    singular: machine
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.host.name
      name: Host
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.kubeletVersion
      name: K8s Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One life of a host as a Node.
        properties:
          spec:
            properties:
              agent:
                description: For the flavor `Agent`.
                nullable: true
                properties:
                  baseURL:
                    nullable: true
                    type: string
                  downloads:
                    description: Where the agent gets what it installs.
                    nullable: true
                    properties:
                      cni:
                        nullable: true
                        properties:
                          baseURL:
                            nullable: true
                            type: string
                          url:
                            nullable: true
                            type: string
                          version:
                            nullable: true
                            type: string
                        type: object
                      containerd:
                        nullable: true
                        properties:
                          baseURL:
                            nullable: true
                            type: string
                          url:
                            nullable: true
                            type: string
                          version:
                            nullable: true
                            type: string
                        type: object
                      crictl:
                        nullable: true
                        properties:
                          baseURL:
                            nullable: true
                            type: string
                          url:
                            nullable: true
                            type: string
                          version:
                            nullable: true
                            type: string
                        type: object
                      kubernetes:
                        nullable: true
                        properties:
                          baseURL:
                            nullable: true
                            type: string
                          url:
                            nullable: true
                            type: string
                          version:
                            nullable: true
                            type: string
                        type: object
                      runc:
                        nullable: true
                        properties:
                          baseURL:
                            nullable: true
                            type: string
                          url:
                            nullable: true
                            type: string
                          version:
                            nullable: true
                            type: string
                        type: object
                    type: object
                  image:
                    description: The OCI image of the node's root file system.
                    nullable: true
                    type: string
                  url:
                    description: The agent's archive, in place of `baseURL` and `version`.
                    nullable: true
                    type: string
                  version:
                    description: The release to take from `baseURL`. If absent, the latest.
                    nullable: true
                    type: string
                type: object
              allocationRef:
                description: An object re-created under the same name is another object.
                nullable: true
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  uid:
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - name
                type: object
              configurationRef:
                description: >-
                  What the next replace installs. If absent, its class's configuration, or else
                  the one that selects this Machine.
                nullable: true
                properties:
                  name:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  version:
                    description: If absent, the latest.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                required:
                - name
                type: object
              fenced:
                description: Its allocation is over. No operation but the release starts on it.
                type: boolean
              host:
                default: {}
                properties:
                  azure:
                    description: The same as `external` with the provider `AzureVM`.
                    nullable: true
                    properties:
                      resourceID:
                        maxLength: 2048
                        minLength: 1
                        type: string
                    required:
                    - resourceID
                    type: object
                  external:
                    description: A cloud instance, in place of a Host.
                    nullable: true
                    properties:
                      machineRef:
                        description: A cluster-scoped object of the provider's own that describes the instance.
                        nullable: true
                        properties:
                          apiGroup:
                            type: string
                          kind:
                            type: string
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - apiGroup
                        - kind
                        - name
                        type: object
                      provider:
                        maxLength: 63
                        minLength: 1
                        type: string
                      providerID:
                        description: The provider's name for the instance. A replace may change it.
                        nullable: true
                        type: string
                    required:
                    - provider
                    type: object
                  image:
                    description: >-
                      What the next replace installs, in place of the configuration's image. Editing
                      it starts nothing.
                    nullable: true
                    type: string
                  imageChecksum:
                    nullable: true
                    pattern: ^sha256:[0-9a-fA-F]{64}$
                    type: string
                  name:
                    description: The Host.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                type: object
              isolation:
                description: For the flavor `Agent`. The default is `nspawn`.
                enum:
                - nspawn
                - none
                - container
                - null
                nullable: true
                type: string
              kubernetes:
                default: {}
                description: These win over the configuration's.
                properties:
                  nodeLabels:
                    additionalProperties:
                      type: string
                    type: object
                  nodeRef:
                    nullable: true
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  providerID:
                    description: >-
                      The Node's provider ID. A Node of the same name with another one is not this
                      Machine's, and is left alone.
                    nullable: true
                    type: string
                  registerWithTaints:
                    description: "As the kubelet's flag spells them: `key=value:NoSchedule`."
                    items:
                      type: string
                    type: array
                  startupTaints:
                    description: Set at each registration, for another controller to remove.
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        value:
                          nullable: true
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    type: array
                  version:
                    description: For the flavor `Agent`, and for templates.
                    nullable: true
                    type: string
                type: object
              provider:
                description: "Deprecated: use `host.external`."
                nullable: true
                type: string
              providerID:
                description: "Deprecated: use `host.external`."
                nullable: true
                type: string
            type: object
            x-kubernetes-validations:
            - message: allocationRef is set at creation or never
              rule: >-
                has(self.allocationRef) == has(oldSelf.allocationRef) &&
                (!has(self.allocationRef) || self.allocationRef == oldSelf.allocationRef)
            - message: a fence cannot be lifted
              rule: "!(has(oldSelf.fenced) && oldSelf.fenced) || (has(self.fenced) && self.fenced)"
            - message: fenced needs allocationRef
              rule: "!(has(self.fenced) && self.fenced) || has(self.allocationRef)"
            - message: >-
                give only one of host.name, host.external, host.azure, and provider with
                providerID
              rule: "[has(self.host.name), has(self.host.external), has(self.host.azure), has(self.provider) || has(self.providerID)].filter(x, x).size() <= 1"
            - message: host.azure cannot be changed
              rule: >-
                has(self.host.azure) == has(oldSelf.host.azure) && (!has(self.host.azure) ||
                self.host.azure == oldSelf.host.azure)
          status:
            nullable: true
            properties:
              conditions:
                default: []
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              controlPlane:
                description: Its Node runs the control plane.
                type: boolean
              isolation:
                description: What its Node was installed with, if that was the flavor `Agent`.
                enum:
                - nspawn
                - none
                - container
                - null
                nullable: true
                type: string
              kubeletVersion:
                nullable: true
                type: string
              message:
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                enum:
                - Pending
                - Provisioning
                - Joining
                - Ready
                - Rebooting
                - Failed
                type: string
            type: object
        required:
        - spec
        title: Machine
        type: object
    served: true
    storage: true
    subresources:
      status: {}

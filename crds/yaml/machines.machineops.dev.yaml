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
                nullable: true
                properties:
                  name:
                    maxLength: 240
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  version:
                    description: If absent, the configuration as it stands.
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
                type: object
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

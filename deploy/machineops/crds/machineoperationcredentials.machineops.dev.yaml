---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineoperationcredentials.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachineOperationCredential
    plural: machineoperationcredentials
    shortNames:
    - mocred
    singular: machineoperationcredential
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.siteName
      name: Site
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .spec.auth.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cloud provider's credential for one Site. A Host names its own Secret instead.
        properties:
          spec:
            properties:
              auth:
                default: {}
                properties:
                  mode:
                    description: "`WorkloadIdentity` is the operator's own identity."
                    enum:
                    - WorkloadIdentity
                    - ExternalPlugin
                    - null
                    nullable: true
                    type: string
                  secretRef:
                    description: For `ExternalPlugin`. Only the provider knows what its keys mean.
                    nullable: true
                    properties:
                      name:
                        nullable: true
                        type: string
                      namespace:
                        nullable: true
                        type: string
                    type: object
                type: object
              provider:
                type: string
              siteName:
                description: If absent, it is for the classes and Machines that have no Site.
                nullable: true
                type: string
            required:
            - provider
            type: object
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
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: MachineOperationCredential
        type: object
    served: true
    storage: true
    subresources:
      status: {}

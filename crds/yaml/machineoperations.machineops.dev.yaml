---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineoperations.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachineOperation
    plural: machineoperations
    shortNames:
    - mop
    singular: machineoperation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.machineRef
      name: Machine
      type: string
    - jsonPath: .status.targets[0].hostRef
      name: Host
      type: string
    - jsonPath: .spec.operationKind
      name: Operation
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One job against a host, and the only thing that ever changes one. It runs once.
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
                x-kubernetes-validations:
                - message: allocationRef cannot be changed
                  rule: self == oldSelf
              cancel:
                description: Stops the operation. An install that has begun leaves the host off.
                type: boolean
              dependsOn:
                description: Operations that must complete first. If one fails, so does this one.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              drain:
                nullable: true
                properties:
                  force:
                    description: At the timeout, go on with pods still there instead of failing.
                    type: boolean
                  skip:
                    description: Evict nothing.
                    type: boolean
                  timeout:
                    description: The default is `10m`.
                    nullable: true
                    pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                    type: string
                type: object
              hostRef:
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: hostRef cannot be changed
                  rule: self == oldSelf
              machineRef:
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: machineRef cannot be changed
                  rule: self == oldSelf
              machineSelector:
                description: An operation that has one is refused.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              operationKind:
                enum:
                - HostAllocate
                - HostReplace
                - HostRelease
                - HostPowerOn
                - HostPowerOff
                - HostHardReboot
                - HostSoftReboot
                - NodeReboot
                - AgentUpgrade
                - AgentReset
                type: string
                x-kubernetes-validations:
                - message: operationKind cannot be changed
                  rule: self == oldSelf
              timeout:
                description: Counted from the start of the work, such as `1h30m`.
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                type: string
              ttlSecondsAfterFailed:
                description: Takes the place of `ttlSecondsAfterFinished` if the operation fails.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              ttlSecondsAfterFinished:
                description: If absent, the finished operation stays.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
            required:
            - operationKind
            type: object
            x-kubernetes-validations:
            - message: give only one of machineRef, hostRef and machineSelector
              rule: "[has(self.machineRef), has(self.hostRef), has(self.machineSelector)].filter(x, x).size() <= 1"
            - message: machineRef and hostRef cannot be changed
              rule: >-
                has(self.machineRef) == has(oldSelf.machineRef) && has(self.hostRef) ==
                has(oldSelf.hostRef)
            - message: >-
                allocationRef is required for HostAllocate and HostRelease, and refused for
                other kinds
              rule: >-
                has(self.allocationRef) == (self.operationKind in ['HostAllocate',
                'HostRelease'])
            - message: HostAllocate and HostRelease need machineRef, and take no TTL
              rule: "!has(self.allocationRef) || (has(self.machineRef) && !has(self.ttlSecondsAfterFinished))"
            - message: a cancel cannot be undone
              rule: "!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)"
          status:
            nullable: true
            properties:
              completedAt:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                nullable: true
                type: string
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
              message:
                nullable: true
                type: string
              observedMachineGeneration:
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                enum:
                - Pending
                - InProgress
                - Complete
                - Failed
                type: string
              startedAt:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                nullable: true
                type: string
              targets:
                items:
                  description: >-
                    The work on one host. It is the checkpoint from which a restarted operator
                    carries on.
                  properties:
                    attempts:
                      default: 0
                      description: How often the current step was begun. It is raised before each try.
                      format: int32
                      type: integer
                    bootID:
                      description: The boot ID of the Node that was deleted.
                      nullable: true
                      type: string
                    completedAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    failure:
                      description: Why the operation will fail, once its clean-up is over.
                      nullable: true
                      properties:
                        message:
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    history:
                      description: >-
                        The last ten errors after which a step was tried again. One that repeats is
                        listed once.
                      items:
                        properties:
                          at:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON.  Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          message:
                            type: string
                          reason:
                            type: string
                          step:
                            enum:
                            - Preflight
                            - Drain
                            - PowerOff
                            - DeleteNode
                            - AttachInstaller
                            - BootInstaller
                            - WriteImage
                            - EraseDisk
                            - StopInstaller
                            - DetachInstaller
                            - PowerOn
                            - JoinNode
                            - RevokeToken
                            - Uncordon
                            type: string
                        required:
                        - at
                        - message
                        - reason
                        - step
                        type: object
                      type: array
                    hostRef:
                      default: ""
                      type: string
                    input:
                      default:
                        hostUID: ""
                        identity:
                          serials: []
                      description: >-
                        Frozen at the start. Later edits to the Machine, its Host or its configuration
                        do not reach it.
                      properties:
                        allocationID:
                          description: The claim that the Host must still have before each change to it.
                          nullable: true
                          type: string
                        hostImage:
                          nullable: true
                          type: string
                        hostImageChecksum:
                          nullable: true
                          type: string
                        hostUID:
                          default: ""
                          type: string
                        identity:
                          default:
                            serials: []
                          description: The hardware that must answer before each change.
                          properties:
                            serials:
                              default: []
                              items:
                                type: string
                              type: array
                            uuid:
                              nullable: true
                              type: string
                          type: object
                        node:
                          nullable: true
                          properties:
                            labels:
                              additionalProperties:
                                type: string
                              type: object
                            name:
                              default: ""
                              type: string
                            providerID:
                              default: ""
                              type: string
                            startupTaints:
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
                            taints:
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
                        rootDisk:
                          nullable: true
                          properties:
                            byPath:
                              nullable: true
                              type: string
                            maxSize:
                              description: |-
                                Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                                The serialization format is:

                                ``` <quantity>        ::= <signedNumber><suffix>

                                	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                                <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                                	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                                <decimalSI>       ::= m | "" | k | M | G | T | P | E

                                	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                                <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                                No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                                When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                                Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                                - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                                The sign will be omitted unless the number is negative.

                                Examples:

                                - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                                Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                                Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                                This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                              nullable: true
                              x-kubernetes-int-or-string: true
                            minSize:
                              description: |-
                                Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                                The serialization format is:

                                ``` <quantity>        ::= <signedNumber><suffix>

                                	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                                <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                                	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                                <decimalSI>       ::= m | "" | k | M | G | T | P | E

                                	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                                <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                                No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                                When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                                Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                                - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                                The sign will be omitted unless the number is negative.

                                Examples:

                                - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                                Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                                Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                                This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                              nullable: true
                              x-kubernetes-int-or-string: true
                            model:
                              nullable: true
                              type: string
                            rotational:
                              nullable: true
                              type: boolean
                            serial:
                              nullable: true
                              type: string
                            wwn:
                              nullable: true
                              type: string
                          type: object
                      type: object
                    install:
                      description: What the one accepted boot of the installer has said.
                      nullable: true
                      properties:
                        bootDigest:
                          description: The SHA-256 of that boot's random number. Any other boot is refused.
                          type: string
                        disk:
                          description: A disk as the installer saw it.
                          nullable: true
                          properties:
                            byPath:
                              nullable: true
                              type: string
                            model:
                              nullable: true
                              type: string
                            serial:
                              nullable: true
                              type: string
                            sizeBytes:
                              format: int64
                              type: integer
                            wwn:
                              nullable: true
                              type: string
                          required:
                          - sizeBytes
                          type: object
                        done:
                          type: boolean
                        doneBytes:
                          format: int64
                          nullable: true
                          type: integer
                        failure:
                          nullable: true
                          properties:
                            message:
                              type: string
                            reason:
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        lastReportAt:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON.  Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                        totalBytes:
                          format: int64
                          nullable: true
                          type: integer
                      required:
                      - bootDigest
                      - lastReportAt
                      type: object
                    lastAttemptAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    machineRef:
                      nullable: true
                      type: string
                    message:
                      nullable: true
                      type: string
                    phase:
                      default: Pending
                      enum:
                      - Pending
                      - InProgress
                      - Complete
                      - Failed
                      type: string
                    providerOperation:
                      description: The provider's checkpoint for the current step.
                      nullable: true
                      properties:
                        operationID:
                          type: string
                        provider:
                          type: string
                        resumeToken:
                          nullable: true
                          type: string
                      required:
                      - operationID
                      - provider
                      type: object
                    refusedBoot:
                      description: Why the last boot of the installer that was turned away was turned away.
                      nullable: true
                      type: string
                    stage:
                      enum:
                      - Preflight
                      - Draining
                      - PoweringOff
                      - WaitingOff
                      - PoweringOn
                      - WaitingOn
                      - RepaveRequested
                      - WaitingRepave
                      - WaitingCloudInit
                      - WaitingNode
                      - WaitingProviderOperation
                      - UpdatingCluster
                      - null
                      nullable: true
                      type: string
                    startedAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    steps:
                      default: []
                      description: >-
                        The plan, fixed at the start, with the times of each step. A failure puts
                        clean-up in place of the rest.
                      items:
                        properties:
                          endedAt:
                            description: MicroTime is version of Time with microsecond level precision.
                            format: date-time
                            nullable: true
                            type: string
                          failed:
                            type: boolean
                          name:
                            enum:
                            - Preflight
                            - Drain
                            - PowerOff
                            - DeleteNode
                            - AttachInstaller
                            - BootInstaller
                            - WriteImage
                            - EraseDisk
                            - StopInstaller
                            - DetachInstaller
                            - PowerOn
                            - JoinNode
                            - RevokeToken
                            - Uncordon
                            type: string
                          provider:
                            description: The provider that performs it, if any.
                            nullable: true
                            type: string
                          startedAt:
                            description: MicroTime is version of Time with microsecond level precision.
                            format: date-time
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    tokenExpiresAt:
                      description: When the join token that was minted last runs out.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: MachineOperation
        type: object
    served: true
    storage: true
    subresources:
      status: {}

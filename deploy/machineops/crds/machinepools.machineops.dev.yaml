---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinepools.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachinePool
    plural: machinepools
    shortNames:
    - mpool
    singular: machinepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.classRef.name
      name: Class
      type: string
    - jsonPath: .spec.replicas
      name: Wanted
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.updatedReplicas
      name: Updated
      type: integer
    - jsonPath: .status.readySpares
      name: Spares
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps a number of allocations of one class. Deleting it leaves them as they are.
        properties:
          spec:
            properties:
              classRef:
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: classRef cannot be changed
                  rule: self == oldSelf
              drain:
                description: For updates and for scaling down.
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
              paused:
                description: No update goes on. Scaling does.
                type: boolean
              replicas:
                description: Lowering it drains and releases Nodes, which erases their disks.
                format: int32
                maximum: 2000.0
                minimum: 0.0
                type: integer
              spares:
                default: 0
                description: >-
                  Further Nodes that are kept Ready behind the taint `machineops.dev/spare`, to
                  take over at once.
                format: int32
                maximum: 2000.0
                minimum: 0.0
                type: integer
              template:
                default: {}
                description: For new allocations.
                properties:
                  nodeTemplate:
                    nullable: true
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        type: object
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
                  requirements:
                    items:
                      properties:
                        key:
                          type: string
                        minValues:
                          format: int32
                          minimum: 1.0
                          nullable: true
                          type: integer
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          - Gt
                          - Lt
                          type: string
                        values:
                          items:
                            type: string
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  resources:
                    additionalProperties:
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
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              tenant:
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              topologyKey:
                description: >-
                  The label of Hosts or offerings to spread over. The default is
                  `machineops.dev/rack`, and in a cloud the zone.
                maxLength: 317
                minLength: 1
                nullable: true
                type: string
              updateStrategy:
                default:
                  rollout: {}
                properties:
                  rollout:
                    default: {}
                    properties:
                      canary:
                        description: >-
                          So many go first. The others wait for them, and are never started if one of
                          them fails.
                        format: int32
                        maximum: 999999.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      maintenanceWindow:
                        description: Work on a Machine starts only within it. What has started runs to its end.
                        nullable: true
                        properties:
                          days:
                            description: The days on which it opens. If absent, every day.
                            items:
                              enum:
                              - Mon
                              - Tue
                              - Wed
                              - Thu
                              - Fri
                              - Sat
                              - Sun
                              type: string
                            maxItems: 7
                            type: array
                          end:
                            description: If it is not after `start`, it is on the next day.
                            pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                            type: string
                          start:
                            description: Such as `22:00`.
                            pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                            type: string
                          timeZone:
                            description: An IANA name, such as `Europe/Berlin` or `UTC`.
                            maxLength: 64
                            minLength: 1
                            type: string
                        required:
                        - end
                        - start
                        - timeZone
                        type: object
                      maxFailures:
                        description: With more failures than this, no more are started. The default is 0.
                        format: int32
                        maximum: 999999.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      maxUnavailable:
                        description: "How many of the Machines are worked on at once: a number or a percentage. The default is 1."
                        maximum: 999999.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,6}|([0-9]{1,2}|100)%)$
                        x-kubernetes-int-or-string: true
                      topologyKey:
                        description: >-
                          A label of the Machines or their Hosts, such as `machineops.dev/rack`. One
                          value of it is worked on at a time.
                        maxLength: 317
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                  type:
                    description: >-
                      The default is `OnDelete`, or `InPlace` if the class's configuration has the
                      strategy `RollingUpdate`.
                    enum:
                    - OnDelete
                    - InPlace
                    - OntoSpares
                    - null
                    nullable: true
                    type: string
                type: object
            required:
            - classRef
            - replicas
            type: object
            x-kubernetes-validations:
            - message: tenant cannot be changed
              rule: >-
                has(self.tenant) == has(oldSelf.tenant) && (!has(self.tenant) || self.tenant ==
                oldSelf.tenant)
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
              readyReplicas:
                default: 0
                format: int32
                type: integer
              readySpares:
                default: 0
                format: int32
                type: integer
              replicas:
                default: 0
                description: Without spares, and without those that have failed or are being released.
                format: int32
                type: integer
              rollout:
                description: The MachineOperation of its latest update.
                nullable: true
                type: string
              selector:
                description: Of its allocations and Machines.
                nullable: true
                type: string
              updatedReplicas:
                default: 0
                description: Those that run what the class would install now.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: MachinePool
        type: object
        x-kubernetes-validations:
        - message: "the name must fit in a label: use at most 63 characters"
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}

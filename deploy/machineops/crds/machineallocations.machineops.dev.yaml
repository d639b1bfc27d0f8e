---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineallocations.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachineAllocation
    plural: machineallocations
    shortNames:
    - malloc
    singular: machineallocation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.classRef.name
      name: Class
      type: string
    - jsonPath: .spec.lifecycle
      name: Lifecycle
      type: string
    - jsonPath: .status.conditions[?(@.type=="Allocated")].status
      name: Allocated
      type: string
    - jsonPath: .status.nodeRef.name
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A claim on one host.
        properties:
          spec:
            properties:
              adopt:
                description: Take over a running Node as it is, in place of making one.
                nullable: true
                properties:
                  hostName:
                    description: The Host that is that Node.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  nodeName:
                    description: The Machine takes this name, which must fit in a label.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - hostName
                - nodeName
                type: object
              classRef:
                description: An object re-created under the same name is another object.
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
                - message: classRef cannot be changed
                  rule: self == oldSelf
              consumerRef:
                description: >-
                  Who asked for it. If the operator watches that kind, the allocation is fenced
                  when the consumer goes.
                nullable: true
                properties:
                  apiGroup:
                    default: ""
                    type: string
                  kind:
                    minLength: 1
                    type: string
                  name:
                    minLength: 1
                    type: string
                  uid:
                    description: If absent, any object of that name.
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - kind
                - name
                type: object
              lifecycle:
                default: Active
                description: >-
                  Only `Released` gives the host back, and erases it. Deleting the allocation
                  merely fences it.
                enum:
                - Active
                - Released
                type: string
                x-kubernetes-validations:
                - message: a release cannot be undone
                  rule: oldSelf != 'Released' || self == 'Released'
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
                description: On the labels of the Host and of its offering.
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
                description: The least that the offering must leave for pods.
                type: object
              tenant:
                description: Whom it is for. If the class has a tenant, it must be that one.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              userData:
                description: The last layer of user data.
                nullable: true
                properties:
                  configMapRef:
                    description: >-
                      An immutable ConfigMap. Each key holds a cloud-config, or a template of one if
                      it ends in `.tera`.
                    nullable: true
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: It can only be the operator's `--provider-config-namespace`.
                        maxLength: 63
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                  downloads:
                    description: Where the flavors `Kubelet` and `Kubeadm` get the programs that the image lacks.
                    nullable: true
                    properties:
                      cniPlugins:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      containerd:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      kubeadm:
                        description: Its `mirror` and `version` default to the kubelet's.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      kubelet:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      runc:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                    type: object
                  flavor:
                    description: >-
                      How the host joins. The last layer that gives one wins, and the default is
                      `Kubelet`.
                    enum:
                    - Kubelet
                    - Kubeadm
                    - Agent
                    - null
                    nullable: true
                    type: string
                  values:
                    additionalProperties:
                      type: string
                    description: What the templates of all layers see as `values`. Later layers win.
                    type: object
                type: object
            required:
            - classRef
            type: object
            x-kubernetes-validations:
            - message: the spec cannot be changed, but for lifecycle
              rule: >-
                has(self.consumerRef) == has(oldSelf.consumerRef) && (!has(self.consumerRef) ||
                self.consumerRef == oldSelf.consumerRef) && has(self.resources) ==
                has(oldSelf.resources) && (!has(self.resources) || self.resources == oldSelf.resources) &&
                has(self.requirements) == has(oldSelf.requirements) && (!has(self.requirements) ||
                self.requirements == oldSelf.requirements) && has(self.nodeTemplate) ==
                has(oldSelf.nodeTemplate) && (!has(self.nodeTemplate) || self.nodeTemplate ==
                oldSelf.nodeTemplate) && has(self.userData) == has(oldSelf.userData) && (!has(self.userData)
                || self.userData == oldSelf.userData) && has(self.adopt) == has(oldSelf.adopt) &&
                (!has(self.adopt) || self.adopt == oldSelf.adopt) && has(self.tenant) ==
                has(oldSelf.tenant) && (!has(self.tenant) || self.tenant == oldSelf.tenant)
          status:
            description: >-
              All of it is worked out from the allocation's annotations and the objects that
              they name.
            nullable: true
            properties:
              allocatable:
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
              allocationID:
                nullable: true
                type: string
              capacity:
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
              capacityType:
                enum:
                - OnDemand
                - Spot
                - null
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
              failureMessage:
                nullable: true
                type: string
              failureReason:
                enum:
                - InsufficientCapacity
                - QuotaExceeded
                - InvalidRequest
                - AuthFailed
                - ProviderConflict
                - ProviderFailed
                - null
                nullable: true
                type: string
              image:
                nullable: true
                type: string
              instanceType:
                nullable: true
                type: string
              labels:
                additionalProperties:
                  type: string
                type: object
              machineRef:
                nullable: true
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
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
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              operations:
                default: {}
                properties:
                  allocate:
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
                  release:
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
                type: object
              outbox:
                description: >-
                  Present with `--events-url`. A change is stored here in the write that makes
                  it, and stays until it is delivered.
                nullable: true
                properties:
                  sequence:
                    default: 0
                    format: int64
                    type: integer
                  state:
                    default: ""
                    description: The last state that was noted, and its number.
                    type: string
                  unsent:
                    items:
                      properties:
                        at:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON.  Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                        details:
                          additionalProperties:
                            type: string
                          default: {}
                          type: object
                        sequence:
                          format: int64
                          type: integer
                        state:
                          type: string
                      required:
                      - at
                      - sequence
                      - state
                      type: object
                    type: array
                type: object
              ownedResources:
                items:
                  properties:
                    id:
                      type: string
                    nativeID:
                      description: Tells a re-created resource from the original.
                      nullable: true
                      type: string
                  required:
                  - id
                  type: object
                type: array
              providerID:
                nullable: true
                type: string
              providerResourceID:
                nullable: true
                type: string
              snapshot:
                description: >-
                  What was chosen for an allocation. It changes only while nothing has been
                  created.
                nullable: true
                properties:
                  agentArtifact:
                    nullable: true
                    properties:
                      sha256:
                        pattern: ^[0-9a-f]{64}$
                        type: string
                      url:
                        description: "`https://` or `file:///`, with no user info, query or fragment."
                        maxLength: 2048
                        pattern: ^(https://[^/@?#\s]+(/[^?#\s]*)?|file:///[^?#\s]+)$
                        type: string
                    required:
                    - sha256
                    - url
                    type: object
                  bootstrapFiles:
                    description: A ConfigMap, with the SHA-256 of its data.
                    nullable: true
                    properties:
                      hash:
                        type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      uid:
                        type: string
                    required:
                    - hash
                    - name
                    - namespace
                    - uid
                    type: object
                  classGeneration:
                    format: int64
                    nullable: true
                    type: integer
                  classRevision:
                    type: string
                  classUID:
                    type: string
                  cloudConfigs:
                    items:
                      description: A ConfigMap, with the SHA-256 of its data.
                      properties:
                        hash:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          type: string
                      required:
                      - hash
                      - name
                      - namespace
                      - uid
                      type: object
                    type: array
                  configuration:
                    description: A version, with the SHA-256 of its template.
                    properties:
                      hash:
                        type: string
                      name:
                        type: string
                      uid:
                        type: string
                      version:
                        format: int32
                        type: integer
                      versionName:
                        type: string
                    required:
                    - hash
                    - name
                    - uid
                    - version
                    - versionName
                    type: object
                  credential:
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
                  downloads:
                    description: >-
                      A later layer's entry takes the place of an earlier one, and keeps only its
                      `mirror`.
                    nullable: true
                    properties:
                      cniPlugins:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      containerd:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      kubeadm:
                        description: Its `mirror` and `version` default to the kubelet's.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      kubelet:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                      runc:
                        description: It is shown in status, so a URL has no user info, query or fragment.
                        nullable: true
                        properties:
                          mirror:
                            description: A copy of the project's releases, with a folder `vVERSION` for each.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          sha256:
                            description: >-
                              If absent, a digest that the operator knows, or else the checksum file beside
                              the download.
                            nullable: true
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          url:
                            description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                            maxLength: 512
                            nullable: true
                            pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                            type: string
                          version:
                            maxLength: 64
                            nullable: true
                            type: string
                        type: object
                    type: object
                  erase:
                    nullable: true
                    properties:
                      disks:
                        description: The default is `Root`.
                        enum:
                        - Root
                        - All
                        - null
                        nullable: true
                        type: string
                      policy:
                        description: The default is `Metadata`.
                        enum:
                        - Metadata
                        - Full
                        - Secure
                        - None
                        - null
                        nullable: true
                        type: string
                    type: object
                  flavor:
                    default: Kubelet
                    enum:
                    - Kubelet
                    - Kubeadm
                    - Agent
                    type: string
                  hostImage:
                    nullable: true
                    type: string
                  hostName:
                    description: The Host. In a cloud there is none.
                    nullable: true
                    type: string
                  hostProviderID:
                    description: "In a cloud: what the provider planned to call the instance."
                    nullable: true
                    type: string
                  network:
                    description: The class's defaults, for when the class is gone.
                    nullable: true
                    properties:
                      addressPoolRef:
                        description: Where `addresses` and their gateways come from, if none are given.
                        nullable: true
                        properties:
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      addresses:
                        description: IPv4 and IPv6 addresses, each with its prefix length. If absent, DHCP.
                        items:
                          type: string
                        nullable: true
                        type: array
                      bond:
                        nullable: true
                        properties:
                          macs:
                            default: []
                            items:
                              type: string
                            type: array
                          mode:
                            description: As Linux names it, such as `802.3ad`. The default is `active-backup`.
                            nullable: true
                            type: string
                        type: object
                      dns:
                        items:
                          type: string
                        nullable: true
                        type: array
                      gateway:
                        nullable: true
                        type: string
                      gateway6:
                        description: "For a host with addresses of both families: the IPv6 gateway."
                        nullable: true
                        type: string
                      mac:
                        description: The network card to use. Give this or `bond`.
                        nullable: true
                        type: string
                      mtu:
                        format: int32
                        nullable: true
                        type: integer
                      vlan:
                        description: 0 is untagged, whatever the class says.
                        format: int32
                        nullable: true
                        type: integer
                    type: object
                  nodeProviderID:
                    description: The one that an adopted Node already had, which can never change.
                    nullable: true
                    type: string
                  offering:
                    description: One shape of free Host or of cloud instance, in one zone.
                    properties:
                      availability:
                        enum:
                        - Available
                        - Unavailable
                        - Unknown
                        type: string
                      capacity:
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
                        default: {}
                        type: object
                      capacityType:
                        enum:
                        - OnDemand
                        - Spot
                        type: string
                      count:
                        description: How many Hosts of this shape are free.
                        format: int64
                        nullable: true
                        type: integer
                      instanceType:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        default: {}
                        description: They reach the Node.
                        type: object
                      name:
                        type: string
                      observedAt:
                        description: >-
                          Time is a wrapper around time.Time which supports correct marshaling to YAML
                          and JSON.  Wrappers are provided for many of the factory methods that the time
                          package offers.
                        format: date-time
                        nullable: true
                        type: string
                      overhead:
                        description: What pods cannot use of the capacity.
                        nullable: true
                        properties:
                          evictionThreshold:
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
                            default: {}
                            type: object
                          kubeReserved:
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
                            default: {}
                            type: object
                          systemReserved:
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
                            default: {}
                            type: object
                        type: object
                      price:
                        nullable: true
                        properties:
                          currency:
                            type: string
                          observedAt:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON.  Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            nullable: true
                            type: string
                          perHour:
                            description: A decimal number.
                            type: string
                          source:
                            nullable: true
                            type: string
                        required:
                        - currency
                        - perHour
                        type: object
                      validUntil:
                        description: An offering of Hosts does not expire.
                        format: date-time
                        nullable: true
                        type: string
                      zone:
                        nullable: true
                        type: string
                    required:
                    - availability
                    - capacityType
                    - instanceType
                    - name
                    type: object
                  origin:
                    description: Absent if the Node gets a new system.
                    enum:
                    - Joined
                    - Adopted
                    - null
                    nullable: true
                    type: string
                  provider:
                    type: string
                  providerConfig:
                    description: A ConfigMap, with the SHA-256 of its data.
                    nullable: true
                    properties:
                      hash:
                        type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      uid:
                        type: string
                    required:
                    - hash
                    - name
                    - namespace
                    - uid
                    type: object
                  providerSetsNodeID:
                    description: The provider gives the Node its provider ID.
                    type: boolean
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
                  siteName:
                    nullable: true
                    type: string
                  siteUID:
                    nullable: true
                    type: string
                  template:
                    properties:
                      agent:
                        nullable: true
                        properties:
                          image:
                            description: "For the flavor `Agent`: the OCI image of the node's root file system."
                            nullable: true
                            type: string
                        type: object
                      host:
                        default: {}
                        properties:
                          image:
                            description: |-
                              For a Host, a raw or qcow2 disk at an `http(s)://` URL or at `oci://REGISTRY/REPOSITORY@sha256:DIGEST`. In a
                              cloud, the provider's name for one.
                            maxLength: 4096
                            nullable: true
                            type: string
                          imageChecksum:
                            description: Of the file as served. An `oci://` image needs none.
                            nullable: true
                            pattern: ^sha256:[0-9a-fA-F]{64}$
                            type: string
                          imagePullSecretRef:
                            description: "For an `oci://` image: a `docker-registry` Secret in the operator's namespace."
                            nullable: true
                            properties:
                              name:
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          provisioningFormat:
                            description: "`Ignition` is refused."
                            enum:
                            - CloudInit
                            - Ignition
                            - null
                            nullable: true
                            type: string
                        type: object
                      kubernetes:
                        default: {}
                        properties:
                          nodeLabels:
                            additionalProperties:
                              type: string
                            type: object
                          registerWithTaints:
                            description: "As the kubelet's flag spells them: `key=value:NoSchedule`."
                            items:
                              type: string
                            type: array
                          version:
                            description: For the flavor `Agent`, and for templates. If absent, the cluster's.
                            nullable: true
                            type: string
                        type: object
                      userData:
                        description: >-
                          One layer of user data. Layers merge in the order Site, configuration, class,
                          allocation.
                        nullable: true
                        properties:
                          configMapRef:
                            description: >-
                              An immutable ConfigMap. Each key holds a cloud-config, or a template of one if
                              it ends in `.tera`.
                            nullable: true
                            properties:
                              name:
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              namespace:
                                description: It can only be the operator's `--provider-config-namespace`.
                                maxLength: 63
                                nullable: true
                                type: string
                            required:
                            - name
                            type: object
                          downloads:
                            description: Where the flavors `Kubelet` and `Kubeadm` get the programs that the image lacks.
                            nullable: true
                            properties:
                              cniPlugins:
                                description: It is shown in status, so a URL has no user info, query or fragment.
                                nullable: true
                                properties:
                                  mirror:
                                    description: A copy of the project's releases, with a folder `vVERSION` for each.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  sha256:
                                    description: >-
                                      If absent, a digest that the operator knows, or else the checksum file beside
                                      the download.
                                    nullable: true
                                    pattern: ^[0-9a-f]{64}$
                                    type: string
                                  url:
                                    description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  version:
                                    maxLength: 64
                                    nullable: true
                                    type: string
                                type: object
                              containerd:
                                description: It is shown in status, so a URL has no user info, query or fragment.
                                nullable: true
                                properties:
                                  mirror:
                                    description: A copy of the project's releases, with a folder `vVERSION` for each.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  sha256:
                                    description: >-
                                      If absent, a digest that the operator knows, or else the checksum file beside
                                      the download.
                                    nullable: true
                                    pattern: ^[0-9a-f]{64}$
                                    type: string
                                  url:
                                    description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  version:
                                    maxLength: 64
                                    nullable: true
                                    type: string
                                type: object
                              kubeadm:
                                description: Its `mirror` and `version` default to the kubelet's.
                                nullable: true
                                properties:
                                  mirror:
                                    description: A copy of the project's releases, with a folder `vVERSION` for each.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  sha256:
                                    description: >-
                                      If absent, a digest that the operator knows, or else the checksum file beside
                                      the download.
                                    nullable: true
                                    pattern: ^[0-9a-f]{64}$
                                    type: string
                                  url:
                                    description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  version:
                                    maxLength: 64
                                    nullable: true
                                    type: string
                                type: object
                              kubelet:
                                description: It is shown in status, so a URL has no user info, query or fragment.
                                nullable: true
                                properties:
                                  mirror:
                                    description: A copy of the project's releases, with a folder `vVERSION` for each.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  sha256:
                                    description: >-
                                      If absent, a digest that the operator knows, or else the checksum file beside
                                      the download.
                                    nullable: true
                                    pattern: ^[0-9a-f]{64}$
                                    type: string
                                  url:
                                    description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  version:
                                    maxLength: 64
                                    nullable: true
                                    type: string
                                type: object
                              runc:
                                description: It is shown in status, so a URL has no user info, query or fragment.
                                nullable: true
                                properties:
                                  mirror:
                                    description: A copy of the project's releases, with a folder `vVERSION` for each.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  sha256:
                                    description: >-
                                      If absent, a digest that the operator knows, or else the checksum file beside
                                      the download.
                                    nullable: true
                                    pattern: ^[0-9a-f]{64}$
                                    type: string
                                  url:
                                    description: The file itself, in place of `mirror` and `version`. It needs `sha256`.
                                    maxLength: 512
                                    nullable: true
                                    pattern: ^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$
                                    type: string
                                  version:
                                    maxLength: 64
                                    nullable: true
                                    type: string
                                type: object
                            type: object
                          flavor:
                            description: >-
                              How the host joins. The last layer that gives one wins, and the default is
                              `Kubelet`.
                            enum:
                            - Kubelet
                            - Kubeadm
                            - Agent
                            - null
                            nullable: true
                            type: string
                          values:
                            additionalProperties:
                              type: string
                            description: What the templates of all layers see as `values`. Later layers win.
                            type: object
                        type: object
                    type: object
                  values:
                    additionalProperties:
                      type: string
                    type: object
                required:
                - classRevision
                - classUID
                - configuration
                - offering
                - provider
                - template
                type: object
              zone:
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: MachineAllocation
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hosts.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: Host
    plural: hosts
    singular: host
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.powerState
      name: Power
      type: string
    - jsonPath: .spec.claimRef.name
      name: Claim
      type: string
    - jsonPath: .status.inventory.serial
      name: Serial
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
        description: A physical server. Registering one only reads from it.
        properties:
          spec:
            properties:
              allowErase:
                description: The owner's consent that an allocation may overwrite the root disk.
                type: boolean
              claimRef:
                description: Who holds this Host. The operator writes it.
                nullable: true
                properties:
                  id:
                    default: ""
                    description: Its allocation ID.
                    pattern: ^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$
                    type: string
                  name:
                    description: The MachineAllocation's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              erase:
                description: What a release does to the disks. What it leaves out comes from the class.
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
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: a key is misspelt or has no value. The keys are disks, policy
                  rule: dyn(self).size() == [has(self.disks), has(self.policy)].filter(x, x).size()
              external:
                description: A server in a pool that AWX or a plugin controls, in place of a BMC.
                nullable: true
                properties:
                  id:
                    description: The provider's name for the server.
                    maxLength: 512
                    minLength: 1
                    type: string
                  provider:
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - id
                - provider
                type: object
              management:
                default: Managed
                description: "`Manual`: observed, and changed only by operations that a person creates. `Unmanaged`: never contacted, but to log out."
                enum:
                - Managed
                - Manual
                - Unmanaged
                type: string
              network:
                description: If absent, DHCP. What it leaves out comes from the class.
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
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: a key is misspelt or has no value. The keys are macs, mode
                      rule: dyn(self).size() == [has(self.macs), has(self.mode)].filter(x, x).size()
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
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: >-
                    a key is misspelt or has no value. The keys are addressPoolRef, addresses,
                    bond, dns, gateway, gateway6, mac, mtu, vlan
                  rule: >-
                    dyn(self).size() == [has(self.addressPoolRef), has(self.addresses),
                    has(self.bond), has(self.dns), has(self.gateway), has(self.gateway6), has(self.mac),
                    has(self.mtu), has(self.vlan)].filter(x, x).size()
              redfish:
                nullable: true
                properties:
                  bootTarget:
                    description: |-
                      The `BootSourceOverrideTarget` that starts the installer, such as `Cd`, `UsbCd` or `UefiHttp`. If absent, it is
                      worked out from what the BMC offers.
                    maxLength: 64
                    nullable: true
                    pattern: ^[A-Za-z0-9/_-]+$
                    type: string
                  credentialsRef:
                    description: A Secret in the operator's namespace, with the keys `username` and `password`.
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  system:
                    description: The id, serial or UUID of the System, where the BMC has several.
                    nullable: true
                    type: string
                  tls:
                    description: >-
                      If absent, a certificate that the system's roots do not verify is pinned on
                      first contact.
                    nullable: true
                    properties:
                      caBundleRef:
                        description: >-
                          A ConfigMap in the operator's namespace, with PEM certificates under the key
                          `ca.crt`.
                        nullable: true
                        properties:
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      fingerprint:
                        nullable: true
                        pattern: ^sha256:[0-9a-fA-F]{64}$
                        type: string
                      insecure:
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: give only one of fingerprint, caBundleRef and insecure
                      rule: "[has(self.fingerprint), has(self.caBundleRef), has(self.insecure) && self.insecure].filter(x, x).size() <= 1"
                  url:
                    description: The BMC's address, with no user name or password in it.
                    maxLength: 2048
                    pattern: ^https?://[^/@?#\s]+(/[^?#\s]*)?$
                    type: string
                required:
                - credentialsRef
                - url
                type: object
                x-kubernetes-validations:
                - message: "plain http:// sends the password in the clear: use https://, or set tls.insecure"
                  rule: "!self.url.startsWith('http://') || (has(self.tls) && has(self.tls.insecure) && self.tls.insecure)"
              rootDisk:
                description: >-
                  All hints must hold, for exactly one disk. If absent, the host must have
                  exactly one fixed, writable disk.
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
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: >-
                    a key is misspelt or has no value. The keys are byPath, maxSize, minSize,
                    model, rotational, serial, wwn
                  rule: >-
                    dyn(self).size() == [has(self.byPath), has(self.maxSize), has(self.minSize),
                    has(self.model), has(self.rotational), has(self.serial), has(self.wwn)].filter(x,
                    x).size()
              shared:
                description: Any tenant may claim it. Each release then erases all its disks in full.
                type: boolean
              ssh:
                description: The system that runs on it. A Host may have this, `redfish`, or both.
                nullable: true
                properties:
                  bastion:
                    nullable: true
                    properties:
                      host:
                        description: A name or an address, with an optional port.
                        maxLength: 300
                        minLength: 1
                        type: string
                      hostKey:
                        description: An OpenSSH public key line. If absent, the key is pinned on first contact.
                        maxLength: 8192
                        nullable: true
                        type: string
                      privateKeyRef:
                        description: >-
                          A Secret in the operator's namespace. A locked key needs `passphrase` there
                          too. A bastion may leave it out.
                        nullable: true
                        properties:
                          key:
                            description: The default is `ssh-privatekey`.
                            nullable: true
                            type: string
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          namespace:
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      username:
                        description: "`root`, or a user with passwordless sudo. The default is `azureuser`."
                        maxLength: 64
                        nullable: true
                        pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.@]*$
                        type: string
                    required:
                    - host
                    type: object
                  host:
                    description: A name or an address, with an optional port.
                    maxLength: 300
                    minLength: 1
                    type: string
                  hostKey:
                    description: An OpenSSH public key line. If absent, the key is pinned on first contact.
                    maxLength: 8192
                    nullable: true
                    type: string
                  privateKeyRef:
                    description: >-
                      A Secret in the operator's namespace. A locked key needs `passphrase` there
                      too. A bastion may leave it out.
                    nullable: true
                    properties:
                      key:
                        description: The default is `ssh-privatekey`.
                        nullable: true
                        type: string
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      namespace:
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                  username:
                    description: "`root`, or a user with passwordless sudo. The default is `azureuser`."
                    maxLength: 64
                    nullable: true
                    pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.@]*$
                    type: string
                required:
                - host
                type: object
              tenant:
                description: Only allocations of this tenant may claim it. If absent, only those with none.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
            type: object
            x-kubernetes-validations:
            - message: give only one of redfish and external
              rule: "!has(self.redfish) || !has(self.external)"
            - message: give only one of tenant and shared
              rule: "!has(self.tenant) || !self.?shared.orValue(false)"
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
              inventory:
                description: Unknown values are left out.
                nullable: true
                properties:
                  architecture:
                    description: "As Kubernetes spells it: `amd64`, `arm64`."
                    nullable: true
                    type: string
                  cpuSockets:
                    format: int64
                    nullable: true
                    type: integer
                  cpuThreads:
                    format: int64
                    nullable: true
                    type: integer
                  disks:
                    items:
                      properties:
                        serial:
                          nullable: true
                          type: string
                        sizeBytes:
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                    type: array
                  firmware:
                    additionalProperties:
                      type: string
                    description: Versions by component.
                    type: object
                  gpus:
                    format: int64
                    nullable: true
                    type: integer
                  manufacturer:
                    nullable: true
                    type: string
                  memoryBytes:
                    format: int64
                    nullable: true
                    type: integer
                  model:
                    nullable: true
                    type: string
                  nics:
                    items:
                      properties:
                        mac:
                          type: string
                      required:
                      - mac
                      type: object
                    type: array
                  serial:
                    nullable: true
                    type: string
                  uuid:
                    nullable: true
                    type: string
                type: object
              lastPowerState:
                description: The last state that was not `Unknown`.
                enum:
                - "On"
                - "Off"
                - Unknown
                - null
                nullable: true
                type: string
              message:
                description: Why the Host is not Available, where its state does not say.
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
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
              powerOnExpectedUntil:
                description: >-
                  A power-on has failed, but may still take effect. A Host that is seen on before
                  this time is not withdrawn.
                format: date-time
                nullable: true
                type: string
              powerState:
                default: Unknown
                enum:
                - "On"
                - "Off"
                - Unknown
                type: string
              redfish:
                nullable: true
                properties:
                  acceptedCredentials:
                    description: The UID and resourceVersion of the Secret that last worked.
                    nullable: true
                    type: string
                  certFingerprint:
                    description: The certificate that the BMC showed last, trusted or not.
                    nullable: true
                    type: string
                  refusedLogins:
                    description: >-
                      The BMC's recent refusals, whichever Host they were for. They hold back further
                      tries.
                    items:
                      properties:
                        at:
                          description: MicroTime is version of Time with microsecond level precision.
                          format: date-time
                          type: string
                        credentials:
                          description: The UID and resourceVersion of the Secret.
                          type: string
                      required:
                      - at
                      - credentials
                      type: object
                    type: array
                  system:
                    description: The System's path.
                    nullable: true
                    type: string
                type: object
              ssh:
                nullable: true
                properties:
                  installerSeenAt:
                    description: When an installer on this Host last asked for a job.
                    format: date-time
                    nullable: true
                    type: string
                  shownKey:
                    description: The key that the server showed last, or one of its bastion's that was refused.
                    nullable: true
                    type: string
                type: object
              state:
                default: Discovering
                description: "`Registered` is known, but not offered."
                enum:
                - Discovering
                - Registered
                - Available
                - Claimed
                - Erasing
                - Quarantined
                type: string
              survey:
                description: The disks and network cards that the installer found when it last ran.
                nullable: true
                properties:
                  disks:
                    items:
                      description: A disk as the installer saw it.
                      properties:
                        byPath:
                          nullable: true
                          type: string
                        model:
                          nullable: true
                          type: string
                        name:
                          description: The kernel's name, which may differ at the next boot.
                          type: string
                        readOnly:
                          type: boolean
                        removable:
                          type: boolean
                        rotational:
                          type: boolean
                        sectorBytes:
                          format: int64
                          type: integer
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
                      - name
                      - rotational
                      - sectorBytes
                      - sizeBytes
                      type: object
                    type: array
                  nics:
                    items:
                      properties:
                        driver:
                          nullable: true
                          type: string
                        hasLink:
                          type: boolean
                        mac:
                          type: string
                      required:
                      - hasLink
                      - mac
                      type: object
                    type: array
                required:
                - disks
                - nics
                type: object
            type: object
        required:
        - spec
        title: Host
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineclasses.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachineClass
    plural: machineclasses
    shortNames:
    - mcls
    singular: machineclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.siteRef.name
      name: Site
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.freeHosts
      name: Free
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A source of hosts, and what to install on them.
        properties:
          spec:
            properties:
              bootstrap:
                nullable: true
                properties:
                  agentArtifact:
                    description: >-
                      The agent's archive for the flavor `Agent`, and the kubelet's binary for the
                      others.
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
                  filesRef:
                    description: >-
                      An immutable ConfigMap of files for the host. Its key `run` is run as root, and
                      must succeed before the host joins.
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
                type: object
              configurationRef:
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
              disruption:
                nullable: true
                properties:
                  maxUnavailable:
                    description: |-
                      How many Nodes may be down, for any cause, before rollouts, pools and repair wait: a number or a percentage. 0
                      stops all three. The default is 10%, or a rollout's own `maxUnavailable` where that is more.
                    maximum: 999999.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^([0-9]{1,6}|([0-9]{1,2}|100)%)$
                    x-kubernetes-int-or-string: true
                type: object
              erase:
                description: Defaults for a Host's `erase`.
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
              hooks:
                items:
                  properties:
                    failurePolicy:
                      description: The default is `Fail`.
                      enum:
                      - Fail
                      - Ignore
                      - null
                      nullable: true
                      type: string
                    job:
                      nullable: true
                      properties:
                        limit:
                          description: >-
                            The provider's name for the host to run it on, such as a switch. The default is
                            the operation's own.
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        provider:
                          description: One that runs jobs, such as `AWX`. The class's Site needs a credential for it.
                          maxLength: 63
                          minLength: 1
                          type: string
                        template:
                          maxLength: 512
                          minLength: 1
                          type: string
                      required:
                      - provider
                      - template
                      type: object
                    name:
                      maxLength: 63
                      minLength: 1
                      type: string
                    operations:
                      description: The default is `HostAllocate`, `HostReplace` and `HostRelease`.
                      items:
                        enum:
                        - HostAllocate
                        - HostReplace
                        - HostRelease
                        - HostPowerOn
                        - HostPowerOff
                        - HostHardReboot
                        - HostCheck
                        - HostSoftReboot
                        - NodeReboot
                        - AgentUpgrade
                        - AgentReset
                        - HostExec
                        - HostErase
                        type: string
                      maxItems: 16
                      type: array
                    timeout:
                      description: The default is `10m`.
                      nullable: true
                      pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                      type: string
                    webhook:
                      nullable: true
                      properties:
                        secretRef:
                          description: >-
                            A Secret in the operator's namespace, with the signing `key` and, if needed,
                            `ca.crt`.
                          properties:
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        url:
                          description: It is shown in status, so it takes no password and no query.
                          maxLength: 2048
                          pattern: ^https?://[^/@?#\s]+(/[^?#\s]*)?$
                          type: string
                      required:
                      - secretRef
                      - url
                      type: object
                    when:
                      description: "`Before`: after the preflight, with nothing changed yet. `After`: once all else has succeeded."
                      enum:
                      - Before
                      - After
                      type: string
                  required:
                  - name
                  - when
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of webhook and job
                    rule: has(self.webhook) != has(self.job)
                maxItems: 8
                type: array
              hostSelector:
                description: "For a provider of Hosts: those that this class may claim. An empty selector takes all."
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
              kexec:
                description: >-
                  The installer starts the new system by kexec where it can, which saves a boot
                  through the firmware.
                type: boolean
              minimum:
                description: A Host with less, or of which that is not known, is not offered.
                nullable: true
                properties:
                  cpuThreads:
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  memory:
                    description: Such as `256Gi`.
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
              network:
                description: "Defaults for a Host's `network`: `gateway`, `gateway6`, `dns`, `vlan`, `mtu`, `bond.mode` and `addressPoolRef`."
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
                - message: "Hosts cannot share mac, addresses or bond.macs: set them in each Host's spec.network"
                  rule: "!has(self.mac) && !has(self.addresses) && (!has(self.bond) || self.bond.macs.size() == 0)"
                - message: >-
                    a key is misspelt or has no value. The keys are addressPoolRef, addresses,
                    bond, dns, gateway, gateway6, mac, mtu, vlan
                  rule: >-
                    dyn(self).size() == [has(self.addressPoolRef), has(self.addresses),
                    has(self.bond), has(self.dns), has(self.gateway), has(self.gateway6), has(self.mac),
                    has(self.mtu), has(self.vlan)].filter(x, x).size()
              onAllocate:
                description: The default is `Join` for a provider that can, such as `SSH`.
                enum:
                - Join
                - Reimage
                - null
                nullable: true
                type: string
              probes:
                description: They must pass before an install, a reboot or a power-on ends.
                items:
                  properties:
                    http:
                      description: Passes on a status from 200 to 399.
                      nullable: true
                      properties:
                        path:
                          maxLength: 1024
                          nullable: true
                          pattern: ^/\S*$
                          type: string
                        port:
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        tls:
                          description: Use HTTPS. As in a kubelet's probes, the certificate is not checked.
                          nullable: true
                          type: boolean
                      required:
                      - port
                      type: object
                    ssh:
                      description: >-
                        Passes on a login with the Host's `spec.ssh`. Without that, when the port
                        greets as an SSH server.
                      nullable: true
                      properties:
                        port:
                          description: The default is 22.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                    tcp:
                      description: Passes when the port takes a connection.
                      nullable: true
                      properties:
                        port:
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                      required:
                      - port
                      type: object
                    timeout:
                      description: How long it is tried. The default is `5m`.
                      nullable: true
                      pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of http, tcp and ssh
                    rule: "[has(self.http), has(self.tcp), has(self.ssh)].filter(x, x).size() == 1"
                maxItems: 8
                type: array
              provider:
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: provider cannot be changed
                  rule: self == oldSelf
              providerConfigRef:
                description: "For a cloud provider: its settings."
                nullable: true
                properties:
                  apiGroup:
                    description: It must be empty.
                    nullable: true
                    type: string
                  kind:
                    description: It can only be `ConfigMap`.
                    nullable: true
                    type: string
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
              quotas:
                additionalProperties:
                  format: int32
                  maximum: 999999.0
                  minimum: 0.0
                  type: integer
                description: >-
                  The most allocations that each tenant may hold. `*` stands for any that is not
                  listed, and for those with none.
                type: object
              repair:
                description: If present, a Node that stays NotReady is repaired.
                nullable: true
                properties:
                  after:
                    description: How long a Node must be NotReady. The default is `10m`.
                    nullable: true
                    pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                    type: string
                  drain:
                    description: "For a replace. The default is `timeout: 1m` with `force`, since pods seldom leave a Node that is down."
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
                  maxFailures:
                    description: |-
                      With more installs than this that gave no lasting Node, since the last that did, nothing is repaired. The default
                      is 1.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  maxUnhealthy:
                    description: With more Nodes down than this, nothing is repaired. The default is `20%`.
                    maximum: 999999.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^([0-9]{1,6}|([0-9]{1,2}|100)%)$
                    x-kubernetes-int-or-string: true
                  rebootTimeout:
                    description: How long each reboot may take to give a Ready Node. The default is `15m`.
                    nullable: true
                    pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                    type: string
                  upTo:
                    description: The last remedy that may be tried. The default is `Quarantine`.
                    enum:
                    - SoftReboot
                    - PowerCycle
                    - Replace
                    - Quarantine
                    - null
                    nullable: true
                    type: string
                type: object
              rootDisk:
                description: For Hosts that have no `rootDisk` of their own.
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
              siteRef:
                nullable: true
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              tenant:
                description: The only tenant that may allocate from it.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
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
            required:
            - configurationRef
            - provider
            type: object
            x-kubernetes-validations:
            - message: siteRef cannot be changed
              rule: >-
                has(self.siteRef) == has(oldSelf.siteRef) && (!has(self.siteRef) ||
                self.siteRef == oldSelf.siteRef)
            - message: tenant cannot be changed
              rule: >-
                has(self.tenant) == has(oldSelf.tenant) && (!has(self.tenant) || self.tenant ==
                oldSelf.tenant)
          status:
            nullable: true
            properties:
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
              configuration:
                description: A version, with the SHA-256 of its template.
                nullable: true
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
              freeHosts:
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              offerings:
                default: []
                items:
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
                type: array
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
              resolvedRevision:
                description: >-
                  A hash of all that decides what is installed. No UID is in it, so a restore
                  does not change it.
                nullable: true
                type: string
              site:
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
        required:
        - spec
        title: MachineClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}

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
                description: >-
                  Stops the operation. An install that has begun leaves the host off. A rollout
                  lets those that have begun end.
                type: boolean
              configurationRef:
                description: What a replace installs, in place of the Machine's or the class's configuration.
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
                description: "Makes it a rollout: the Machines that match at its start each get an operation like it."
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
                - HostCheck
                - HostSoftReboot
                - NodeReboot
                - AgentUpgrade
                - AgentReset
                - HostExec
                - HostErase
                type: string
                x-kubernetes-validations:
                - message: operationKind cannot be changed
                  rule: self == oldSelf
              parameters:
                additionalProperties:
                  type: string
                description: |-
                  The provider gets them with each request. HostCheck takes `mount`, HostSoftReboot `escalateAfter`, AgentUpgrade
                  `downloadURL` and `sha256`, and HostExec `configMap`, `key` and `timeout`. Every kind takes `allowControlPlane`.
                type: object
              probes:
                description: They take the place of the class's.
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
                nullable: true
                type: array
              quarantine:
                description: "For a release: power the Host off and set it aside, with nothing erased."
                nullable: true
                properties:
                  assumedOffBy:
                    description: Who says that the server is off, in place of its BMC.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              rollout:
                nullable: true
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
              suspend:
                description: It does not start, or, as a rollout, starts no more, until this is unset.
                type: boolean
              tenant:
                description: It must be that of the allocation, or of the Host if that is free.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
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
              rule: "!has(self.allocationRef) || (has(self.machineRef) && !has(self.ttlSecondsAfterFinished) && !has(self.ttlSecondsAfterFailed))"
            - message: machineSelector, parameters and quarantine cannot be changed
              rule: >-
                has(self.machineSelector) == has(oldSelf.machineSelector) &&
                (!has(self.machineSelector) || self.machineSelector == oldSelf.machineSelector) &&
                has(self.parameters) == has(oldSelf.parameters) && (!has(self.parameters) || self.parameters ==
                oldSelf.parameters) && has(self.quarantine) == has(oldSelf.quarantine) &&
                (!has(self.quarantine) || self.quarantine == oldSelf.quarantine)
            - message: tenant and configurationRef cannot be changed
              rule: >-
                has(self.tenant) == has(oldSelf.tenant) && (!has(self.tenant) || self.tenant ==
                oldSelf.tenant) && has(self.configurationRef) == has(oldSelf.configurationRef)
                && (!has(self.configurationRef) || self.configurationRef ==
                oldSelf.configurationRef)
            - message: >-
                the spec of a rollout cannot be changed, but for rollout, suspend, cancel and
                its TTLs
              rule: "!has(self.machineSelector) || (has(self.drain) == has(oldSelf.drain) && (!has(self.drain) || self.drain == oldSelf.drain) && has(self.timeout) == has(oldSelf.timeout) && (!has(self.timeout) || self.timeout == oldSelf.timeout) && has(self.probes) == has(oldSelf.probes) && (!has(self.probes) || self.probes == oldSelf.probes))"
            - message: rollout needs machineSelector
              rule: "!has(self.rollout) || has(self.machineSelector)"
            - message: configurationRef is only for HostReplace
              rule: "!has(self.configurationRef) || self.operationKind == 'HostReplace'"
            - message: >-
                the spec of an allocation's operation cannot be changed, but for cancel and
                drain
              rule: "!has(self.allocationRef) || (has(self.dependsOn) == has(oldSelf.dependsOn) && (!has(self.dependsOn) || self.dependsOn == oldSelf.dependsOn) && has(self.timeout) == has(oldSelf.timeout) && (!has(self.timeout) || self.timeout == oldSelf.timeout))"
            - message: quarantine is only for HostRelease
              rule: "!has(self.quarantine) || self.operationKind == 'HostRelease'"
            - message: a cancel cannot be undone
              rule: "!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)"
          status:
            nullable: true
            properties:
              allocation:
                description: For a HostAllocate in a cloud.
                nullable: true
                properties:
                  image:
                    nullable: true
                    type: string
                  instanceType:
                    nullable: true
                    type: string
                  nativeID:
                    nullable: true
                    type: string
                  nodeProviderID:
                    nullable: true
                    type: string
                  ownedResources:
                    default: []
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
                  zone:
                    nullable: true
                    type: string
                type: object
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
              phase:
                default: Pending
                enum:
                - Pending
                - InProgress
                - Complete
                - Failed
                type: string
              rollout:
                nullable: true
                properties:
                  complete:
                    default: 0
                    format: int64
                    type: integer
                  failed:
                    default: 0
                    format: int64
                    type: integer
                  running:
                    default: 0
                    format: int64
                    type: integer
                  secondsLeft:
                    description: >-
                      From the times of those that are complete. It leaves out pauses and closed
                      windows.
                    format: int64
                    nullable: true
                    type: integer
                  skipped:
                    description: Machines that the selector matched, and that are left alone.
                    items:
                      properties:
                        machine:
                          type: string
                        why:
                          type: string
                      required:
                      - machine
                      - why
                      type: object
                    type: array
                  total:
                    default: 0
                    format: int64
                    type: integer
                type: object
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
                  description: |-
                    The work on one host. It is the checkpoint from which a restarted operator carries on. A rollout has a short one for
                    each Machine.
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
                    conditions:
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
                    findings:
                      description: For a HostCheck.
                      items:
                        properties:
                          message:
                            type: string
                          topic:
                            type: string
                          verdict:
                            description: "`Warning`: it works with a limit, or it cannot be told. `Broken`: an operation that needs it will fail."
                            enum:
                            - Works
                            - Warning
                            - Broken
                            type: string
                        required:
                        - message
                        - topic
                        - verdict
                        type: object
                      type: array
                    heartbeat:
                      description: The Node's last heartbeat from before its kubelet was awaited.
                      format: date-time
                      nullable: true
                      type: string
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
                            - CheckHost
                            - MountMedia
                            - AwaitFetch
                            - UnmountMedia
                            - Drain
                            - PowerOff
                            - AssumeOff
                            - FreeVolumes
                            - DeleteNode
                            - AttachInstaller
                            - BootInstaller
                            - WriteImage
                            - EraseDisk
                            - ResetHost
                            - StopInstaller
                            - DetachInstaller
                            - PowerOn
                            - Reboot
                            - CreateInstance
                            - RebuildInstance
                            - DeleteInstance
                            - RecordInstance
                            - CleanUpInstance
                            - JoinNode
                            - RevokeToken
                            - Uncordon
                            - BindNode
                            - Join
                            - Leave
                            - RestartNode
                            - SoftReboot
                            - UpgradeKubelet
                            - RevertKubelet
                            - AwaitKubelet
                            - Exec
                            - StageInstaller
                            - StartInstaller
                            - UnstageInstaller
                            - ProviderInstall
                            - ProviderErase
                            - CallWebhook
                            - RunJob
                            - Probe
                            type: string
                        required:
                        - at
                        - message
                        - reason
                        - step
                        type: object
                      type: array
                    hostRef:
                      description: Absent for a cloud instance.
                      nullable: true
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
                          description: The claim that the host must still have before each change to it.
                          nullable: true
                          type: string
                        bootstrap:
                          nullable: true
                          properties:
                            agent:
                              default: {}
                              description: For the flavor `Agent`.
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
                            asIs:
                              description: The host keeps its system, and with that any kubelet that it has.
                              type: boolean
                            containerIsolation:
                              description: "The operator allowed `isolation: container` at the start."
                              type: boolean
                            isolation:
                              default: nspawn
                              enum:
                              - nspawn
                              - none
                              - container
                              type: string
                            kubernetesVersion:
                              nullable: true
                              type: string
                            recipe:
                              default:
                                flavor: Kubelet
                              description: >-
                                The layers, merged. ConfigMaps are named with their hashes, so no user data is
                                in it.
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
                                flavor:
                                  default: Kubelet
                                  enum:
                                  - Kubelet
                                  - Kubeadm
                                  - Agent
                                  type: string
                                values:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            site:
                              default: {}
                              description: How a Site's hosts reach what lies outside it.
                              properties:
                                caBundle:
                                  description: PEM certificates to trust beside the public ones.
                                  maxLength: 32768
                                  nullable: true
                                  type: string
                                noProxy:
                                  description: Names, domains, addresses and networks to reach without the proxy.
                                  items:
                                    maxLength: 253
                                    pattern: ^[-A-Za-z0-9_.:/*]+$
                                    type: string
                                  maxItems: 128
                                  type: array
                                ntpServers:
                                  items:
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9:][-A-Za-z0-9.:]*$
                                    type: string
                                  maxItems: 16
                                  type: array
                                proxy:
                                  description: >-
                                    For HTTP and HTTPS, as `http://HOST:PORT`. It is shown in status, so it takes
                                    no password.
                                  maxLength: 300
                                  nullable: true
                                  pattern: ^http://[-A-Za-z0-9_.:\[\]]+/?$
                                  type: string
                              type: object
                          type: object
                        classRevision:
                          nullable: true
                          type: string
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
                        hooks:
                          description: Each in the order of its steps.
                          items:
                            description: As in a MachineClass.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        hostImage:
                          nullable: true
                          type: string
                        hostImageChecksum:
                          nullable: true
                          type: string
                        hostUID:
                          default: ""
                          description: Of the Host, or of a cloud instance's Machine.
                          type: string
                        identity:
                          default:
                            serials: []
                          description: The hardware that must answer before each change to a Host.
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
                        imagePullSecretRef:
                          nullable: true
                          properties:
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        instance:
                          nullable: true
                          properties:
                            authority:
                              description: "For an allocated instance: the Site and the credential at the start."
                              nullable: true
                              properties:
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
                                siteUID:
                                  nullable: true
                                  type: string
                              type: object
                            authorityReplaced:
                              description: They are not those under which the instance was made.
                              type: boolean
                            offering:
                              description: One shape of free Host or of cloud instance, in one zone.
                              nullable: true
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
                            provider:
                              default: ""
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
                            providerID:
                              description: >-
                                The provider's name for the instance at the start. Each call reads the present
                                one from the Machine.
                              nullable: true
                              type: string
                            siteName:
                              nullable: true
                              type: string
                          type: object
                        kexec:
                          description: As in the MachineClass.
                          type: boolean
                        network:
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
                        node:
                          nullable: true
                          properties:
                            externalCloudProvider:
                              description: A cloud controller manager sets the provider ID, and not the kubelet.
                              type: boolean
                            labels:
                              additionalProperties:
                                type: string
                              type: object
                            name:
                              default: ""
                              type: string
                            providerID:
                              description: Absent until a provider that gives its own has reported it.
                              nullable: true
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
                        probes:
                          items:
                            description: As in a MachineClass.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        providerRef:
                          nullable: true
                          properties:
                            apiGroup:
                              type: string
                            generation:
                              format: int64
                              nullable: true
                              type: integer
                            kind:
                              type: string
                            name:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiGroup
                          - kind
                          - name
                          - uid
                          type: object
                        provisioningFormat:
                          description: "`Ignition` is refused."
                          enum:
                          - CloudInit
                          - Ignition
                          - null
                          nullable: true
                          type: string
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
                        script:
                          description: For a HostExec.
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
                        wasJoined:
                          description: The system was joined as it is, so leaving undoes only what that join did.
                          type: boolean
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
                        kexec:
                          description: >-
                            It has loaded the new system's kernel, and starts that by kexec once the media
                            has been taken away.
                          type: boolean
                        lastReportAt:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON.  Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                        log:
                          default:
                            dropped: 0
                            lines: []
                          description: The last 16 KiB.
                          properties:
                            dropped:
                              description: How many lines came before these.
                              format: int64
                              type: integer
                            lines:
                              items:
                                type: string
                              type: array
                          required:
                          - dropped
                          - lines
                          type: object
                        totalBytes:
                          format: int64
                          nullable: true
                          type: integer
                      required:
                      - bootDigest
                      - lastReportAt
                      type: object
                    instance:
                      description: What a cloud provider says that it has made.
                      nullable: true
                      properties:
                        image:
                          nullable: true
                          type: string
                        instanceType:
                          nullable: true
                          type: string
                        nativeID:
                          nullable: true
                          type: string
                        nodeProviderID:
                          nullable: true
                          type: string
                        ownedResources:
                          default: []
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
                        zone:
                          nullable: true
                          type: string
                      type: object
                    lastAttemptAt:
                      description: >-
                        When it was last begun. While a Node is awaited after a kexec, when the last
                        part of that wait began.
                      format: date-time
                      nullable: true
                      type: string
                    machineRef:
                      nullable: true
                      type: string
                    mediaFetched:
                      description: >-
                        How much of the boot image the BMC has fetched. It is not followed once the
                        installer has called.
                      enum:
                      - Little
                      - Most
                      - null
                      nullable: true
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The Machine's generation at the start.
                      format: int64
                      nullable: true
                      type: integer
                    output:
                      description: For a HostExec.
                      nullable: true
                      properties:
                        exitCode:
                          description: Absent if it was stopped at its time limit. A signal gives 128 and its number.
                          format: int32
                          nullable: true
                          type: integer
                        stderr:
                          type: string
                        stdout:
                          description: The last 16 KiB of each.
                          type: string
                      required:
                      - stderr
                      - stdout
                      type: object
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
                    rollout:
                      description: What a rollout keeps of one of its Machines.
                      nullable: true
                      properties:
                        domain:
                          description: Its value of `topologyKey`.
                          nullable: true
                          type: string
                        from:
                          description: "For a replace: the version that it ran, and the one that it gets."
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
                        operation:
                          default: ""
                          description: The MachineOperation that does the work.
                          type: string
                        to:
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
                      type: object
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
                            - CheckHost
                            - MountMedia
                            - AwaitFetch
                            - UnmountMedia
                            - Drain
                            - PowerOff
                            - AssumeOff
                            - FreeVolumes
                            - DeleteNode
                            - AttachInstaller
                            - BootInstaller
                            - WriteImage
                            - EraseDisk
                            - ResetHost
                            - StopInstaller
                            - DetachInstaller
                            - PowerOn
                            - Reboot
                            - CreateInstance
                            - RebuildInstance
                            - DeleteInstance
                            - RecordInstance
                            - CleanUpInstance
                            - JoinNode
                            - RevokeToken
                            - Uncordon
                            - BindNode
                            - Join
                            - Leave
                            - RestartNode
                            - SoftReboot
                            - UpgradeKubelet
                            - RevertKubelet
                            - AwaitKubelet
                            - Exec
                            - StageInstaller
                            - StartInstaller
                            - UnstageInstaller
                            - ProviderInstall
                            - ProviderErase
                            - CallWebhook
                            - RunJob
                            - Probe
                            type: string
                          provider:
                            description: The provider that performs it, if any.
                            nullable: true
                            type: string
                          sent:
                            description: It may have changed or created a host.
                            type: boolean
                          startedAt:
                            description: MicroTime is version of Time with microsecond level precision.
                            format: date-time
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    stoppingSince:
                      description: When the provider was first asked to stop the current step.
                      format: date-time
                      nullable: true
                      type: string
                    tokenExpiresAt:
                      description: When the join token that was minted last runs out.
                      format: date-time
                      nullable: true
                      type: string
                    unsure:
                      description: A try at the current step may have taken effect, with no reply to show it.
                      type: boolean
                  type: object
                type: array
            type: object
        required:
        - spec
        title: MachineOperation
        type: object
        x-kubernetes-validations:
        - message: status.allocation is only for HostAllocate
          rule: "!self.?status.?allocation.hasValue() || self.spec.operationKind == 'HostAllocate'"
        - message: status.allocation cannot be changed
          rule: "!oldSelf.?status.?allocation.hasValue() || (self.?status.?allocation.hasValue() && self.status.allocation == oldSelf.status.allocation)"
    served: true
    storage: true
    subresources:
      status: {}

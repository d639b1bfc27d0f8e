---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinereviews.machineops.dev
spec:
  group: machineops.dev
  names:
    kind: MachineReview
    plural: machinereviews
    singular: machinereview
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A question to the operator, behind `--dry-run`, `doctor` and `orphans`. It
          changes nothing, and lasts an hour at most.
        properties:
          spec:
            properties:
              allocate:
                description: What would an allocation of this MachineClass do?
                nullable: true
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              doctor:
                description: Does the operator reach all that it needs?
                nullable: true
                properties:
                  siteName:
                    description: Only the operator of this Site answers. If absent, any.
                    nullable: true
                    type: string
                type: object
              operation:
                description: What would this operation do?
                nullable: true
                properties:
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
                  machineRef:
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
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
                  parameters:
                    additionalProperties:
                      type: string
                    type: object
                required:
                - operationKind
                type: object
              orphans:
                description: What does this installation own that no object accounts for?
                nullable: true
                properties:
                  siteName:
                    description: Only the operator of this Site answers. If absent, any.
                    nullable: true
                    type: string
                type: object
              release:
                description: What would this release do?
                nullable: true
                properties:
                  allocationRef:
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  request:
                    default:
                      retry: 0
                    properties:
                      allowControlPlane:
                        description: Go ahead although the Node runs the control plane.
                        type: boolean
                      automatic:
                        description: A pool or a repair asked for it, so it keeps to the class's disruption budget.
                        type: boolean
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
                      erase:
                        description: Erase a Host that would otherwise only leave the cluster.
                        type: boolean
                      quarantine:
                        description: Set the Host aside instead of erasing it.
                        nullable: true
                        properties:
                          assumedOffBy:
                            description: Who says that the server is off, in place of its BMC.
                            maxLength: 256
                            minLength: 1
                            nullable: true
                            type: string
                        type: object
                      retry:
                        default: 0
                        description: Raising it tries a failed release again.
                        format: int32
                        minimum: 0.0
                        type: integer
                      spare:
                        description: First claim another Host, with an allocation like this one.
                        type: boolean
                    type: object
                required:
                - allocationRef
                type: object
              spareFor:
                description: What would the spare of this MachineAllocation do?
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
                description: "With `allocate`: for this tenant."
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
            type: object
            x-kubernetes-validations:
            - message: give exactly one of operation, allocate, spareFor, release, doctor and orphans
              rule: "[has(self.operation), has(self.allocate), has(self.spareFor), has(self.release), has(self.doctor), has(self.orphans)].filter(x, x).size() == 1"
          status:
            description: It is present once an operator is at work on the answer.
            nullable: true
            properties:
              done:
                type: boolean
              findings:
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
              orphans:
                description: The first 1,000. What could not be examined is in `findings`.
                items:
                  properties:
                    detail:
                      type: string
                    fate:
                      description: When it will be removed, or why it will not.
                      type: string
                    firstSeen:
                      description: By the operator that runs now.
                      format: date-time
                      type: string
                    kind:
                      enum:
                      - Instance
                      - Token
                      - Media
                      - Claim
                      type: string
                    name:
                      type: string
                  required:
                  - detail
                  - fate
                  - firstSeen
                  - kind
                  - name
                  type: object
                type: array
              preview:
                description: What the engine would decide now.
                nullable: true
                properties:
                  disks:
                    description: The disks whose contents would be lost.
                    items:
                      type: string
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
                  equalHosts:
                    description: "For an allocation: the other free Hosts that it is as likely to take."
                    items:
                      type: string
                    type: array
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
                  host:
                    nullable: true
                    type: string
                  imageAfter:
                    nullable: true
                    type: string
                  imageBefore:
                    nullable: true
                    type: string
                  instance:
                    nullable: true
                    type: string
                  node:
                    nullable: true
                    type: string
                  pods:
                    description: The pods that would have to leave the Node.
                    items:
                      properties:
                        blockedBy:
                          description: Why the API server would refuse its eviction.
                          nullable: true
                          type: string
                        name:
                          description: With its namespace.
                          type: string
                        unowned:
                          description: Nothing would start it again elsewhere.
                          type: boolean
                      required:
                      - name
                      type: object
                    type: array
                  refusal:
                    description: Why it would not be done.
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
                  serial:
                    nullable: true
                    type: string
                  steps:
                    items:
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
                    type: array
                  waitsFor:
                    description: What it would wait for before its first step.
                    nullable: true
                    type: string
                type: object
            type: object
        required:
        - spec
        title: MachineReview
        type: object
    served: true
    storage: true
    subresources:
      status: {}

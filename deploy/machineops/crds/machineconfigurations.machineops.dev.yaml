---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineconfigurations.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachineConfiguration
    plural: machineconfigurations
    shortNames:
    - mc
    singular: machineconfiguration
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.latestVersion
      name: Latest Version
      type: integer
    - jsonPath: .spec.updateStrategy.type
      name: Update Strategy
      type: string
    - jsonPath: .spec.template.host.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What to install. An edit reaches a Machine at its next replace.
        properties:
          spec:
            properties:
              machineSelector:
                description: The Machines that get this configuration if they name none and have no class.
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
              priority:
                default: 0
                description: Of several that select a Machine, the highest wins, and then the first by name.
                format: int32
                type: integer
              revisionHistoryLimit:
                default: 10
                description: How many old versions to keep that nothing uses.
                format: int32
                minimum: 0.0
                type: integer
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
              updateStrategy:
                default:
                  type: OnDelete
                properties:
                  type:
                    default: OnDelete
                    description: "`OnDelete`: drift is only reported. `RollingUpdate`: pools with no strategy of their own replace their Nodes in place."
                    enum:
                    - OnDelete
                    - RollingUpdate
                    type: string
                type: object
            required:
            - template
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
              currentVersion:
                description: The version that an edit would rewrite. Absent once that one is deployed.
                format: int32
                nullable: true
                type: integer
              latestVersion:
                description: The highest number ever given out.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: MachineConfiguration
        type: object
        x-kubernetes-validations:
        - message: "the name must fit in a label: use at most 63 characters"
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}

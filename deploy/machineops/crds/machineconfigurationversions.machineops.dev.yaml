---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineconfigurationversions.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachineConfigurationVersion
    plural: machineconfigurationversions
    shortNames:
    - mcv
    singular: machineconfigurationversion
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.machineops\.dev/machine-configuration
      name: Configuration
      type: string
    - jsonPath: .spec.version
      name: Version
      type: integer
    - jsonPath: .status.deployed
      name: Deployed
      type: boolean
    - jsonPath: .status.deployedMachines
      name: Machines
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One version of a configuration, named <configuration>-v<version>.
        properties:
          spec:
            properties:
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
              version:
                format: int32
                minimum: 1.0
                type: integer
            required:
            - template
            - version
            type: object
          status:
            nullable: true
            properties:
              deployed:
                default: false
                description: It has been used for a host, so it never changes again.
                type: boolean
              deployedMachines:
                default: 0
                description: How many Machines run it now.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: MachineConfigurationVersion
        type: object
        x-kubernetes-validations:
        - message: "a deployed version cannot be changed: edit its MachineConfiguration"
          rule: "!oldSelf.?status.?deployed.orValue(false) || self.spec == oldSelf.spec"
    served: true
    storage: true
    subresources:
      status: {}

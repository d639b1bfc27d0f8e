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
    - jsonPath: .spec.version
      name: Version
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
                  host:
                    default: {}
                    properties:
                      image:
                        description: The URL of a raw disk image, plain or compressed with zstd.
                        maxLength: 4096
                        nullable: true
                        type: string
                      imageChecksum:
                        description: Of the file as served.
                        nullable: true
                        pattern: ^sha256:[0-9a-fA-F]{64}$
                        type: string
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
        required:
        - spec
        title: MachineConfigurationVersion
        type: object
    served: true
    storage: true

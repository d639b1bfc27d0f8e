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
    - jsonPath: .spec.template.host.image
      name: Image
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
            required:
            - template
            type: object
        required:
        - spec
        title: MachineConfiguration
        type: object
    served: true
    storage: true

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineoperationcredentials.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: MachineOperationCredential
    plural: machineoperationcredentials
    shortNames:
    - mocred
    singular: machineoperationcredential
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.siteName
      name: Site
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cloud provider's credential for one Site. A Host names its own Secret instead.
        properties:
          spec:
            properties:
              auth:
                properties:
                  mode:
                    enum:
                    - WorkloadIdentity
                    - ExternalPlugin
                    type: string
                  secretRef:
                    nullable: true
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                required:
                - mode
                type: object
              provider:
                type: string
              siteName:
                type: string
            required:
            - auth
            - provider
            - siteName
            type: object
        required:
        - spec
        title: MachineOperationCredential
        type: object
    served: true
    storage: true

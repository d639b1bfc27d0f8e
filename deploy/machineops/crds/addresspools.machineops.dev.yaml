---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addresspools.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: AddressPool
    plural: addresspools
    shortNames:
    - apool
    singular: addresspool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.leases
      name: Leases
      type: integer
    - jsonPath: .status.ipv4.free
      name: Free IPv4
      type: integer
    - jsonPath: .status.ipv6.free
      name: Free IPv6
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Static addresses for Hosts. Each gets one of every family that the pool has.
        properties:
          spec:
            properties:
              dns:
                description: For Hosts whose own network settings and whose class name none.
                items:
                  maxLength: 50
                  type: string
                maxItems: 16
                type: array
              exclude:
                description: Addresses, networks, and spans such as `192.0.2.10-192.0.2.19`.
                items:
                  maxLength: 100
                  type: string
                maxItems: 1024
                type: array
              ranges:
                items:
                  properties:
                    cidr:
                      description: The network, such as `192.0.2.0/24`. Hosts get its prefix length.
                      maxLength: 50
                      type: string
                    end:
                      maxLength: 50
                      nullable: true
                      type: string
                    gateway:
                      description: It is never given out.
                      maxLength: 50
                      nullable: true
                      type: string
                    start:
                      description: >-
                        The first and the last address to give out. The default is all that a host can
                        have.
                      maxLength: 50
                      nullable: true
                      type: string
                  required:
                  - cidr
                  type: object
                maxItems: 64
                minItems: 1
                type: array
            required:
            - ranges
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
              ipv4:
                description: A count stops at 2^53 - 1.
                nullable: true
                properties:
                  free:
                    format: int64
                    type: integer
                  total:
                    description: Without exclusions and gateways.
                    format: int64
                    type: integer
                  used:
                    description: Leased, or known to be some Host's own.
                    format: int64
                    type: integer
                required:
                - free
                - total
                - used
                type: object
              ipv6:
                description: A count stops at 2^53 - 1.
                nullable: true
                properties:
                  free:
                    format: int64
                    type: integer
                  total:
                    description: Without exclusions and gateways.
                    format: int64
                    type: integer
                  used:
                    description: Leased, or known to be some Host's own.
                    format: int64
                    type: integer
                required:
                - free
                - total
                - used
                type: object
              leases:
                default: 0
                description: How many Hosts hold addresses.
                format: int64
                type: integer
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: AddressPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}

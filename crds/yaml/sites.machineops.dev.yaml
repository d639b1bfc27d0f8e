---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.machineops.dev
spec:
  group: machineops.dev
  names:
    categories:
    - machineops
    kind: Site
    plural: sites
    shortNames:
    - st
    singular: site
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A place with hosts in it. An operator may be limited to one.
        properties:
          spec:
            type: object
        required:
        - spec
        title: Site
        type: object
    served: true
    storage: true

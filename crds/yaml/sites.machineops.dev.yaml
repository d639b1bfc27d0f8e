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
                pattern: ^https?://[-A-Za-z0-9_.:\[\]]+/?$
                type: string
              userData:
                description: The first layer of user data, for every class of this Site.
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
        required:
        - spec
        title: Site
        type: object
    served: true
    storage: true

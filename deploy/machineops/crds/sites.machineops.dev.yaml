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
                pattern: ^http://[-A-Za-z0-9_.:\[\]]+/?$
                type: string
              targetKubeconfigRef:
                description: |-
                  The cluster that its Nodes join, if that is another: a Secret in the operator's namespace, with the key
                  `kubeconfig` or `value`. Only an operator with `--site` serves such a Site.
                nullable: true
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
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
            x-kubernetes-validations:
            - message: >-
                targetKubeconfigRef is set at creation or never, since the Site's Nodes are in
                that cluster
              rule: >-
                has(self.targetKubeconfigRef) == has(oldSelf.targetKubeconfigRef) &&
                (!has(self.targetKubeconfigRef) || self.targetKubeconfigRef == oldSelf.targetKubeconfigRef)
        required:
        - spec
        title: Site
        type: object
    served: true
    storage: true

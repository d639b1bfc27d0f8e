apiVersion: v2
name: machineops
description: Turns servers into Kubernetes Nodes, replaces them and gives them back
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy
kubeVersion: ">=1.30.0-0"

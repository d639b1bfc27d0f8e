//! The quick start's manifests, filled in for a lab.

use crate::bmc::BmcConfig;
use crate::{OPERATOR_NAMESPACE, ServedImage, Server};

pub(crate) fn quick_start(servers: &[Server], image: &ServedImage) -> String {
    let documents = [secret()].into_iter().chain(servers.iter().map(host));
    documents.chain([configuration(image), CLASS.into()]).collect::<Vec<_>>().join("---\n")
}

fn secret() -> String {
    let BmcConfig { username, password, .. } = BmcConfig::default();
    format!(
        "\
apiVersion: v1
kind: Secret
metadata: {{name: bmc, namespace: {OPERATOR_NAMESPACE}}}
stringData:
  username: {username}
  password: {password}
"
    )
}

fn host(server: &Server) -> String {
    let (name, rack, url) = (&server.name, server.rack(), server.bmc.url());
    format!(
        "\
apiVersion: machineops.dev/v1alpha1
kind: Host
metadata:
  name: {name}
  labels: {{pool: workers, machineops.dev/rack: {rack}}}
spec:
  allowErase: true
  redfish:
    url: {url}
    credentialsRef: {{name: bmc}}
"
    )
}

fn configuration(ServedImage { url, checksum, .. }: &ServedImage) -> String {
    format!(
        "\
apiVersion: machineops.dev/v1alpha1
kind: MachineConfiguration
metadata: {{name: worker}}
spec:
  template:
    host:
      image: {url}
      imageChecksum: {checksum}
"
    )
}

const CLASS: &str = "\
apiVersion: machineops.dev/v1alpha1
kind: MachineClass
metadata: {name: workers}
spec:
  provider: Redfish
  hostSelector: {matchLabels: {pool: workers}}
  configurationRef: {name: worker}
";

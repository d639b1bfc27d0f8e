//! The providers that are compiled in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use machineops_provider_redfish::{Options as RedfishOptions, Redfish};
use machineops_provider_sdk::Provider;
use machineops_provider_ssh::Ssh;

#[cfg_attr(not(any(feature = "awx", feature = "azure", feature = "ec2")), expect(unused_variables))]
pub fn providers(
    bmc_proxy: Option<String>,
    service_lag: Duration,
    host_poll_interval: Duration,
) -> Result<Vec<Arc<dyn Provider>>> {
    crate::tls::install();
    let idle_time = RedfishOptions::default().idle_time.max(host_poll_interval.saturating_mul(3));
    Ok(vec![
        Arc::new(Redfish::new(RedfishOptions { proxy: bmc_proxy, idle_time })?),
        Arc::new(Ssh::default()),
        #[cfg(feature = "ec2")]
        Arc::new(machineops_provider_ec2::Ec2::new(web_options(service_lag))),
        #[cfg(feature = "azure")]
        Arc::new(machineops_provider_azure::AzureVm::new(web_options(service_lag))),
        #[cfg(feature = "awx")]
        Arc::new(machineops_provider_awx::Awx::new(web_options(service_lag))),
    ])
}

#[cfg(any(feature = "awx", feature = "azure", feature = "ec2"))]
fn web_options(lag: Duration) -> machineops_provider_sdk::web::Options {
    let readable =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    machineops_provider_sdk::web::Options { environment: readable.collect(), lag }
}

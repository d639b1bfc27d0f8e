//! The operator as a library, with providers of the test's own.

use std::sync::Arc;

use clap::{Args, FromArgMatches};
use kube::config::{Config, Kubeconfig};
use machineops::options::Options;
use machineops_provider_sdk::Provider;
use tokio::runtime::Runtime;

use super::World;

/// It has a runtime of its own, so dropping it stops every task where it stands, as a crash would.
pub struct InProcess(Option<Runtime>);

impl Drop for InProcess {
    fn drop(&mut self) {
        let runtime = self.0.take().unwrap();
        std::thread::spawn(|| drop(runtime)).join().unwrap();
    }
}

impl World {
    pub async fn run_in_process(&self, providers: Vec<Arc<dyn Provider>>, flags: &[&str]) -> InProcess {
        let args = self.lab.operator_args().iter().map(String::as_str).chain(flags.iter().copied());
        let matches = Options::augment_args(clap::Command::new("run")).get_matches_from(args);
        let options = Options::from_arg_matches(&matches).unwrap();
        let kubeconfig = Kubeconfig::read_from(self.lab.operator_kubeconfig()).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { machineops::operator::run_in(config, options, providers).await.unwrap() });
        InProcess(Some(runtime))
    }
}

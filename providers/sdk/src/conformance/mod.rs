//! Checks that a provider keeps the rules that the engine relies on. It needs no cluster, and **it creates and destroys
//! real resources**.

mod checks;
mod driver;
mod hosts;
mod instances;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

pub use self::checks::{Check, Results};
use self::driver::Driver;
use crate::{Action, Connection, ConnectionKind, Credentials, Provider};

/// Ends the provider, with all that it has in memory, and returns a new one.
pub type Restart = Box<dyn Fn() -> BoxFuture<'static, Result<Arc<dyn Provider>, String>> + Send + Sync>;

/// What to test a provider with.
#[non_exhaustive]
pub struct Fixture {
    pub credentials: Credentials,
    /// Those of their keys whose values may appear in messages.
    pub not_secret: Vec<String>,
    /// The data of a class's `providerConfigRef`.
    pub config: BTreeMap<String, String>,
    pub image: Option<String>,
    /// If absent, the first available one by name.
    pub offering: Option<String>,
    /// For a provider of Hosts: the one to use. It is erased.
    pub host: Option<Connection>,
    /// An image that the Host may be given as its installer.
    pub installer_url: Option<String>,
    pub skip: Vec<Action>,
    /// For one call.
    pub deadline: Duration,
    /// For one action.
    pub patience: Duration,
    /// Without it, nothing can show that the provider does not rely on its memory.
    pub restart: Option<Restart>,
}

impl Default for Fixture {
    fn default() -> Self {
        Self {
            credentials: Credentials::default(),
            not_secret: Vec::new(),
            config: BTreeMap::new(),
            image: None,
            offering: None,
            host: None,
            installer_url: None,
            skip: Vec::new(),
            deadline: Duration::from_secs(60),
            patience: Duration::from_secs(30 * 60),
            restart: None,
        }
    }
}

/// `tell` is told what is about to be done.
pub async fn run(provider: Arc<dyn Provider>, fixture: &Fixture, tell: &(dyn Fn(&str) + Sync)) -> Results {
    let registered = crate::register(&*provider);
    let mut driver = Driver::new(provider, fixture, tell);
    let tried = match driver.results.note(Check::Registration, registered) {
        Some(description) if description.connection == ConnectionKind::Instance => instances::test(&mut driver).await,
        Some(_) => hosts::test(&mut driver).await,
        None => None,
    };
    driver.results.stopped_early = tried.is_none();
    driver.finish().await
}

//! A service's servers, and what was done to them.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use flate2::read::GzDecoder;

use crate::hardware::Hardware;
use crate::{SimHost, lock};

/// With the user data of its system, if it has one.
type Server = (Arc<SimHost>, Option<String>);

pub struct Fleet {
    dir: PathBuf,
    servers: Mutex<BTreeMap<String, Server>>,
    changes: Mutex<Vec<(&'static str, String)>>,
}

impl Fleet {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir, servers: Mutex::default(), changes: Mutex::default() }
    }

    /// Each of `install`, `off`, `on`, `restart` and `delete` so far, with its server.
    pub fn changes(&self) -> Vec<(&'static str, String)> {
        lock(&self.changes).clone()
    }

    pub fn verbs(&self) -> Vec<&'static str> {
        lock(&self.changes).iter().map(|(verb, _)| *verb).collect()
    }

    /// Those that have a system.
    pub fn running(&self) -> Vec<String> {
        lock(&self.servers).iter().filter(|(_, server)| server.1.is_some()).map(|(id, _)| id.clone()).collect()
    }

    pub fn user_data(&self, id: &str) -> Option<String> {
        lock(&self.servers).get(id)?.1.clone()
    }

    pub(super) fn server(&self, id: &str) -> Result<Arc<SimHost>> {
        let mut servers = lock(&self.servers);
        if !servers.contains_key(id) {
            servers.insert(id.to_owned(), (SimHost::create(&self.dir.join(id), id)?, None));
        }
        Ok(servers[id].0.clone())
    }

    /// Like cloud-init, it takes user data in gzip too.
    pub(super) fn install(&self, id: &str, user_data: &[u8]) -> Result<()> {
        let mut text = String::new();
        match user_data {
            [0x1f, 0x8b, ..] => GzDecoder::new(user_data).read_to_string(&mut text)?,
            mut plain => plain.read_to_string(&mut text)?,
        };
        let server = self.server(id)?;
        server.boot_with(text.clone().into());
        lock(&self.servers).insert(id.to_owned(), (server, Some(text)));
        lock(&self.changes).push(("install", id.to_owned()));
        Ok(())
    }

    /// What changes nothing is not noted.
    pub(super) fn apply(&self, verb: &'static str, id: &str) {
        let mut servers = lock(&self.servers);
        let Some((server, system)) = servers.get_mut(id) else { return };
        match (verb, server.is_on(), system.clone()) {
            ("off", true, _) => server.unplug(),
            ("on", false, Some(user_data)) | ("restart", _, Some(user_data)) => server.boot_again(user_data.into()),
            ("delete", _, Some(_)) => {
                server.unplug();
                *system = None;
            }
            _ => return,
        }
        lock(&self.changes).push((verb, id.to_owned()));
    }

    pub(super) fn unplug_all(&self) {
        lock(&self.servers).values().for_each(|(server, _)| server.unplug());
    }
}

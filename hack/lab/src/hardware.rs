//! The server behind a simulated BMC.

use async_trait::async_trait;

/// What a BMC knows of its server without booting it.
#[derive(Clone, Debug)]
pub struct Nameplate {
    pub manufacturer: String,
    pub model: String,
    pub serial: String,
    pub uuid: uuid::Uuid,
    pub cpu_sockets: u32,
    pub cpu_threads: u32,
    pub memory_bytes: u64,
    pub mac: String,
    /// Serial and size in bytes.
    pub disks: Vec<(String, u64)>,
}

/// What the BMC offers to the firmware at power-on.
#[derive(Clone, Debug, Default)]
pub struct Boot {
    /// The URL of the image in the virtual CD drive. It is read with HEAD and Range, as a BMC reads it.
    pub cd: Option<String>,
    /// The boot override names the CD. Without it, the disk goes first.
    pub cd_first: bool,
}

#[async_trait]
pub trait Hardware: Send + Sync + 'static {
    fn nameplate(&self) -> Nameplate;

    fn is_on(&self) -> bool;

    /// Whether what it booted from a CD may still need that.
    fn may_read_cd(&self) -> bool {
        self.is_on()
    }

    /// Returns once the power is on. The boot goes on in the background.
    async fn power_on(&self, boot: Boot) -> anyhow::Result<()>;

    /// Returns once nothing runs and nothing more can reach the disk.
    async fn power_off(&self);
}

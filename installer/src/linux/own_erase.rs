//! Has a drive erase itself, through nvme-cli, hdparm or sg3-utils.

use std::fmt;
use std::fs;
use std::io;
use std::time::Duration;

use machineops_installer::platform::OwnErase;

use super::{output_of, text_of};

/// An ATA security erase needs a password, which it clears. If the power fails meanwhile, this unlocks the drive.
const ATA_PASSWORD: &str = "machineops";
const HAS_PASSWORD: &str = "it has an ATA password";
const SANITIZE_POLL: Duration = Duration::from_secs(5);
/// Two days, in milliseconds.
const NVME_TIMEOUT: &str = "--timeout=172800000";
/// Three days, in seconds. The default is less than a large disk takes to overwrite itself.
const SCSI_TIMEOUT: &str = "--timeout=259200";

/// Each holds the option that selects it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    NvmeFormat(&'static str),
    AtaSanitize(&'static str),
    AtaSecurity(&'static str),
    ScsiSanitize(&'static str),
}

pub struct Drive {
    path: String,
    method: Method,
    /// For NVMe: the options that keep its sectors as they are.
    nvme_layout: Vec<String>,
}

pub fn find(name: &str) -> io::Result<Drive> {
    let path = format!("/dev/{name}");
    let vendor = fs::read_to_string(format!("/sys/block/{name}/device/vendor")).unwrap_or_default();
    let mut layout = Vec::new();
    let method = if name.starts_with("nvme") {
        let namespace = output_of(&["nvme", "id-ns", &path, "--raw-binary"])?;
        layout = nvme_layout(&namespace).ok_or_else(|| io::Error::other("it does not tell its sector format"))?;
        nvme_method(&output_of(&["nvme", "id-ctrl", &path, "--raw-binary"])?)
    } else if vendor.trim() == "ATA" {
        let identify = || text_of(&["hdparm", "--Istdout", &path]);
        let is_frozen = text_of(&["hdparm", "--sanitize-status", &path]).is_ok_and(|it| it.contains("Sanitize Frozen"));
        match ata_method(&identify()?, is_frozen) {
            // It may be ours, from an erase that lost its power. Another's is not changed by this.
            Err(HAS_PASSWORD) => {
                ["--security-unlock", "--security-disable"].into_iter().for_each(|it| drop(ata_security(it, &path)));
                ata_method(&identify()?, is_frozen)
            }
            method => method,
        }
    } else {
        scsi_method(|action| output_of(&["sg_opcodes", "--raw", &format!("--opcode=0x48,{action}"), &path]).ok())
    };
    Ok(Drive { method: method.map_err(io::Error::other)?, path, nvme_layout: layout })
}

/// From the Identify Namespace data: the bytes FLBAS and DPS. Without these, nvme-cli may take the first format.
fn nvme_layout(namespace: &[u8]) -> Option<Vec<String>> {
    let (size, protection) = (namespace.get(26)?, namespace.get(29)?);
    let options = [
        ("lbaf", size & 15 | (size >> 5 & 3) << 4),
        ("ms", size >> 4 & 1),
        ("pi", protection & 7),
        ("pil", protection >> 3 & 1),
    ];
    Some(options.map(|(name, value)| format!("--{name}={value}")).into())
}

fn ata_security(option: &str, path: &str) -> io::Result<()> {
    text_of(&["hdparm", "--user-master", "u", option, ATA_PASSWORD, path]).map(drop)
}

/// From the Identify Controller data: the bytes OACS and FNA.
fn nvme_method(identity: &[u8]) -> Result<Method, &'static str> {
    let has = |byte: usize, bit: u8| identity.get(byte).is_some_and(|byte| byte >> bit & 1 == 1);
    match (has(256, 1), has(524, 2)) {
        (false, _) => Err("it lacks the command Format NVM"),
        (true, true) => Ok(Method::NvmeFormat("--ses=2")),
        (true, false) => Ok(Method::NvmeFormat("--ses=1")),
    }
}

/// From the IDENTIFY DEVICE data, in hexadecimal words. Word 59 tells of sanitizing, and 128 of security.
fn ata_method(identity: &str, sanitize_is_frozen: bool) -> Result<Method, &'static str> {
    let words: Vec<_> = identity.split_whitespace().filter_map(|word| u16::from_str_radix(word, 16).ok()).collect();
    let has = |word: usize, bit: u8| words.get(word).is_some_and(|word| word >> bit & 1 == 1);
    let can_sanitize = has(59, 12) && !sanitize_is_frozen;
    if has(128, 1) {
        Err(HAS_PASSWORD)
    } else if can_sanitize && has(59, 13) {
        Ok(Method::AtaSanitize("--sanitize-crypto-scramble"))
    } else if can_sanitize && has(59, 15) {
        Ok(Method::AtaSanitize("--sanitize-block-erase"))
    } else if !has(128, 0) {
        Err("it offers neither a fast ATA sanitize nor a security erase")
    } else if has(128, 3) {
        Err("the server's firmware has frozen its ATA security (look for a freeze lock in the firmware's settings)")
    } else if has(128, 5) {
        Ok(Method::AtaSecurity("--security-erase-enhanced"))
    } else {
        Ok(Method::AtaSecurity("--security-erase"))
    }
}

/// `report` asks for REPORT SUPPORTED OPERATION CODES of one service action of SANITIZE.
fn scsi_method(report: impl Fn(u8) -> Option<Vec<u8>>) -> Result<Method, &'static str> {
    const AS_THE_STANDARD_SAYS: u8 = 3;
    let offers = |action| report(action).and_then(|reply| Some(reply.get(1)? & 7)) == Some(AS_THE_STANDARD_SAYS);
    let best = [(3, "--crypto"), (2, "--block"), (1, "--overwrite")].into_iter().find(|(action, _)| offers(*action));
    best.map(|(_, option)| Method::ScsiSanitize(option)).ok_or("it offers no sanitize (a RAID volume never does)")
}

impl OwnErase for Drive {
    fn run(&self) -> io::Result<()> {
        let path = self.path.as_str();
        match self.method {
            Method::NvmeFormat(option) => {
                let mut words = vec!["nvme", "format", path, option, NVME_TIMEOUT, "--force"];
                words.extend(self.nvme_layout.iter().map(String::as_str));
                text_of(&words).map(drop)
            }
            Method::AtaSanitize(option) => {
                text_of(&["hdparm", "--yes-i-know-what-i-am-doing", option, path])?;
                await_ata_sanitize(path)
            }
            Method::AtaSecurity(option) => {
                let send = |option| ata_security(option, path);
                send("--security-set-pass")?;
                send(option).inspect_err(|_| drop(send("--security-disable")))
            }
            Method::ScsiSanitize(option) => {
                let pattern: &[_] = if option == "--overwrite" { &["--zero"] } else { &[] };
                text_of(&[&["sg_sanitize", "--quick", "--wait", SCSI_TIMEOUT, option], pattern, &[path]].concat())
                    .map(drop)
            }
        }
    }
}

fn await_ata_sanitize(path: &str) -> io::Result<()> {
    loop {
        std::thread::sleep(SANITIZE_POLL);
        match text_of(&["hdparm", "--sanitize-status", path])? {
            status if status.contains("In Process") => {}
            status if status.contains("Completed Without Error") => return Ok(()),
            status => return Err(io::Error::other(status.split_whitespace().collect::<Vec<_>>().join(" "))),
        }
    }
}

impl fmt::Display for Drive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Method::NvmeFormat(option) => write!(f, "NVMe format {option}"),
            Method::AtaSanitize(option) | Method::AtaSecurity(option) => write!(f, "ATA {option}"),
            Method::ScsiSanitize(option) => write!(f, "SCSI sanitize {option}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_nvme_drive_gets_the_best_format_that_it_offers() {
        let method = |oacs, fna| {
            let mut identity = [0; 4096];
            (identity[256], identity[524]) = (oacs, fna);
            nvme_method(&identity).ok()
        };
        assert_eq!(method(0x17, 4), Some(Method::NvmeFormat("--ses=2")));
        assert_eq!(method(0x17, 3), Some(Method::NvmeFormat("--ses=1")));
        assert_eq!(method(0x15, 4), None);
    }

    #[test]
    fn an_nvme_format_keeps_the_sectors_as_they_are() {
        let mut namespace = [0; 4096];
        (namespace[26], namespace[29]) = (0b0011_0010, 0b1001);
        assert_eq!(nvme_layout(&namespace).unwrap(), ["--lbaf=18", "--ms=1", "--pi=1", "--pil=1"]);
    }

    #[test]
    fn an_ata_drive_is_sanitized_if_it_can_be_and_refused_if_it_is_frozen_or_locked() {
        let identity = |sanitize: u16, security: u16| {
            let mut words = [0; 256];
            (words[59], words[128]) = (sanitize, security);
            format!("\n/dev/sda:\n{}\n", words.map(|word| format!("{word:04x}")).join(" "))
        };
        let method = |sanitize, security| ata_method(&identity(sanitize, security), false);
        assert_eq!(ata_method(&identity(0xb000, 0x01), true), Ok(Method::AtaSecurity("--security-erase")));
        assert_eq!(method(0xb000, 0x29), Ok(Method::AtaSanitize("--sanitize-crypto-scramble")));
        assert_eq!(method(0x9000, 0x29), Ok(Method::AtaSanitize("--sanitize-block-erase")));
        assert_eq!(method(0, 0x21), Ok(Method::AtaSecurity("--security-erase-enhanced")));
        assert_eq!(method(0x5000, 0x01), Ok(Method::AtaSecurity("--security-erase")));
        for (security, word) in [(0x29, "frozen"), (0x23, "password"), (0, "neither")] {
            assert!(method(0, security).unwrap_err().contains(word), "{word}");
        }
    }

    #[test]
    fn a_scsi_drive_must_say_that_it_sanitizes() {
        let block_only = |action| Some(vec![0, if action == 2 { 3 } else { 1 }]);
        assert_eq!(scsi_method(block_only), Ok(Method::ScsiSanitize("--block")));
        assert!(scsi_method(|_| None).is_err());
    }
}

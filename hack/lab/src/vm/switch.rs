//! A switch between the guest's cards and QEMU's own network. It carries one tagged VLAN, and no DHCP.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

pub const UPLINK_SOCKET: &str = "uplink.sock";
pub const CARD_SOCKETS: [&str; 2] = ["card0.sock", "card1.sock"];

/// The two addresses, which a VLAN tag follows.
const ADDRESS_BYTES: usize = 12;
const TAGGED: [u8; 2] = [0x81, 0x00];
const UDP: u8 = 17;

/// Serves one QEMU process. Stops on drop.
pub struct Switch {
    _task: JoinSet<io::Result<()>>,
}

impl Switch {
    pub fn start(dir: &Path, vlan: u16) -> io::Result<Self> {
        let listen = |name: &str| {
            // Left by the last power-on.
            let _ = std::fs::remove_file(dir.join(name));
            UnixListener::bind(dir.join(name))
        };
        let (uplink, cards) = (listen(UPLINK_SOCKET)?, CARD_SOCKETS.map(listen).into_iter().collect::<Result<_, _>>()?);
        let mut task = JoinSet::new();
        task.spawn(forward(uplink, cards, vlan));
        Ok(Self { _task: task })
    }
}

/// Replies go to the card that spoke last, which is all that an active-backup bond needs.
async fn forward(uplink: UnixListener, cards: Vec<UnixListener>, vlan: u16) -> io::Result<()> {
    let (mut from_uplink, to_uplink) = accept(&uplink).await?;
    let (from_cards, mut to_cards): (Vec<_>, Vec<_>) =
        try_join_all(cards.iter().map(accept)).await?.into_iter().unzip();
    let (to_uplink, active) = (&Mutex::new(to_uplink), &AtomicUsize::new(0));
    let outwards = from_cards.into_iter().enumerate().map(|(card, mut from_card)| async move {
        while let Ok(frame) = receive(&mut from_card).await {
            if let Some(frame) = admit(&frame, vlan) {
                active.store(card, Ordering::Relaxed);
                send(&mut *to_uplink.lock().await, &frame).await?;
            }
        }
        io::Result::Ok(())
    });
    let inwards = async {
        while let Ok(frame) = receive(&mut from_uplink).await {
            if let Some((addresses, rest)) = frame.split_at_checked(ADDRESS_BYTES) {
                let tagged = [addresses, &TAGGED, &vlan.to_be_bytes(), rest].concat();
                send(&mut to_cards[active.load(Ordering::Relaxed)], &tagged).await?;
            }
        }
        Ok(())
    };
    tokio::try_join!(try_join_all(outwards), inwards).map(drop)
}

/// The frame without its tag, if it may pass.
fn admit(frame: &[u8], vlan: u16) -> Option<Vec<u8>> {
    let (addresses, rest) = frame.split_at_checked(ADDRESS_BYTES)?;
    let (&[first, second, high, low], rest) = rest.split_first_chunk()?;
    let is_on_vlan = [first, second] == TAGGED && u16::from_be_bytes([high, low]) & 0x0fff == vlan;
    // QEMU's network has no UDP service but DHCP, TFTP and DNS, and no IPv6.
    let is_udp = rest.starts_with(&[0x08, 0x00]) && rest.get(2 + 9) == Some(&UDP);
    (is_on_vlan && !is_udp).then(|| [addresses, rest].concat())
}

async fn accept(listener: &UnixListener) -> io::Result<(BufReader<OwnedReadHalf>, OwnedWriteHalf)> {
    let (input, output) = listener.accept().await?.0.into_split();
    Ok((BufReader::new(input), output))
}

/// QEMU's `stream` back end puts its length before each frame.
async fn receive(input: &mut BufReader<OwnedReadHalf>) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; input.read_u32().await? as usize];
    input.read_exact(&mut frame).await?;
    Ok(frame)
}

async fn send(output: &mut OwnedWriteHalf, frame: &[u8]) -> io::Result<()> {
    output.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_vlan_passes_and_never_udp() {
        let frame =
            |tag: &[u8], protocol| [&[7; 12], tag, &[0x08, 0x00, 0x45], &[0; 8], &[protocol], &[0; 30]].concat();
        assert_eq!(admit(&frame(&[0x81, 0, 0xa0, 42], 6), 42), Some(frame(&[], 6)));
        for refused in [frame(&[], 6), frame(&[0x81, 0, 0, 43], 6), frame(&[0x81, 0, 0, 42], UDP), vec![7; 13]] {
            assert_eq!(admit(&refused, 42), None);
        }
    }
}

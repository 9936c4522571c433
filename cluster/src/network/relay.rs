//! Carries one peer connection through the links, blind to its protocol.
//!
//! A link applies to bytes by the way they flow, whoever dialled: many stores answer on a
//! connection that the receiver opened.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until};

use super::link::{Link, Links, State, States};
use crate::NodeId;

/// Past this, the sender feels back-pressure as it would from a full network.
const MAX_WAITING_BYTES: usize = 32 << 20;

/// Bytes in flight; none at all for the end of the stream.
struct Piece {
    bytes: Vec<u8>,
    sent: Instant,
    luck: f64,
}

pub async fn relay(
    mut caller: TcpStream,
    mut callee: TcpStream,
    pair: (NodeId, NodeId),
    links: &Links,
) {
    let _ = (caller.set_nodelay(true), callee.set_nodelay(true));
    let (from_caller, to_caller) = caller.split();
    let (from_callee, to_callee) = callee.split();
    let _ = tokio::try_join!(
        carry(from_caller, to_callee, pair, links),
        carry(from_callee, to_caller, (pair.1, pair.0), links)
    );
}

/// One direction of a connection. An error ends both.
async fn carry(
    mut source: impl AsyncRead + Unpin,
    mut sink: impl AsyncWrite + Unpin,
    pair: (NodeId, NodeId),
    links: &Links,
) -> io::Result<()> {
    let look = |states: &States| -> State { states.get(&pair).copied().unwrap_or_default() };
    let mut states = links.subscribe();
    let mut state = look(&states.borrow_and_update());
    let resets = state.resets;
    let mut waiting: VecDeque<Piece> = VecDeque::new();
    let (mut waiting_bytes, mut open, mut has_gap) = (0, true, false);
    let mut buffer = vec![0; 32 << 10];
    loop {
        if state.link == Link::Cut {
            has_gap |= !waiting.is_empty();
            waiting.clear();
            waiting_bytes = 0;
        }
        if state.resets != resets || has_gap && state.link != Link::Cut {
            return Err(ErrorKind::ConnectionReset.into());
        }
        let due = waiting.front().and_then(|piece| state.link.arrival(piece.sent, piece.luck));
        let now = Instant::now();
        if let Some(piece) = waiting.pop_front_if(|_| due.is_some_and(|due| due <= now)) {
            if piece.bytes.is_empty() {
                return sink.shutdown().await;
            }
            waiting_bytes -= piece.bytes.len();
            sink.write_all(&piece.bytes).await?;
        } else {
            tokio::select! {
                biased;
                _ = states.changed() => {}
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
                read = source.read(&mut buffer), if open && waiting_bytes < MAX_WAITING_BYTES => {
                    // A dead sender's last words still arrive, and only then the news of its death.
                    let bytes = buffer[..read.unwrap_or(0)].to_vec();
                    open = !bytes.is_empty();
                    waiting_bytes += bytes.len();
                    waiting.push_back(Piece { bytes, sent: Instant::now(), luck: rand::random() });
                }
            }
        }
        state = look(&states.borrow_and_update());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{DuplexStream, duplex};
    use tokio::task::JoinHandle;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::Delay;

    const PAIR: (NodeId, NodeId) = (NodeId(1), NodeId(2));
    const SECOND: Duration = Duration::from_secs(1);

    fn wire(links: &Links) -> (DuplexStream, DuplexStream, JoinHandle<io::Result<()>>) {
        let ((sender, source), (sink, receiver)) = (duplex(64), duplex(64));
        let links = links.clone();
        (sender, receiver, tokio::spawn(async move { carry(source, sink, PAIR, &links).await }))
    }

    fn delay(ramp: Duration, peak: Duration) -> Link {
        Link::Delay(Delay { since: Instant::now(), ramp, peak, jitter: Duration::ZERO })
    }

    #[tokio::test(start_paused = true)]
    async fn a_cut_loses_bytes_one_way_and_resets_the_stream_when_it_ends() {
        let links = Links::default();
        let (mut sender, mut receiver, carrier) = wire(&links);
        links.set([((PAIR.1, PAIR.0), Link::Cut)]);
        sender.write_u8(1).await.unwrap();
        assert_eq!(receiver.read_u8().await.unwrap(), 1);

        links.set([(PAIR, Link::Cut)]);
        sender.write_u8(2).await.unwrap();
        assert!(timeout(SECOND, receiver.read_u8()).await.is_err());
        links.heal();
        assert!(carrier.await.unwrap().is_err());
        assert!(receiver.read_u8().await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_delay_after_a_hold_plays_back_at_the_original_pace() {
        let links = Links::default();
        let (mut sender, mut receiver, _carrier) = wire(&links);
        let start = Instant::now();
        links.set([(PAIR, Link::Hold)]);
        for byte in 0..3 {
            sender.write_u8(byte).await.unwrap();
            sleep(SECOND).await;
        }
        links.set([(PAIR, delay(Duration::ZERO, 4 * SECOND))]);
        for byte in 0..3 {
            assert_eq!(receiver.read_u8().await.unwrap(), byte);
            assert_eq!(start.elapsed().as_secs(), 4 + u64::from(byte));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_ramp_grows_to_its_peak_and_stays() {
        let (start, ramp) = (Instant::now(), delay(4 * SECOND, 2 * SECOND));
        for (sent, arrives) in [(0, 0), (2, 3), (4, 6), (10, 12)] {
            assert_eq!(ramp.arrival(start + sent * SECOND, 0.0), Some(start + arrives * SECOND));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_reset_ends_an_idle_stream() {
        let links = Links::default();
        let (_sender, _receiver, carrier) = wire(&links);
        sleep(SECOND).await;
        links.reset([PAIR]);
        assert!(carrier.await.unwrap().is_err());
    }
}

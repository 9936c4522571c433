//! The data directory: one file, with a whole [`Durable`] followed by the records since.
//!
//! Nothing is synced. What the kernel has accepted survives `kill -9`, though not a power cut.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::frame;
use crate::config::NodeId;
use crate::log::{Durable, Record};

const FILE: &str = "raft.log";
const MAGIC: &[u8] = b"linchpin lab 1\n";

/// The file is rewritten when it has doubled and grown by this much, so the cost is amortised.
const SLACK_BYTES: usize = 1 << 20;

pub struct Disk {
    id: NodeId,
    path: PathBuf,
    file: File,
    /// How many more bytes may be appended.
    room: usize,
    _lock: File,
}

impl Disk {
    /// Opens or creates the directory, and returns what it holds.
    pub async fn open(directory: &Path, id: NodeId) -> Result<(Disk, Durable)> {
        fs::create_dir_all(directory)?;
        let lock = File::open(directory)?;
        lock.try_lock().context("another node is using it")?;
        let path = directory.join(FILE);
        let durable = if path.exists() {
            recover(&fs::read(&path)?, id).await.context(FILE)?
        } else {
            Durable::default()
        };
        // Rewriting also drops a torn last record.
        let (file, room) = rewrite(&path, id, &durable)?;
        Ok((Disk { id, path, file, room, _lock: lock }, durable))
    }

    /// Stores `records`, which have brought the node to the state `durable`.
    pub fn write(&mut self, records: &[Record], durable: &Durable) -> io::Result<()> {
        let mut bytes = Vec::new();
        records.iter().try_for_each(|record| frame::push(&mut bytes, record))?;
        if bytes.len() > self.room {
            (self.file, self.room) = rewrite(&self.path, self.id, durable)?;
            return Ok(());
        }
        self.room -= bytes.len();
        self.file.write_all(&bytes)
    }
}

fn rewrite(path: &Path, id: NodeId, durable: &Durable) -> io::Result<(File, usize)> {
    let mut bytes = MAGIC.to_vec();
    frame::push(&mut bytes, &(id, durable))?;
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&bytes)?;
    fs::rename(draft, path)?;
    Ok((file, bytes.len() + SLACK_BYTES))
}

async fn recover(bytes: &[u8], id: NodeId) -> Result<Durable> {
    let mut rest = bytes.strip_prefix(MAGIC).context("not a lab file; give an empty directory")?;
    let (owner, mut durable): (NodeId, Durable) = frame::read(&mut rest).await?;
    ensure!(owner == id, "written by node {owner}; give each node a directory of its own");
    loop {
        match frame::read(&mut rest).await {
            Ok(record) => durable.apply(record),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(durable),
            Err(error) => return Err(error).context("a record is damaged"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::log::{Entry, Payload, Position, Snapshot};
    use crate::store::Command;

    /// Every kind of record, with a vote that changes and an entry that is overwritten.
    fn a_life() -> Vec<Record> {
        let entry = |index, term: u64| {
            let command = Command::Put { key: "x".to_owned(), value: term.to_string() };
            Record::Entry {
                index,
                entry: Arc::new(Entry { term, payload: Payload::Command(command) }),
            }
        };
        let last = |term, index| Position { term, index };
        vec![
            Record::Boot,
            Record::Vote { term: 1, vote: Some(2) },
            entry(1, 1),
            entry(2, 1),
            Record::Vote { term: 2, vote: Some(3) },
            entry(2, 2),
            Record::Compact { last: last(1, 1), config: Default::default(), trailing: 0 },
            Record::Install(Arc::new(Snapshot { last: last(2, 9), ..Snapshot::default() })),
            entry(10, 2),
        ]
    }

    #[tokio::test]
    async fn a_file_torn_at_any_byte_keeps_term_vote_and_log_and_takes_more() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(FILE);
        let open = async || Disk::open(directory.path(), 1).await.unwrap();
        let (mut disk, mut durable) = open().await;
        let mut states = vec![(fs::read(&path).unwrap().len(), durable.clone())];
        for record in a_life() {
            durable.apply(record.clone());
            disk.write(&[record], &durable).unwrap();
            states.push((fs::read(&path).unwrap().len(), durable.clone()));
        }
        // Read while the file is open, since a killed process closes nothing in good order.
        let whole = fs::read(&path).unwrap();
        drop(disk);
        assert_eq!((durable.term, durable.vote, durable.log.last().index), (2, Some(3), 10));
        for length in states[0].0..=whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            let (mut disk, mut durable) = open().await;
            assert_eq!(durable, states.iter().rfind(|(end, _)| *end <= length).unwrap().1);
            durable.apply(Record::Boot);
            disk.write(&[Record::Boot], &durable).unwrap();
            drop(disk);
            assert_eq!(open().await.1, durable);
        }
    }

    #[tokio::test]
    async fn the_file_stays_small_and_loses_nothing_when_rewritten() {
        let directory = tempfile::tempdir().unwrap();
        let (mut disk, mut durable) = Disk::open(directory.path(), 1).await.unwrap();
        let records = vec![Record::Boot; 10_000];
        for _ in 0..50 {
            records.iter().for_each(|record| durable.apply(record.clone()));
            disk.write(&records, &durable).unwrap();
        }
        assert!(fs::read(&disk.path).unwrap().len() < SLACK_BYTES + 100);
        drop(disk);
        assert_eq!(Disk::open(directory.path(), 1).await.unwrap().1, durable);
    }

    #[tokio::test]
    async fn a_directory_serves_one_node_at_a_time_and_one_id_for_ever() {
        let directory = tempfile::tempdir().unwrap();
        let refusal =
            async |id| format!("{:#}", Disk::open(directory.path(), id).await.err().unwrap());
        let held = Disk::open(directory.path(), 1).await.unwrap();
        assert!(refusal(1).await.contains("another node is using it"));
        drop(held);
        assert!(refusal(2).await.contains("written by node 1"));
    }
}

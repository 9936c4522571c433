//! A node's output, which may be of any size and need not be text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use tempfile::NamedTempFile;

const TAIL_BYTES: u64 = 2000;
const TAIL_LINES: usize = 8;

/// The last few lines.
pub fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = Vec::from_iter(text.lines());
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}

/// Passes each line through `edit`. If that fails, the log stays as it was.
pub fn rewrite(path: &Path, edit: impl Fn(String) -> String) -> io::Result<()> {
    let (old, new) = (File::open(path)?, NamedTempFile::new_in(path.with_file_name(""))?);
    new.as_file().set_permissions(old.metadata()?.permissions())?;
    let mut out = BufWriter::new(new);
    for line in BufReader::new(old).split(b'\n') {
        writeln!(out, "{}", edit(String::from_utf8_lossy(&line?).into_owned()))?;
    }
    out.into_inner()?.persist(path)?;
    Ok(())
}

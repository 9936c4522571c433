//! The encoding on disk and between peers: a 32-bit length, then that many bytes of postcard.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

const HEADER: usize = size_of::<u32>();

/// Adds one frame to `buffer`.
pub fn push(buffer: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    let start = buffer.len();
    buffer.extend([0; HEADER]);
    postcard::to_io(value, &mut *buffer).map_err(io::Error::other)?;
    let length = u32::try_from(buffer.len() - start - HEADER).map_err(io::Error::other)?;
    buffer[start..start + HEADER].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// Reads one frame. If the input ends first, the error's kind is `UnexpectedEof`.
pub async fn read<T: DeserializeOwned>(input: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = input.read_u32().await?;
    // The length is not trusted with an allocation.
    let mut bytes = Vec::with_capacity(length.min(1 << 16) as usize);
    if input.take(length.into()).read_to_end(&mut bytes).await? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

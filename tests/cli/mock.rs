//! A store in memory behind several ports, and a bare HTTP server that can misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub struct Request {
    /// Which of the mock's ports it came to, from 0.
    pub node: usize,
    pub method: String,
    pub path: String,
    /// In lower case, one a line.
    pub headers: String,
    pub body: String,
}

/// The bytes of a whole reply.
pub fn reply(status: u16, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// The head of a reply whose body never ends.
pub const ENDLESS: &str = "HTTP/1.1 200 X\r\n\r\n";

pub fn redirect(status: u16, location: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nlocation: {location}\r\ncontent-length: 0\r\n\r\n")
}

/// Serves three ports until the tests end, and returns them as `--endpoints` takes them. `answer`
/// sees each request and every port's URL. After a reply that is not whole, the connection is
/// dropped.
pub fn serve(answer: impl Fn(&Request, &[String]) -> String + Send + Sync + 'static) -> String {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let urls =
        Vec::from_iter(listeners.iter().map(|it| format!("http://{}", it.local_addr().unwrap())));
    let shared = Arc::new((answer, urls.clone()));
    for (node, listener) in listeners.into_iter().enumerate() {
        let shared = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || converse(node, &stream, |it| shared.0(it, &shared.1)));
            }
        });
    }
    urls.join(",")
}

fn converse(
    node: usize,
    mut stream: &TcpStream,
    answer: impl Fn(&Request) -> String,
) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let (first, headers, body) = read_message(&mut reader)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, path) = (words.next()?, words.next()?);
        let text = answer(&Request { node, method, path, headers, body });
        stream.write_all(text.as_bytes()).ok()?;
        if text == ENDLESS {
            std::io::copy(&mut std::io::repeat(b'x'), &mut stream).ok()?;
        }
        read_message(&mut text.as_bytes())?;
    }
}

/// The first line, the headers and the body.
fn read_message(reader: &mut impl BufRead) -> Option<(String, String, String)> {
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = lines.next()?;
    let headers = Vec::from_iter(lines).join("\n").to_lowercase();
    let length = headers.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some((first, headers, String::from_utf8(body).ok()?))
}

/// Sends one request to `url`, and returns the body of the reply.
pub fn post(url: &str, path: &str, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect(url.strip_prefix("http://")?).ok()?;
    stream.set_read_timeout(Some(std::time::Duration::from_secs(2))).ok()?;
    let length = body.len();
    write!(stream, "POST {path} HTTP/1.0\r\ncontent-length: {length}\r\n\r\n{body}").ok()?;
    let mut text = String::new();
    stream.read_to_string(&mut text).ok()?;
    Some(text.split_once("\r\n\r\n")?.1.to_owned())
}

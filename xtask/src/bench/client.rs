//! A client that keeps a server busy, and counts its requests exactly.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
};

use anyhow::{Result, ensure};

/// For replies that are short, and state their length.
fn read_reply(socket: &mut TcpStream) -> Result<()> {
    let (mut reply, mut length) = ([0; 1024], 0);
    loop {
        let read = socket.read(&mut reply[length..])?;
        ensure!(read > 0, "the server hung up");
        length += read;
        let text = str::from_utf8(&reply[..length])?;
        if let Some((head, body)) = text.split_once("\r\n\r\n") {
            ensure!(head.starts_with("HTTP/1.1 200"), "{head}");
            let stated = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
            if stated.and_then(|it| it.parse().ok()) == Some(body.len()) {
                return Ok(());
            }
        }
    }
}

/// Keeps one request in flight on each connection. Returns how many were answered.
pub fn load(port: u16, target: &str, connections: u64, each: u64) -> Result<u64> {
    let request = format!("GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let connect = |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port));
    let mut sockets = (0..connections).map(connect).collect::<Result<Vec<_>, _>>()?;
    for turn in 0..=each {
        for socket in &mut sockets {
            if turn > 0 {
                read_reply(socket)?;
            }
            if turn < each {
                socket.write_all(request.as_bytes())?;
            }
        }
    }
    Ok(connections * each)
}

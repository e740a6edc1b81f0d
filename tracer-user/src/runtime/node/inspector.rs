//! A client for Node's inspector port, which is used only to get the agent in.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use crate::process::{Listener, Process};

const PATIENCE: Duration = Duration::from_secs(3);

fn connect(process: &Process, listener: Listener) -> Result<TcpStream> {
    let mut address = listener.address;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let socket = process.in_its_network(|| Ok(TcpStream::connect_timeout(&address, PATIENCE)?))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// The id of the inspector's session, or an error if this is some other server.
pub fn session_id(process: &Process, listener: Listener) -> Result<String> {
    let mut socket = connect(process, listener)?;
    socket.write_all(b"GET /json/list HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let mut reply = BufReader::new(socket.take(64 << 10));
    for line in reply.by_ref().lines() {
        if line?.is_empty() {
            break;
        }
    }
    let list: Value =
        serde_json::Deserializer::from_reader(reply).into_iter().next().context("no reply")??;
    let id = list[0]["id"].as_str().filter(|_| list[0]["type"] == "node");
    id.map(str::to_owned).context("it is not Node's inspector")
}

/// Evaluates an expression, which can use `require`. Returns whether Node got to it in time.
///
/// A Node that is closing its inspector waits for us to hang up, and can crash if we do so first,
/// or send a close frame. So this waits for its first word, and then drops the connection.
pub fn evaluate(
    process: &Process,
    listener: Listener,
    expression: &str,
    patience: Duration,
) -> Result<bool> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, listener.address.port()));
    let url = format!("ws://{address}/{}", session_id(process, listener)?);
    let (mut socket, _) = tungstenite::client(url, connect(process, listener)?)
        .map_err(|error| anyhow!("{error}"))?;
    let params = json!({ "expression": expression, "includeCommandLineAPI": true, "silent": true });
    socket.send(
        json!({ "id": 1, "method": "Runtime.evaluate", "params": params }).to_string().into(),
    )?;
    socket.get_ref().set_read_timeout(Some(patience))?;
    Ok(socket.get_mut().read(&mut [0; 4096]).is_ok())
}

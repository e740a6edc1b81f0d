//! Why requests were not linked, by their origin.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use serde::Serialize;

use crate::model::{
    catalog::Catalog,
    event::ProcessId,
    link::{Facts, Miss, Server, Unlinked},
};

const PROPAGATE: &str = "add --propagate ORIGIN to link by traceparent";

#[derive(Debug, Serialize)]
pub struct Explained {
    pub origin: String,
    pub requests: u64,
    pub reason: String,
    pub help: Option<String>,
}

/// The address in an origin, if that needs no look-up.
fn address_in(origin: &str) -> Option<(SocketAddr, bool)> {
    let (scheme, authority) = origin.split_once("://")?;
    let with_port =
        authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = with_port.unwrap_or((authority, if scheme == "https" { 443 } else { 80 }));
    let ip: IpAddr = match host.rsplit('.').next() {
        Some("localhost") => Ipv4Addr::LOCALHOST.into(),
        _ => host.trim_matches(['[', ']']).parse().ok()?,
    };
    Some((SocketAddr::new(ip, port), ip.is_loopback()))
}

/// The most requests first. An export keeps only counts, so its requests are not among these.
pub fn explain(catalog: &Catalog) -> Vec<Explained> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (miss, count) in &catalog.misses.counts {
        *sums.entry((&miss.origin, reason(miss, catalog))).or_default() += count;
    }
    let explain = |((origin, (reason, help)), requests): ((&String, (_, Option<&str>)), _)| {
        let help = help.map(|help| help.replace("ORIGIN", origin));
        Explained { origin: origin.clone(), requests, reason, help }
    };
    let mut all: Vec<_> = sums.into_iter().map(explain).collect();
    all.sort_by_key(|it| std::cmp::Reverse(it.requests));
    all
}

fn listener<'a>(miss: &Miss, catalog: &'a Catalog) -> Option<(ProcessId, &'a Server)> {
    let (asked, is_local) = miss.facts.server.or_else(|| address_in(&miss.origin))?;
    let network = |id: ProcessId| catalog.processes.get(&id).map(|it| (&it.boot, it.network));
    let has_it = |(id, server): &(&ProcessId, &Server)| {
        let is_near = network(**id) == network(miss.client);
        let accepts = |own: &SocketAddr| {
            // A name such as localhost stands for the loopback address of either family.
            let is_same = match own.ip().to_canonical() {
                ip if ip.is_unspecified() => is_near && is_local,
                ip if ip.is_loopback() => is_near && asked.ip().is_loopback(),
                ip => ip == asked.ip(),
            };
            is_same && own.port() == asked.port()
        };
        server.listens.iter().chain(server.serves.iter().flatten()).any(accepts)
    };
    catalog.misses.servers.iter().rfind(has_it).map(|(id, server)| (*id, server))
}

/// With what mends it.
fn reason(miss: &Miss, catalog: &Catalog) -> (String, Option<&'static str>) {
    let Facts { server: socket, has_ids, is_answered, lookalike_at } = miss.facts;
    let name = |id| match catalog.processes.get(&id) {
        Some(process) => format!("{} ({})", process.name, process.pid),
        None => "a traced process".to_owned(),
    };
    match miss.why {
        Unlinked::EventsLost => return ("events were lost meanwhile".into(), None),
        Unlinked::Ambiguous => {
            let reason = "more than one pairing was possible, as with HTTP/2, aborted requests \
                          or ids that were sent twice";
            return (reason.into(), (!has_ids).then_some(PROPAGATE));
        }
        Unlinked::NotSeen if !is_answered && socket.is_none() && lookalike_at.is_none() => {
            return ("they failed or were given up, and no traced server read them".into(), None);
        }
        Unlinked::NotSeen => {}
    }
    let Some((id, server)) = listener(miss, catalog) else {
        return match lookalike_at.map(name) {
            Some(reader) if socket.is_some() => (
                format!(
                    "a proxy or NAT seems to lie between, as {reader} read the like from other sockets"
                ),
                Some(if has_ids { "have it pass the traceparent header on" } else { PROPAGATE }),
            ),
            Some(reader) => (
                format!(
                    "{reader} read the like, perhaps through a proxy, but shared no ids with them"
                ),
                (!has_ids).then_some(PROPAGATE),
            ),
            None if socket.is_none() && has_ids => ("no traced server read their ids".into(), None),
            None if catalog.misses.proxies.contains(&miss.origin) => (
                "the proxy there seems to have answered them itself, as with a page's files".into(),
                None,
            ),
            None => (
                "no traced process listens there".into(),
                Some(
                    "trace that server too; if it is a proxy for a traced one, add --propagate ORIGIN",
                ),
            ),
        };
    };
    let port = socket.or_else(|| address_in(&miss.origin)).map(|(address, _)| address.port());
    let is_followed = server.serves.iter().any(|at| at.is_none_or(|at| Some(at.port()) == port));
    let shares_no_clue = !has_ids && (socket.is_none() || server.serves.contains(&None));
    let ends = catalog.processes.get(&id).zip(catalog.processes.get(&miss.client));
    let is_apart = ends.is_some_and(|(server, client)| {
        let is_set = |host: &String| catalog.clocks.iter().any(|clock| clock.host == *host);
        server.boot != client.boot && !is_set(&server.host) && !is_set(&client.host)
    });
    let (what, help) = match &server.unfollowed {
        _ if is_apart && is_followed => {
            ("its host's recording is not known to cover that time".into(), None)
        }
        _ if lookalike_at == Some(id) && shares_no_clue => {
            ("one end hides its sockets, and they carried no ids".into(), Some(PROPAGATE))
        }
        Some(unfollowed) if !is_followed => {
            (format!("ajaxtrace does not follow the requests of {unfollowed}"), None)
        }
        _ if catalog.pickers.contains(&id) => ("--one-in passed over them".into(), None),
        _ if lookalike_at == Some(id) => {
            ("what it read differs from them in its socket, ids or status".into(), None)
        }
        _ if !is_answered => ("they were given up before it read them".into(), None),
        _ if is_followed => (
            "it answered without reaching traced code, as a server may for a static file, \
             a preflight or a bad request"
                .into(),
            None,
        ),
        _ => ("no server that ajaxtrace follows has read a request there".into(), None),
    };
    (format!("{} listens there, but {what}", name(id)), help)
}

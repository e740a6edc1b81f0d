//! The servers and database clients of Node, Bun and Deno, each under 200 requests at a time.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use testbed::{
    compat::{all_releases, pick},
    fixtures, install, paths,
    program::Program,
    server::{self, Server},
    services::{MariaDb, PostgreSql, Redis},
    trace::{Call, Trace},
    tracer::{Finished, Tracer, ajaxtrace, js},
};

pub const AT_ONCE: u64 = 200;

/// A way, and the calls beneath each of its requests. `#` stands for the job, and `!` for a throw.
const STORES: &[(&str, &[&str])] = &[
    ("pg", &[r#"select ? as "job_#", $1::text"#]),
    ("pgCallback", &[r#"select ? as "job_#""#, "work"]),
    ("pgClient", &["BEGIN", r#"select ? as "job_#""#, "COMMIT"]),
    ("pgConnect", &["work", r#"select ? as "job_#""#]),
    ("pgFails", &[r#"select ? as "job_#" from nothing!"#]),
    ("pgRefused", &[r#"select ? as "job_#"!"#]),
    ("mysql", &["select ? as `job_#`, ?"]),
    ("mysqlExecute", &["select ? as `job_#`, ?"]),
    ("mysqlCallback", &["select ? as `job_#`", "work"]),
    ("mysqlStream", &["select ? as `job_#`"]),
    ("mysqlConnection", &["START TRANSACTION", "select ? as `job_#`", "COMMIT"]),
    ("mysqlFails", &["select ? as `job_#` from nothing!"]),
    ("mysqlRefused", &["select ? as `job_#`!"]),
    ("ioredis", &["SET"]),
    ("ioredisPipeline", &["SET", "GET"]),
    ("ioredisFails", &["INCR!"]),
    ("redis", &["SET"]),
    ("redisMulti", &["MULTI", "SET", "EXEC"]),
    ("redisFails", &["INCR!"]),
];

pub fn app(name: &str) -> String {
    paths::app("stacks-node").join(name).display().to_string()
}

/// All at once. Returns the replies, without their dates.
pub fn ask(port: u16, way: &str, count: u64) -> Result<Vec<String>> {
    let send = |job| {
        let mut socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_read_timeout(Some(Duration::from_secs(300)))?;
        // Only a test of a queue reads the query, where a request may hold no work to tell it by.
        let query = if way.starts_with("queued") { format!("?{job}={job}") } else { String::new() };
        let head =
            format!("GET /{way}{query} HTTP/1.1\r\nHost: shop\r\nConnection: close\r\njob: {job}");
        socket.write_all(format!("{head}\r\n\r\n").as_bytes()).map(|()| socket)
    };
    // Bun's `node:http` does not close the connection.
    let read = |socket| {
        let mut reply = BufReader::new(socket);
        let lines =
            reply.by_ref().lines().take_while(|it| !it.as_ref().is_ok_and(String::is_empty));
        let mut head: Vec<_> = lines.map(|it| Ok(it?.to_lowercase())).collect::<Result<_>>()?;
        head.retain(|line| !line.starts_with("date: "));
        let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        Ok(head.concat() + &io::read_to_string(reply.take(length.unwrap_or(u64::MAX)))?)
    };
    (1..=count).map(send).collect::<io::Result<Vec<_>>>()?.into_iter().map(read).collect()
}

/// The jobs of the work beneath a call.
pub fn jobs(trace: &Trace, call: &Call) -> Vec<u64> {
    trace.subtree(call).into_iter().flat_map(|call| trace.spelled(call)).collect()
}

/// So many times, and no other.
pub fn assert_each_has_its_job(done: &Finished, way: &str, times: usize, rounds: u64) {
    let requests = done.trace.named(&format!("GET /{way}"));
    let mut found: Vec<_> = requests.iter().map(|it| jobs(&done.trace, it)).collect();
    found.sort_unstable();
    let expected: Vec<_> =
        (1..=AT_ONCE).flat_map(|job| vec![vec![job; times]; rounds as usize]).collect();
    let odd: Vec<_> = found.iter().filter(|it| it.len() != times).collect();
    assert!(found == expected, "{way}: {} as {:?}: {}", odd.len(), odd.last(), done.stderr);
}

fn check_stores(done: &Finished, rounds: u64, context: &str) -> Result<()> {
    let trace = &done.trace;
    let mut found = BTreeMap::new();
    for request in trace.requests().into_iter().filter(|it| it.name != "GET /exit") {
        let jobs = jobs(trace, request);
        assert!(jobs.iter().all(|&job| job == jobs[0]), "{context}: {request:?} has {jobs:?}");
        let shown = |call: &Call| {
            let name = call.name.replace(&format!("job_{}", jobs[0]), "job_#");
            name + if call.end == "return" { "" } else { "!" }
        };
        let is_telling = |it: &&Call| ["sql", "db"].contains(&&*it.kind) || it.is("work");
        let calls = trace.subtree(request).into_iter().filter(is_telling).skip(1).map(shown);
        // A new connection to Redis says who it is.
        let calls: Vec<_> = calls.filter(|it| !it.starts_with("CLIENT") && it != "HELLO").collect();
        *found.entry((request.name[5..].to_owned(), calls)).or_insert(0) += 1;
    }
    let row = |&(way, calls): &(&str, &[&str])| {
        ((way.to_owned(), calls.iter().map(|&it| it.to_owned()).collect()), rounds * AT_ONCE)
    };
    assert_eq!(found, STORES.iter().map(row).collect(), "{context}: {}", done.stderr);
    assert!(trace.count("select ? as opened") > 0, "{context}");
    assert!(!done.stderr.contains("do not fit"), "{context}: {}", done.stderr);
    assert!(!std::fs::read_to_string(done.folder().join("t.json"))?.contains("secret"));
    Ok(())
}

#[test]
fn statements_and_commands_are_under_their_own_requests_attached_and_launched() -> Result<()> {
    let (postgresql, mariadb, redis) = (PostgreSql::start()?, MariaDb::start()?, Redis::start()?);
    let ports = [postgresql.port, mariadb.port, redis.port].map(|port| port.to_string());
    let rounds = pick(1, 3);
    let load = |port| -> Result<Vec<_>> {
        let ways = (0..rounds).flat_map(|_| STORES);
        ways.map(|(way, _)| ask(port, way, AT_ONCE).context(*way)).collect()
    };
    for (age, major) in [(0, 20), (1, 24)] {
        let named = |name| format!("{name}@{}", all_releases(&format!("`{name}`"))[age]);
        let packages = ["pg", "mysql2", "ioredis", "redis"].map(named);
        let modules = install::from_npm(&packages.each_ref().map(String::as_str))?;
        let (script, modules) = (app("stores.cjs"), modules.display().to_string());
        let arguments = [&*script, &modules, &ports[0], &ports[1], &ports[2]];
        let node = fixtures::node(major).display().to_string();

        let server = Server::start(Command::new(&node).args(arguments))?;
        // The other two are loaded during the trace.
        for way in [["pg", "redis"], ["mysql", "ioredis"]][age] {
            ask(server.port, way, 1)?;
        }
        let tracer = Tracer::start(&["record", &js(&server.program)])?;
        let attached = load(server.port)?;
        check_stores(&tracer.stop()?, rounds, &format!("attached to {packages:?}"))?;
        let plain = load(server.port)?;
        assert_eq!(attached, plain);

        let mut runtimes = vec![(vec![node], plain)];
        if age == 1 {
            let deno = fixtures::launched("deno").display().to_string();
            let server = Server::start(Command::new(&deno).args(["run", "-A"]).args(arguments))?;
            runtimes.push((vec![deno, "run".into(), "-A".into()], load(server.port)?));
            let bun = fixtures::launched("bun").display().to_string();
            let server = Server::start(Command::new(&bun).args(arguments))?;
            runtimes.push((vec![bun], load(server.port)?));
        }
        for (runtime, plain) in runtimes {
            let mut tracer = Tracer::launch(ajaxtrace().arg("record"), &runtime, &arguments)?;
            let port = tracer.program.expect("ready")?.parse()?;
            let launched = load(port).with_context(|| format!("{runtime:?}"))?;
            server::get(port, "/exit")?;
            check_stores(&tracer.wait()?, rounds, &format!("{runtime:?} with {packages:?}"))?;
            assert_eq!(launched, plain);
        }
    }
    Ok(())
}

#[test]
fn identical_requests_on_one_http2_connection_link_by_their_streams() -> Result<()> {
    for (way, major) in [("streams", 20), ("requests", 24)] {
        let node = || Command::new(fixtures::node(major));
        let server = Server::start(node().args([&app("http2.cjs"), way]))?;
        let mut client =
            Program::ready(node().args([&app("http2.cjs"), way, &server.port.to_string()]))?;
        // The client spells all its jobs in one task, where their digits would be muted.
        let tracer = Tracer::start(&["record", &js(&server.program), &js(&client), "--mute=off"])?;
        client.ask("")?;
        let done = tracer.stop()?;
        assert_eq!(done.trace.named("send").len() as u64, AT_ONCE);
        for send in done.trace.named("send") {
            let jobs = jobs(&done.trace, send);
            assert_eq!(jobs, [jobs[0]; 2], "{way}: {}", done.stderr);
        }
        assert!(done.trace.requests().iter().all(|it| it.status == Some(201)));
    }
    Ok(())
}

#[test]
fn bun_serve_and_deno_serve() -> Result<()> {
    let ways = [
        ("now", Some(200), 1),
        ("routed", Some(200), 1),
        ("later", Some(201), 2),
        ("throws", None, 1),
        ("rejects", None, 1),
    ];
    let rounds = pick(1, 10);
    let load = |port| -> Result<Vec<_>> {
        (0..rounds).flat_map(|_| ways).map(|way| ask(port, way.0, AT_ONCE)).collect()
    };
    for (name, flags) in [("bun", &[][..]), ("deno", &["run", "-A"])] {
        let (program, script) = (fixtures::launched(name), app("serve.mjs"));
        let arguments = [flags, &[&script]].concat();
        let plain = load(Server::start(Command::new(&program).args(&arguments))?.port)?;
        let program = [program.display().to_string()];
        let mut tracer = Tracer::launch(ajaxtrace().arg("record"), &program, &arguments)?;
        let port = tracer.program.expect("ready")?.parse()?;
        assert_eq!(load(port)?, plain, "{name}");
        ask(port, "exit", 1)?;
        let done = tracer.wait()?;
        assert!(!done.stderr.contains("do not fit"), "{name}: {}", done.stderr);
        for (way, status, works) in ways {
            let requests = done.trace.named(&format!("GET /{way}"));
            assert!(requests.iter().all(|it| it.status == status), "{name} {way}");
            assert_each_has_its_job(&done, way, works, rounds);
        }
    }
    Ok(())
}

//! Counts of SQL against the database's own log, on each release of the drivers.

use anyhow::Result;
use testbed::{
    compat::{all_releases, pick, releases},
    services::{DATABASE_JOBS, PostgreSql, database_client, statements_of},
    tracer::{Finished, Tracer, jvm},
};

const INSERT: &str = "insert into users values (?)";

/// Runs the jobs through the pool's release of the same age, after an attach.
fn traced(driver: &str, age: usize, url: &str, jobs: &[&str]) -> Result<Finished> {
    let pools = all_releases("HikariCP");
    let pool = format!("com.zaxxer:HikariCP:{}", pools[pools.len().saturating_sub(age + 1)]);
    let mut client = database_client([25, 17][age % 2], &[driver, &pool], &[url])?;
    let tracer = Tracer::start(&[&jvm(&client), DATABASE_JOBS])?;
    for job in jobs {
        client.ask(&format!("0 {job}"))?;
    }
    let done = tracer.stop()?;
    assert_eq!((done.trace.lost_events, &done.trace.skipped[..]), (0, &[][..]), "{driver}");
    Ok(done)
}

/// As ajaxtrace names a statement of these jobs. The driver sends `BEGIN` with what follows it.
fn as_named(logged: &str) -> Option<String> {
    let mut parts = logged.split('\'').step_by(2).collect::<Vec<_>>().join("?").replace("$1", "?");
    parts.truncate(parts.find("SAVEPOINT").map_or(parts.len(), |at| at + "SAVEPOINT".len()));
    Some(parts).filter(|it| !it.is_empty() && it != "BEGIN")
}

#[test]
fn the_statements_are_those_of_postgresqls_own_log() -> Result<()> {
    let postgresql = PostgreSql::start()?;
    for (age, release) in releases("PostgreSQL JDBC").iter().rev().enumerate() {
        let [first, last] = ["first", "last"].map(|it| format!("select 'the {it} of {release}'"));
        let mut jobs = vec![format!("run {first}")];
        for _ in 0..pick(3, 20) {
            jobs.extend(["transactions", "settings", "lookalikes"].map(String::from));
        }
        jobs.push(format!("run {last}"));
        let jobs: Vec<&str> = jobs.iter().map(String::as_str).collect();
        let driver = format!("org.postgresql:postgresql:{release}");
        let done = traced(&driver, age, &postgresql.url(), &jobs)?;

        let log = postgresql.statements_until(&last)?;
        let logged = log.iter().skip_while(|it| **it != first).filter_map(|it| as_named(it));
        let calls = done.trace.calls.iter().filter(|call| call.kind == "sql");
        let shown: Vec<&str> = calls.map(|call| &*call.name).collect();
        assert_eq!(shown, logged.collect::<Vec<_>>(), "{release}");
        assert!(shown.len() > 50, "{shown:?}");
    }
    Ok(())
}

#[test]
fn embedded_databases_show_each_statement_once() -> Result<()> {
    for (line, artifact, url) in [
        ("H2", "com.h2database:h2", "jdbc:h2:mem:shop"),
        ("SQLite JDBC", "org.xerial:sqlite-jdbc", "jdbc:sqlite::memory:"),
    ] {
        for (age, release) in releases(line).iter().rev().enumerate() {
            let done =
                traced(&format!("{artifact}:{release}"), age, url, &["transactions", "batches"])?;
            // SQLite's driver commits within `setAutoCommit` without JDBC's `commit`.
            let on_switch: &[&str] = if line == "H2" { &["COMMIT"] } else { &[] };
            let transactions = [
                &[INSERT, "COMMIT", INSERT, "ROLLBACK", INSERT][..],
                on_switch,
                &[INSERT, "ROLLBACK", "SAVEPOINT", INSERT, "ROLLBACK TO SAVEPOINT"],
                &["RELEASE SAVEPOINT", "COMMIT", "select count(*) from users where name <> ?"],
            ];
            let batches = [
                "BATCH insert into users values (?); update users set name = ?",
                INSERT,
                "delete from users where name = ?",
                "select count(*) from users",
            ];
            let context = format!("{line} {release}");
            assert_eq!(
                statements_of(&done.trace, "Jobs.transactions"),
                [transactions.concat()],
                "{context}"
            );
            assert_eq!(statements_of(&done.trace, "Jobs.batches"), [batches], "{context}");
        }
    }
    Ok(())
}

//! What is shown of JDBC statements. `tests/compat/databases.rs` counts them.

use anyhow::Result;
use testbed::{
    compat::releases,
    services::{DATABASE_JOBS, PostgreSql, database_client, statements_of},
    tracer::{Tracer, jvm},
};

#[test]
fn each_driver_has_its_own_dialect_and_only_drivers_are_followed() -> Result<()> {
    let newest = |artifact, line| format!("{artifact}:{}", releases(line).pop().unwrap());
    let libraries = [
        newest("org.postgresql:postgresql", "PostgreSQL JDBC"),
        newest("org.xerial:sqlite-jdbc", "SQLite JDBC"),
        newest("com.h2database:h2", "H2"),
        newest("com.zaxxer:HikariCP", "HikariCP"),
    ];
    let postgresql = PostgreSql::start()?;
    let urls = [&*postgresql.url(), "jdbc:sqlite::memory:", "jdbc:h2:mem:shop;MODE=MSSQLServer"];
    let mut client = database_client(17, &libraries.each_ref().map(String::as_str), &urls)?;
    let tracer = Tracer::start(&[&jvm(&client), DATABASE_JOBS])?;
    let statements = [
        (0, r#"select 'hunter' as "Owner's" --hunter"#, r#"select ? as "Owner's""#),
        (0, r"select E'hunter\'s' where 5 # 1 > 0", "select E? where ? # ? > ?"),
        (1, r#"select "hunter" as [Owner's name], 'hunter'"#, "select ? as [Owner's name], ?"),
        (2, "select 'hunter' // hunter's", "select ?"),
        (2, "select 'hunter' as [Owner's name], 'hunter'", "select …"),
    ];
    for (pool, sql, _) in statements {
        assert!(client.ask(&format!("{pool} run {sql}"))?.starts_with("hunter"), "{sql}");
    }
    for pool in 0..urls.len() {
        assert_eq!(client.ask(&format!("{pool} lookalikes"))?, "3");
    }
    let done = tracer.stop()?;

    assert_eq!(statements_of(&done.trace, "Jobs.run"), statements.map(|(_, _, shown)| [shown]));
    assert_eq!(
        statements_of(&done.trace, "Jobs.lookalikes"),
        [["insert into users values (?)"; 3]; 3]
    );
    // One for each connection that the pool lent.
    assert_eq!(done.trace.count("java.sql.Connection.isValid"), 8);
    let saved = done.read(&["export", "--format=json", "t.ajt"])?;
    assert!(!(saved + &done.stdout + &done.stderr).contains("hunter"));
    Ok(())
}

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::{CUT, masked};

const POSTGRESQL: &str = "org.postgresql.jdbc.PgStatement";
const MYSQL: &str = "com.mysql.cj.jdbc.StatementImpl";
const MARIADB: &str = "org.mariadb.jdbc.Statement";
const SQL_SERVER: &str = "com.microsoft.sqlserver.jdbc.SQLServerStatement";
const ORACLE: &str = "oracle.jdbc.driver.OracleStatementWrapper";
const SQLITE: &str = "org.sqlite.jdbc4.JDBC4Statement";
const H2: &str = "org.h2.jdbc.JdbcStatement";
const DB2: &str = "com.ibm.db2.jcc.am.Statement";
const SPARK: &str = "org.apache.hive.jdbc.HiveStatement";
const BIGQUERY: &str = "com.google.cloud.bigquery.jdbc.BigQueryStatement";
const SNOWFLAKE: &str = "net.snowflake.client.jdbc.SnowflakeStatementV1";
const UNKNOWN: &str = "com.example.Wrapper";

#[test]
fn literals_and_comments_go_and_names_stay() {
    for (driver, sql, expected) in [
        (
            H2,
            "select a1, \"B 2\" from t\n\twhere n = 'it''s' and x>-1.5e3",
            "select a1, \"B 2\" from t where n = ? and x>-?",
        ),
        (
            POSTGRESQL,
            "insert into t$1 values (0xFF, x'AB', $1, ?, .5)",
            "insert into t$1 values (?, x?, $1, ?, ?)",
        ),
        (
            POSTGRESQL,
            "select $$a'b$$, $k$ $$ $k$ /* user=duke */ -- 'more\r\nfrom t",
            "select ?, ? from t",
        ),
        (POSTGRESQL, r"select E'a\', ', array['b'] #> c", "select E?, array[?] #> c"),
        (MYSQL, "select `a` where b = \"secret\" # note", "select `a` where b = ?"),
        (MYSQL, r"select 'it\'s', a --secret", "select ?, a"),
        (
            SQL_SERVER,
            "select [Owner's name], $12.50 where a = N'secret'",
            "select [Owner's name], $? where a = N?",
        ),
        (ORACLE, "select q'[it's]' from dual", "select q? from dual"),
        (H2, "select a // it's\n, 'secret'", "select a , ?"),
        (SPARK, "select \"t\".\"a\" where b = \"secret\"", "select \"t\".\"a\" where b = ?"),
    ] {
        assert_eq!(masked(sql, driver), expected);
    }
    assert_eq!(masked(&"é ".repeat(2000), H2).chars().count(), 2049);
}

#[test]
fn all_that_follows_a_doubt_goes() {
    for (driver, sql, expected) in [
        (UNKNOWN, "select [Owner's name] where a = 'secret'", "select [Owner …"),
        (UNKNOWN, "select array['O'Brien', 'secret']", "select array[ …"),
        (H2, "select 'the boys' secret' and a = ' secret'", "select …"),
        (H2, "select 'O'Brien', 'secret', 'O'Neil'", "select …"),
        (H2, "select a -- note\r'\nsecret'", "select a …"),
        (H2, "select /* a /* b */ secret */ 1", "select …"),
        (H2, "select 'a', ‘secret’", "select ?, …"),
        (H2, "select 'a', 'cut off …", "select ?, …"),
        (MYSQL, "select /*! '*/ secret /*' */ a", "select …"),
        (ORACLE, "alter user a identified by secret", "alter user a identified by …"),
        (SPARK, "-- keys\nSET fs.s3a.secret.key=1a/secret", "SET fs.s3a.secret.key …"),
    ] {
        assert_eq!(masked(sql, driver), expected);
    }
}

#[test]
fn what_hibernate_and_jooq_write_stays_whole() {
    let hibernate = "select o1_0.id,p1_0.name from owners o1_0 left join pets p1_0 on o1_0.id=p1_0.owner_id where o1_0.last_name like ? escape ";
    for driver in [POSTGRESQL, MYSQL, SQL_SERVER, ORACLE, SQLITE, H2, DB2, UNKNOWN] {
        let escape = if driver == MYSQL { r"'\\'" } else { r"'\'" };
        let sql = format!("/* load Owner */ {hibernate}{escape} order by p1_0.name");
        assert_eq!(masked(&sql, driver), format!("{hibernate}? order by p1_0.name"), "{driver}");
    }
    for (driver, sql) in [
        (
            POSTGRESQL,
            r#"select "public"."book"."id" as "n" from "book" where "id" = any(?::int[])"#,
        ),
        (H2, r#"insert into "BOOK" ("ID", "TITLE") values (cast(? as int), ?)"#),
        (ORACLE, r#"select /*+ first_rows */ "ID" from "BOOK" where "ID" = :id for update"#),
        (MYSQL, "update `shop`.`book` set `shop`.`book`.`title` = ? where `id` in (?, ?)"),
        (SQL_SERVER, "select top(?) [dbo].[book].[id] from [dbo].[book] join #seen on a = @b"),
        (UNKNOWN, r#"update "book" set "book"."title" = ? where `book`.id = ?"#),
        (UNKNOWN, "{call restock(?, ?)}"),
    ] {
        assert_eq!(
            masked(sql, driver).replace("/*+ first_rows */ ", ""),
            sql.replace("/*+ first_rows */ ", "")
        );
    }
}

/// Writes a text as one literal, comment or name of a dialect, after its manual.
type Form = fn(&str) -> String;

fn doubled(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

fn escaped(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace('\\', r"\\").replace(quote, &format!("\\{quote}")))
}

/// Replaces rather than removes, so that what is left cannot join into the same again.
fn without(text: &str, parts: &[&str]) -> String {
    parts.iter().fold(text.into(), |text: String, part| text.replace(part, "~"))
}

/// A name is no secret.
fn name(text: &str) -> String {
    text.replace(['Z', '7'], "n")
}

const PLAIN: Form = |it| doubled(it, "'");
const NATIONAL: Form = |it| format!("N{}", doubled(it, "'"));
const ESCAPED: Form = |it| escaped(it, "'");
const E_STRING: Form = |it| format!("E{}", escaped(it, "'"));
const E_CONTINUED: Form = |it| format!("E'Z'\n{}", escaped(it, "'"));
const DOUBLE: Form = |it| doubled(it, "\"");
const DOUBLE_ESCAPED: Form = |it| escaped(it, "\"");
const DOLLARS: Form = |it| format!("$${} $$", without(it, &["$$"]));
const TAGGED: Form = |it| format!("$tag${it}$tag$");
const Q_STRING: Form = |it| format!("q'[{}]'", without(it, &["]'"]));
const RAW: Form = |it| format!("r'{}'", without(it, &["'"]));
const BIGQUERY_RAW: Form = |it| format!("r{}", escaped(it, "'"));
const TRIPLE: Form = |it| format!("'''{} '''", without(&it.replace('\\', r"\\"), &["'''"]));
const NUMBER: Form = |it| ["7", "7.7e7", "0x77", ".77"][it.len() % 4].into();
const DASHES: Form = |it| format!("--{}\n", without(it, &["\n", "\r"]));
const DASHES_TO_CR: Form = |it| format!("--{}\r", without(it, &["\n", "\r"]));
const DASHES_PAST_CR: Form = |it| format!("-- {}\n", without(it, &["\n"]));
const DASHES_CONTINUED: Form = |it| format!("--\\\n{} \n", without(it, &["\n", "\r"]));
const MINUS_MINUS: Form = |it| format!("7--{}", doubled(&without(it, &["\\"]), "'"));
const SLASHES: Form = |it| format!("//{}\n", without(it, &["\n", "\r"]));
const HASH: Form = |it| format!("#{}\n", without(it, &["\n", "\r"]));
const BLOCK: Form = |it| format!("/* {} */", without(it, &["*/"]));
const NESTED: Form = |it| format!("/* /* {0} */ {0} */", without(it, &["*/", "/*"]));
const EXECUTABLE: Form = |it| format!("/*! {} */", doubled(&without(it, &["\\"]), "'"));
const QUOTED_NAME: Form = |it| doubled(&name(it), "\"");
const TICKED_NAME: Form = |it| doubled(&name(it), "`");
const TICKED_ESCAPED_NAME: Form = |it| escaped(&name(it), "`");
const BRACKETED_NAME: Form = |it| format!("[{}]", name(it).replace(']', "]]"));
const SQLITE_NAME: Form = |it| format!("[{}]", without(&name(it), &["]"]));
const ARRAY: Form = |it| format!("array[{}]", doubled(&without(it, &["\\"]), "'"));
const OPERATOR: Form = |_| "a # b".into();

/// Each driver, once for each mode of its database.
fn dialects() -> Vec<(&'static str, Vec<Form>)> {
    let postgresql = [
        E_STRING,
        E_CONTINUED,
        DOLLARS,
        TAGGED,
        DASHES,
        DASHES_TO_CR,
        NESTED,
        QUOTED_NAME,
        ARRAY,
        OPERATOR,
    ];
    let mysql = [DASHES_PAST_CR, MINUS_MINUS, HASH, BLOCK, EXECUTABLE, TICKED_NAME];
    let sql_server = [PLAIN, NATIONAL, DASHES, DASHES_PAST_CR, NESTED, BRACKETED_NAME, OPERATOR];
    let h2 = [PLAIN, DOLLARS, DASHES_TO_CR, SLASHES, NESTED, QUOTED_NAME, TICKED_NAME];
    let spark = [ESCAPED, RAW, DASHES_TO_CR, DASHES_CONTINUED, NESTED, TICKED_NAME, ARRAY];
    let mut all = vec![
        (POSTGRESQL, [&postgresql[..], &[PLAIN]].concat()),
        (POSTGRESQL, [&postgresql[..], &[ESCAPED]].concat()),
        (SQL_SERVER, [&sql_server[..], &[QUOTED_NAME]].concat()),
        (SQL_SERVER, [&sql_server[..], &[DOUBLE]].concat()),
        (ORACLE, vec![PLAIN, NATIONAL, Q_STRING, DASHES, BLOCK, QUOTED_NAME]),
        (SQLITE, vec![PLAIN, DOUBLE, DASHES, DASHES_PAST_CR, BLOCK, SQLITE_NAME, TICKED_NAME]),
        (H2, [&h2[..], &[ARRAY]].concat()),
        (H2, [&h2[..], &[SQLITE_NAME]].concat()),
        (DB2, vec![PLAIN, NATIONAL, DASHES, DASHES_TO_CR, NESTED, QUOTED_NAME, ARRAY]),
        (SPARK, [&spark[..], &[DOUBLE_ESCAPED]].concat()),
        (
            BIGQUERY,
            vec![
                ESCAPED,
                DOUBLE_ESCAPED,
                BIGQUERY_RAW,
                TRIPLE,
                DASHES,
                HASH,
                BLOCK,
                TICKED_ESCAPED_NAME,
                ARRAY,
            ],
        ),
        (SNOWFLAKE, vec![ESCAPED, DOLLARS, DASHES, SLASHES, BLOCK, QUOTED_NAME, ARRAY]),
    ];
    for driver in [MYSQL, MARIADB] {
        let modes = [
            [ESCAPED, DOUBLE_ESCAPED],
            [PLAIN, DOUBLE],
            [ESCAPED, QUOTED_NAME],
            [PLAIN, QUOTED_NAME],
        ];
        all.extend(modes.map(|mode| (driver, [&mysql[..], &mode].concat())));
    }
    all.push((MARIADB, [&mysql[..], &[ESCAPED, QUOTED_NAME, BRACKETED_NAME]].concat()));
    all.iter_mut().for_each(|(_, forms)| forms.push(NUMBER));
    all
}

/// `Z` and `7` are the secret, among all that any dialect gives a meaning to.
fn text() -> impl Strategy<Value = String> {
    let parts = [
        "Z", " Z ", " Z ", "7", "'", "'", "\"", "`", "\\", "$$", "[", "]", "#", "--", "//", "/*",
        "*/", "\n", "\r", " ", "é", ",", ".",
    ];
    prop::collection::vec(select(parts.to_vec()), 0..6).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_secret_in_a_literal_or_a_comment_of_any_dialect_comes_out(
        items in prop::collection::vec((any::<prop::sample::Index>(), text()), 1..5),
        cut: prop::sample::Index,
    ) {
        for (driver, forms) in dialects() {
            let items: Vec<String> = items.iter().map(|(form, text)| form.get(&forms)(text)).collect();
            let whole = format!("select {} from t", items.join(", "));
            let cut = format!("{}{CUT}", &whole[..whole.floor_char_boundary(cut.index(whole.len()))]);
            for (sql, driver) in [(&whole, driver), (&whole, UNKNOWN), (&cut, driver), (&cut, UNKNOWN)] {
                let kept = masked(sql, driver);
                prop_assert!(!kept.contains(['Z', '7']), "{driver}: {sql:?} gives {kept:?}");
            }
        }
    }

    #[test]
    fn any_text_is_read_to_its_end(sql in "[qerN$'\"`\\\\#/*\\[\\]é…\n 1.-]{0,16}") {
        prop_assert!(masked(&sql, UNKNOWN).len() <= sql.len() + CUT.len());
    }
}

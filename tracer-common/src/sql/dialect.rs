//! The rules on which databases disagree about where a literal or a comment ends.

/// A set of the rules below.
pub type Rules = u16;

/// A backslash escapes a quote in a literal.
pub const BACKSLASH: Rules = 1;
/// And in a quoted name.
pub const BACKSLASH_IN_NAMES: Rules = 1 << 1;
/// `"text"` is a literal.
pub const DOUBLE_QUOTED_TEXT: Rules = 1 << 2;
/// `[a name]`
pub const BRACKETS: Rules = 1 << 3;
/// `` `a name` ``
pub const BACKTICKS: Rules = 1 << 4;
/// `# a comment`
pub const HASH_COMMENTS: Rules = 1 << 5;
/// `// a comment`
pub const SLASH_COMMENTS: Rules = 1 << 6;
/// `--x` is two minus signs.
pub const DASHES_NEED_SPACE: Rules = 1 << 7;
/// `$$text$$`
pub const DOLLARS: Rules = 1 << 8;
/// `$tag$text$tag$`
pub const DOLLAR_TAGS: Rules = 1 << 9;
/// `$1` is a parameter, and no amount of money.
pub const DOLLAR_PARAMETERS: Rules = 1 << 10;
/// `q'[text]'`
pub const Q_PREFIX: Rules = 1 << 11;
/// `E'text'` has escapes.
pub const E_PREFIX: Rules = 1 << 12;
/// `r'text'` has none.
pub const R_PREFIX: Rules = 1 << 13;
/// `'''text'''`
pub const TRIPLE_QUOTES: Rules = 1 << 14;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub certain: Rules,
    /// These depend on a mode or a release that we cannot see.
    pub possible: Rules,
}

/// What an author may have meant, even if the database will refuse it.
const HABITS: Rules = SLASH_COMMENTS | BACKTICKS | Q_PREFIX;

const fn dialect(certain: Rules, possible: Rules) -> Dialect {
    Dialect { certain, possible: (possible | HABITS) & !certain }
}

const UNKNOWN: Dialect = dialect(0, Rules::MAX);
const STANDARD: Dialect = dialect(0, 0);
const POSTGRESQL: Dialect =
    dialect(DOLLARS | DOLLAR_TAGS | DOLLAR_PARAMETERS | E_PREFIX, BACKSLASH);
const MYSQL: Dialect = dialect(
    BACKTICKS | HASH_COMMENTS,
    BACKSLASH | DOUBLE_QUOTED_TEXT | DASHES_NEED_SPACE | BRACKETS | DOLLARS | DOLLAR_TAGS,
);
const SQL_SERVER: Dialect = dialect(BRACKETS, DOUBLE_QUOTED_TEXT);
const ORACLE: Dialect = dialect(Q_PREFIX, 0);
const SQLITE: Dialect = dialect(BRACKETS | BACKTICKS | DOLLAR_PARAMETERS, DOUBLE_QUOTED_TEXT);
const H2: Dialect = dialect(BACKTICKS | SLASH_COMMENTS | DOLLARS | DOLLAR_PARAMETERS, BRACKETS);
const SNOWFLAKE: Dialect = dialect(BACKSLASH | SLASH_COMMENTS | DOLLARS | DOLLAR_PARAMETERS, 0);

/// By the packages of their drivers, or the schemes of their origins. Others, such as Spark's and BigQuery's, get every rule.
const DRIVERS: &[(&str, Dialect)] = &[
    ("org.postgresql.", POSTGRESQL),
    ("postgresql:", POSTGRESQL),
    ("com.mysql.", MYSQL),
    ("mysql:", MYSQL),
    ("org.mariadb.", MYSQL),
    ("com.microsoft.sqlserver.", SQL_SERVER),
    ("oracle.jdbc.", ORACLE),
    ("org.sqlite.", SQLITE),
    ("org.h2.", H2),
    ("org.hsqldb.", STANDARD),
    ("org.apache.derby.", STANDARD),
    // The same driver speaks to Informix.
    ("com.ibm.db2.", dialect(0, DOUBLE_QUOTED_TEXT)),
    ("net.snowflake.", SNOWFLAKE),
];

impl Dialect {
    /// By the name of a statement's class, or its origin.
    pub fn of(class: &str) -> Self {
        let known = DRIVERS.iter().find(|(package, _)| class.starts_with(package));
        known.map_or(UNKNOWN, |&(_, dialect)| dialect)
    }
}

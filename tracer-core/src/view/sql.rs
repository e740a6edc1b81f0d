//! Shortens a statement to its tables and its conditions.

use std::borrow::Cow;

/// A shorter one is read more easily as it was written.
const SHORT: usize = 48;

/// Where a word first stands outside any brackets. The statement has no literals left.
fn outermost(text: &str, word: &str) -> Option<usize> {
    let mut depth = 0;
    text.char_indices().find_map(|(at, character)| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        (depth == 0 && text.get(at..at + word.len())?.eq_ignore_ascii_case(word)).then_some(at)
    })
}

/// Hibernate's, as in `il1_0`.
fn is_generated(alias: &str) -> bool {
    let numbers = alias.trim_start_matches(|it: char| it.is_ascii_lowercase());
    let is_number = |it: &str| it.parse::<u8>().is_ok();
    numbers != alias && numbers.split_once('_').is_some_and(|it| is_number(it.0) && is_number(it.1))
}

fn without_aliases(text: &str) -> String {
    let words = Vec::from_iter(text.split(' '));
    let is_alias = |word: &&str| is_generated(word) && text.contains(&format!("{word}."));
    let mut aliases = words.iter().copied().filter(is_alias);
    match (aliases.next(), aliases.next()) {
        (Some(only), None) => {
            let rest = Vec::from_iter(words.into_iter().filter(|&word| word != only));
            rest.join(" ").replace(&format!("{only}."), "")
        }
        _ => text.to_owned(),
    }
}

pub fn short(statement: &str) -> Cow<'_, str> {
    let starts = |word: &str| outermost(statement, word) == Some(0);
    let find = |word| outermost(statement, word);
    let left_out = match () {
        _ if statement.len() <= SHORT => None,
        _ if starts("select ") => find(" from ").map(|end| ("select".len(), end)),
        _ if starts("update ") => {
            find(" set ").map(|at| (at + " set".len(), find(" where ").unwrap_or(statement.len())))
        }
        _ if starts("insert ") => {
            statement.find(" (").map(|at| (at, find(" select ").unwrap_or(statement.len())))
        }
        _ => None,
    };
    let Some((from, to)) = left_out.filter(|(from, to)| from < to) else { return statement.into() };
    let is_list = statement[from..to].contains(',');
    let gap = if is_list { " …" } else { &statement[from..to] };
    without_aliases(&[&statement[..from], gap, &statement[to..]].concat()).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_statement_keeps_its_tables_and_conditions() {
        for (statement, short) in [
            ("select a, b from t", "select a, b from t"),
            (
                "select l1_0.id,l1_0.cents from invoice_lines l1_0 where l1_0.invoice_id=?",
                "select … from invoice_lines where invoice_id=?",
            ),
            (
                "SELECT a, (select max(b) from u), é FROM t1_0 join pets p1_0 on p1_0.id=?",
                "SELECT … FROM t1_0 join pets on id=?",
            ),
            (
                "select o1_0.id,p1_0.id from owners o1_0 join pets p1_0 on o1_0.id=p1_0.owner",
                "select … from owners o1_0 join pets p1_0 on o1_0.id=p1_0.owner",
            ),
            (
                "update owners set address=?,city=?,name=? where id=?",
                "update owners set … where id=?",
            ),
            ("insert into owners (address,city,name) values (?,?,?)", "insert into owners …"),
            (
                "select pg_sleep(?), current_timestamp, current_user",
                "select pg_sleep(?), current_timestamp, current_user",
            ),
        ] {
            assert_eq!(super::short(statement), short);
        }
    }
}

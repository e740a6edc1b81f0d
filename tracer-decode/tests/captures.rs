//! Replays what real agents sent, from the programs in `tests/apps/usercheck` and one like them.
//!
//! To capture anew, trace one process with `RUST_LOG=replay=trace ajaxtrace --verbose`, and keep
//! what follows `replay] ` on each line of stderr.

use tracer_core::{
    assemble::Assembler,
    model::{
        event::{End, Process, ProcessId, Record},
        flow::Visit,
        function::Kind,
    },
};
use tracer_decode::{
    Now,
    replay::{Input, replay},
};

fn inputs(name: &str) -> Vec<(Now, Input)> {
    let text = std::fs::read_to_string(format!("tests/captures/{name}.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The program's own calls, its requests and its reads of files, indented. Siblings of one name are summed.
fn outline(records: Vec<Record>) -> String {
    let mut assembler = Assembler::default();
    assembler.push(Record::Process(Process { id: ProcessId(1), ..Process::default() }));
    records.into_iter().for_each(|record| assembler.push(record));
    assembler.finish();
    let (mut lines, mut depth) = (Vec::<(String, u64)>::new(), 0);
    for flow in assembler.take_flows() {
        flow.walk(|visit| {
            let (Visit::Enter(index) | Visit::Leave(index)) = visit;
            let (call, catalog) = (&flow.calls[index], &assembler.catalog);
            let (kind, name) = (catalog[call.function].kind, call.name(catalog));
            if !matches!(kind, Kind::Js | Kind::Java | Kind::Script | Kind::Http)
                && name != "openat"
            {
                return;
            }
            if let Visit::Leave(_) = visit {
                return depth -= 2;
            }
            let status = call.http().and_then(|http| http.status).map(|it| format!(" {it}"));
            let end =
                if call.end == End::Return { String::new() } else { format!(" {:?}", call.end) };
            let name = name.replace("com.example.usercheck.", "");
            let line = format!("{:depth$}{name}{}{end}", "", status.unwrap_or_default());
            match lines.last_mut().filter(|last| last.0 == line) {
                Some(last) => last.1 += call.count,
                None => lines.push((line, call.count)),
            }
            depth += 2;
        });
    }
    let line = |(line, count)| {
        if count == 1 { format!("{line}\n") } else { format!("{line} ×{count}\n") }
    };
    lines.into_iter().map(line).collect()
}

#[test]
fn a_jvm_with_its_syscalls() {
    let request = |target| {
        format!(
            "GET /validate?{target} 200\n  ValidationServlet.doGet\n    UserStore.contains\n      \
             openat\n      UserStore.normalize ×240\n"
        )
    };
    let expected = request("id=duke&password=***") + &request("id=tux");
    assert_eq!(outline(replay(inputs("jvm"))), expected);
}

#[test]
fn a_launched_node() {
    let expected = "\
(top level)
  check
    GET /validate?id=duke&token=*** 200
    square ×1000
  show
";
    assert_eq!(outline(replay(inputs("node"))), expected);
}

#[test]
fn an_attached_node_whose_callbacks_are_tied_here() {
    let expected = "\
validate
  check
    square ×1000
    (anonymous)
      GET /validate?id=duke&token=*** 200
        onReply
        show
";
    assert_eq!(outline(replay(inputs("attached-node"))), expected);
}

#[test]
fn a_firefox_whose_parent_process_has_the_requests() {
    let expected = "\
GET / 200
  GET /validate.js 200
  (script)
type
  validateUserId
    GET /validate?id=duke 200
      showResult
";
    assert_eq!(outline(replay(inputs("firefox"))), expected);
}

#[test]
fn whichever_input_is_lost_the_rest_decodes_and_no_secret_comes_out() {
    for name in ["jvm", "node", "attached-node", "firefox"] {
        for lost in 1..inputs(name).len() {
            let mut inputs = inputs(name);
            inputs[lost].1 = Input::Gap;
            let records = replay(inputs);
            assert!(!format!("{records:?}").contains("hunter2"), "{name} {lost}");
            assert!(!outline(records).is_empty(), "{name} {lost}");
        }
    }
}

//! The commands, on a real recording.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use anyhow::Result;
use serde_json::Value;
use testbed::{
    paths,
    program::{Program, Signal},
    server::{Container, Server},
    tracer::{Finished, Tracer, ajaxtrace, js, jvm, live},
};

use crate::*;

fn three_requests() -> Result<Finished> {
    let server = Server::truth(Container::Tomcat10, 17, &[])?;
    let mut node = Program::node(20, &[], "client.js")?;
    node.ask(&format!("run keptAlive {}/many?n=1 50 1", server.origin()))?;
    let tracer = Tracer::start(&[&js(&node), &jvm(&server.program), "--syscalls"])?;
    for path in ["/many?n=5000", "/sleep?n=400", "/jitter"] {
        node.ask(&format!("run keptAlive {}{path} 1 1", server.origin()))?;
    }
    tracer.stop()
}

#[test]
fn a_recording_and_its_export_read_as_the_live_view_did() -> Result<()> {
    let done = three_requests()?;
    let [flow, report, why] = ["flow", "report", "why"].map(|it| done.read(&[it, "t.ajt"]));
    let findings = why?.split("There are only first").next().map(str::to_owned).unwrap();
    assert_eq!(format!("{}{}\n{findings}", flow?, report?), done.stdout);
    assert_eq!(
        done.read(&["export", "--format", "json", "t.ajt"])?,
        fs::read_to_string(done.folder().join("t.json"))?
    );
    for view in [
        &["flow"][..],
        &["flow", "--arrows"],
        &["report", "--sort", "calls"],
        &["requests"],
        &["info"],
    ] {
        assert_eq!(
            done.read(&[view, &["t.json"]].concat())?,
            done.read(&[view, &["t.ajt"]].concat())?,
            "{view:?}"
        );
    }
    assert_eq!(done.trace.schema, 1);
    let runtimes: Vec<_> = done
        .trace
        .processes
        .iter()
        .map(|process| (&process["runtime"], &process["probes"]))
        .collect();
    assert_eq!(
        runtimes,
        [(&"jvm".into(), &"jvm-agent".into()), (&"node".into(), &"v8-stubs".into())]
    );
    assert!(
        done.trace.processes.iter().all(|process| process["probe_cost_ns"].as_u64() > Some(10))
    );

    let json =
        |arguments: &[&str]| serde_json::from_str::<Value>(&done.read(arguments).unwrap()).unwrap();
    let requests = json(&["requests", "--json", "t.ajt"]);
    let slow = &requests["requests"][1];
    assert_eq!((&slow["url"], &slow["status"]), (&"/sleep?n=400".into(), &200.into()));
    let report = json(&["report", "--json", "--sort=calls", "t.ajt", "t.ajt", "t.json"]);
    assert_eq!(
        (&report["functions"][0]["calls"], &report["lost_events"]),
        (&15_000.into(), &0.into())
    );

    let filtered = |filter: &str| {
        Trace::parse(&done.read(&["export", "--format=json", filter, "t.ajt"]).unwrap()).unwrap()
    };
    for filter in ["--url=/sl*", "--slower-than=390ms", &format!("--request={}", slow["id"])] {
        assert_counts(
            &filtered(filter),
            &[("GET /sleep?n=400", 1), ("send", 1), ("pause", 1), ("step", 0)],
            filter,
        );
    }
    assert_counts(
        &filtered("-FTruthServlet.many"),
        &[("many", 1), ("step", 5000), ("service", 0)],
        "",
    );
    assert_counts(&filtered("-Nmany"), &[("many", 0), ("step", 0), ("service", 3)], "");
    assert_counts(&filtered("-Hmany"), &[("many", 0), ("step", 5000)], "");
    Ok(())
}

#[test]
fn record_prints_nothing_and_its_file_is_the_calling_users_alone() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    java.ask("counts 1")?;
    let folder = paths::scratch()?;
    let path = folder.path().join("t.ajt");
    fs::write(&path, "an earlier trace")?;
    let mut command = ajaxtrace();
    command
        .envs([("SUDO_UID", "1234"), ("SUDO_GID", "567")])
        .args(["record", &jvm(&java), JOBS, "-o"])
        .arg(&path);
    let mut tracer = live(&mut command)?;
    java.ask("counts 1")?;
    tracer.signal(Signal::TERM)?;
    assert!(tracer.wait()?.success());
    assert_eq!(tracer.stdout.text(), "");
    let info = ajaxtrace().args(["info", "--json"]).arg(&path).output()?.stdout;
    let info: serde_json::Value = serde_json::from_slice(&info)?;
    assert_eq!(info["counts"]["calls"], 1178);
    let stderr = tracer.stderr.text().replace(',', "");
    assert_has(&stderr, &format!("Traced {} events 0 lost.", info["events"]));
    assert!(!stderr.contains("no calls were traced"), "{stderr}");
    let file = fs::metadata(&path)?;
    assert_eq!((file.permissions().mode() & 0o777, file.uid(), file.gid()), (0o600, 1234, 567));
    Ok(())
}

#[test]
fn json_on_stdout_replaces_the_text_and_filters_apply_live() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    let mut tracer =
        live(ajaxtrace().args([&jvm(&java), JOBS, "--json", "-", "-D", "2", "--duration=3s"]))?;
    java.ask("counts 1")?;
    assert!(tracer.wait()?.success());
    assert_counts(&Trace::parse(&tracer.stdout.text())?, &[("add", 1000), ("fib", 1)], "");
    Ok(())
}

#[test]
fn list_and_doctor_say_what_can_be_traced() -> Result<()> {
    let java = Program::workloads(11, &[])?;
    let closed = Program::workloads(17, &["-XX:+DisableAttachMechanism"])?;
    let node = Program::node(26, &[], "calls.js")?;
    let list = String::from_utf8(ajaxtrace().arg("list").output()?.stdout)?;
    assert_has(&list, &format!("ajaxtrace --jvm-pid {}", java.pid()));
    assert_has(&list, &format!("ajaxtrace --js-pid {}", node.pid()));
    assert_has(&list, "cannot: it was started with -XX:+DisableAttachMechanism");

    let doctor = |pid: u32| ajaxtrace().args(["doctor", &pid.to_string()]).output().unwrap();
    assert!(doctor(java.pid()).status.success() && doctor(node.pid()).status.success());
    let refused = doctor(closed.pid());
    assert_eq!(refused.status.code(), Some(1));
    assert_has(&String::from_utf8(refused.stdout)?, "help: restart it without that flag");
    assert_eq!(java.stderr.text() + &node.stderr.text(), "");
    Ok(())
}

#[test]
fn wrong_usage_is_exit_2_and_a_wrong_file_exit_1() -> Result<()> {
    let wrong = [
        &[][..],
        &["--syscalls"],
        &["--js-pid=x"],
        &["record", "--js-pid=1"],
        &["flow"],
        &["report", "-t5", "f"],
    ];
    for arguments in wrong {
        assert_eq!(ajaxtrace().args(arguments).output()?.status.code(), Some(2), "{arguments:?}");
    }
    for (file, cause) in [
        ("/etc/passwd", "is not an ajaxtrace recording"),
        ("/dev/null", "is empty"),
        ("/missing", "No such file"),
        ("/tmp", "Is a directory"),
    ] {
        let output = ajaxtrace().args(["report", file]).output()?;
        let stderr = String::from_utf8(output.stderr)?;
        assert_eq!((output.status.code(), stderr.lines().count()), (Some(1), 1));
        assert_has(&stderr, &format!("error: cannot read {file}: "));
        assert_has(&stderr, cause);
    }
    Ok(())
}

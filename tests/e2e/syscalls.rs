use std::fs;

use anyhow::Result;
use testbed::{
    program::Program,
    server::{Container, Server},
    tracer::{Tracer, js, jvm},
};

use crate::{
    linking::{Pair, assert_all_linked, assert_no_mixing},
    *,
};

fn syscalls_of<'a>(trace: &'a Trace, call: &Call, name: &str) -> Vec<&'a Call> {
    trace
        .children(call)
        .into_iter()
        .filter(|child| child.kind == "syscall" && child.name == name)
        .collect()
}

#[test]
fn a_file_read_appears_under_the_java_method_that_made_it() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 25, &[])?;
    // On a mount of its own, which the path must cross.
    let file = tempfile::NamedTempFile::new_in("/dev/shm")?;
    fs::write(&file, "duke\n")?;
    let path = file.path().to_str().unwrap();
    server.get(&format!("/read?path={path}"))?;
    server.get("/read?path=/missing")?;

    let tracer = Tracer::start(&[&jvm(&server.program), "--syscalls", "--full"])?;
    server.get(&format!("/read?path={path}"))?;
    server.get("/read?path=/missing")?;
    let done = tracer.stop()?;
    let trace = &done.trace;
    let [found, missing] = trace.named("TruthServlet.read")[..] else { panic!("{}", done.stdout) };
    let [read] = syscalls_of(trace, found, "read")[..] else { panic!("{}", done.stdout) };
    assert_eq!((read.detail.as_deref(), read.result, read.tid), (Some(path), Some(5), found.tid));
    assert_eq!(syscalls_of(trace, found, "close")[0].detail.as_deref(), Some(path));
    assert_times_add_up(trace, found);

    let failed = syscalls_of(trace, missing, "openat")[0];
    assert_eq!((failed.result, failed.errno.as_deref()), (Some(-2), Some("ENOENT")));
    assert_has(&done.stdout, &format!("read({path}) = 5"));
    assert_has(&done.stdout, "openat(/missing) = ENOENT");
    assert_has(&done.stdout, &format!("write(127.0.0.1:{}->127.0.0.1:", server.port));
    Ok(())
}

#[test]
fn under_load_each_syscall_lands_in_its_own_request() -> Result<()> {
    let server = Server::truth(Container::Jetty11, 17, &[])?;
    let tracer = Tracer::start(&[&jvm(&server.program), "--syscalls"])?;
    std::thread::scope(|scope| {
        for lane in 0..16 {
            let port = server.port;
            scope.spawn(move || {
                (0..50).for_each(|n| {
                    let reply = testbed::server::get(port, &format!("/read?path=/no/{lane}/{n}"));
                    assert_has(&reply.unwrap(), "HTTP/1.1");
                })
            });
        }
    });
    let done = tracer.stop()?;
    let trace = &done.trace;
    let opens: Vec<_> = trace
        .calls
        .iter()
        .filter(|call| call.detail.as_ref().is_some_and(|path| path.starts_with("/no/")))
        .collect();
    let has_none = |read: &&Call| read.kind == "java" && trace.children(read).is_empty();
    let missed: Vec<_> = trace.named("read").into_iter().filter(has_none).collect();
    assert_eq!(opens.len(), 800, "{missed:?}\n{}", done.stderr);
    for open in opens {
        let callers: Vec<_> = trace.lineage(open).skip(1).collect();
        assert_eq!(
            names(callers.clone()),
            ["read", "service", &format!("GET /read?path={}", open.detail.as_ref().unwrap())]
        );
    }
    Ok(())
}

#[test]
fn what_happens_beneath_a_muted_call_gets_the_right_parent() -> Result<()> {
    let mut java = Program::workloads(21, &[])?;
    java.ask("rare 300000")?;
    let tracer = Tracer::start(&[&jvm(&java), JOBS, "--syscalls"])?;
    java.ask("rare 50000")?;
    let trace = tracer.stop()?.trace;
    assert_counts(&trace, &[("mostlyTiny", 50_000), ("look", 50_000), ("fib", 1)], "");
    assert!(trace.named("look").len() < 5000);
    let looked = trace
        .calls
        .iter()
        .find(|call| call.detail.as_deref() == Some("/nonexistent/rare"))
        .unwrap();
    assert_eq!(names(trace.lineage(looked).skip(1)), ["look", "mostlyTiny", "rare"]);
    assert_eq!(names(trace.lineage(trace.only("fib"))), ["fib", "mostlyTiny", "rare"]);
    assert_times_add_up(&trace, trace.only("rare"));
    Ok(())
}

#[test]
fn a_call_that_is_unmuted_after_its_syscall_counts_once_beside_its_callers_earlier_calls()
-> Result<()> {
    let mut java = Program::workloads(21, &[])?;
    java.ask("strayLast 300000")?;
    let tracer = Tracer::start(&[&jvm(&java), JOBS, "--syscalls"])?;
    java.ask("strayLast 50000")?;
    let trace = tracer.stop()?.trace;
    assert_counts(&trace, &[("maybe", 50_006), ("mostlyTiny", 50_001), ("look", 50_001)], "");
    let is_looked = |call: &&Call| call.detail.as_deref() == Some("/nonexistent/rare");
    let looked = trace.calls.iter().find(is_looked).unwrap();
    let ids = |call, skipped| Vec::from_iter(trace.lineage(call).skip(skipped).map(|it| it.id));
    assert_eq!(ids(looked, 2), ids(trace.only("fib"), 1));
    assert_times_add_up(&trace, trace.only("strayLast"));
    Ok(())
}

#[test]
fn nodes_syscalls_appear_under_the_function_that_made_them() -> Result<()> {
    let mut node = Program::node(22, &[], "calls.js")?;
    let tracer = Tracer::start(&[&js(&node), "--syscalls"])?;
    let length: i64 = node.ask("readFile /etc/passwd")?.parse()?;
    let trace = tracer.stop()?.trace;
    let read = syscalls_of(&trace, trace.only("readFile"), "read")[0];
    assert_eq!((read.detail.as_deref(), read.result), (Some("/etc/passwd"), Some(length)));
    Ok(())
}

#[test]
fn virtual_threads_that_sleep_between_calls_keep_their_own_syscalls() -> Result<()> {
    for jdk in [21, 25] {
        let mut pair =
            Pair::with(24, Server::truth(Container::Tomcat11, jdk, &["-Dvirtual=true"])?)?;
        let tracer = pair.trace(&["--syscalls"])?;
        pair.run("keptAlive", "/readOwn", 300, 32)?;
        let done = tracer.stop()?;
        assert_all_linked(&done, 300, "socket");
        for request in done.trace.requests() {
            let path = format!("/no/such/job/{}", assert_no_mixing(&done.trace, request));
            let calls = done.trace.subtree(request);
            let opened = calls
                .iter()
                .filter(|call| call.detail.as_ref().is_some_and(|it| it.starts_with("/no/")));
            let found = opened
                .map(|call| (call.detail.clone(), done.trace.parent(call).unwrap().is("read")));
            assert_eq!(found.collect::<Vec<_>>(), vec![(Some(path), true); 3], "JDK {jdk}");
        }
    }
    Ok(())
}

#[test]
fn without_the_flag_no_syscall_probe_is_attached() -> Result<()> {
    let java = Program::workloads(17, &[])?;
    for (flags, expected) in [(&[][..], 0), (&["--syscalls"], 2)] {
        let tracer = Tracer::start(&[&[&*jvm(&java)], flags].concat())?;
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", tracer.program.pid()))?;
        let about = descriptors.flatten().filter_map(|entry| fs::read_to_string(entry.path()).ok());
        assert_eq!(
            about.filter(|about| about.contains("link_type:\traw_tracepoint")).count(),
            expected
        );
        tracer.stop()?;
    }
    Ok(())
}

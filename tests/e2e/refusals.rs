//! A refusal is exit 1, a cause and a remedy, no `Tracing` line, and a target that is as it was.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::Command,
};

use anyhow::Result;
use testbed::{
    fixtures, install, paths,
    program::{Program, Signal, eventually, workloads_on},
    tracer::{Tracer, ajaxtrace, js, jvm},
};

use crate::*;

const NOBODY: u32 = 65534;

fn assert_command_refused(command: &mut Command, cause: &str) {
    let output = command.arg("--duration=1s").output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]), "{stderr}");
    let [error, help] = stderr.lines().collect::<Vec<_>>()[..] else { panic!("{stderr}") };
    assert!(
        error.starts_with("error: ") && error.contains(cause) && help.starts_with("  help: "),
        "{stderr}"
    );
}

pub fn assert_refused(arguments: &[&str], cause: &str) {
    assert_command_refused(ajaxtrace().args(arguments), cause);
}

fn assert_traced(java: &mut Program, pid: u32) -> Result<()> {
    let tracer = Tracer::start(&[&format!("--jvm-pid={pid}"), JOBS, "--syscalls"])?;
    let took = java.time("nap 50")?;
    let trace = tracer.stop()?.trace;
    let sleep = trace.calls.iter().find(|it| it.name == "sleep").unwrap();
    assert_is_50_ms(sleep.inclusive_ns, took);
    assert!(
        trace
            .children(sleep)
            .iter()
            .any(|call| call.name == "futex" && call.inclusive_ns > 45 * MILLISECOND)
    );
    Ok(())
}

#[test]
fn a_wrong_pid_or_kind_of_process_is_refused_before_any_target_is_touched() -> Result<()> {
    let mut sleeper = Program::start(Command::new("sleep").arg("100"))?;
    let mut java = Program::workloads(17, &[])?;
    let mut node = Program::node(20, &[], "calls.js")?;
    let folder = paths::scratch()?;
    let old = folder.path().join("t.json");
    fs::write(&old, "an earlier trace")?;

    assert_refused(&["--jvm-pid=2147483647"], "there is no process with pid 2147483647");
    let neither = format!("sleep (pid {}): it is neither Node nor a JVM", sleeper.pid());
    assert_refused(
        &[&jvm(&java), &js(&node), &js(&sleeper), "--json", old.to_str().unwrap()],
        &neither,
    );
    assert_refused(&[&jvm(&sleeper)], &neither);
    assert_refused(&[&js(&java)], "it is a JVM, not Node");
    let output = ajaxtrace().arg(jvm(&node)).output()?;
    assert_has(&String::from_utf8(output.stderr)?, &format!("help: use --js-pid {}", node.pid()));
    node.signal(Signal::STOP)?;
    let status = format!("/proc/{}/status", node.pid());
    eventually("it to stop", || fs::read_to_string(&status).ok()?.find("(stopped)"))?;
    assert_refused(&[&js(&node)], "it is stopped");
    node.signal(Signal::CONT)?;

    assert!(sleeper.is_running() && java.is_running() && node.is_running());
    assert_eq!(java.stderr.text() + &node.stderr.text(), "");
    assert_eq!(
        (fs::read_to_string(old)?.as_str(), fs::read_dir(&folder)?.count()),
        ("an earlier trace", 1)
    );
    Ok(())
}

#[test]
fn without_privileges_it_says_to_use_sudo() -> Result<()> {
    let java = Program::workloads(17, &[])?;
    let folder = paths::scratch()?;
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
    copy_program(&paths::ajaxtrace("debug"), folder.path())?;
    let mut command = Command::new(folder.path().join("ajaxtrace"));
    assert_command_refused(
        command.uid(NOBODY).gid(NOBODY).arg(jvm(&java)),
        "tracing needs root privileges",
    );
    Ok(())
}

#[test]
fn a_jvm_that_forbids_attaching_is_refused_without_a_signal() -> Result<()> {
    for (jdk, flag) in [
        (8, "-XX:+DisableAttachMechanism"),
        (25, "-XX:+DisableAttachMechanism"),
        (21, "-XX:-EnableDynamicAgentLoading"),
    ] {
        let mut command = Command::new(fixtures::jdk_tool(jdk, "java"));
        let mut java = Program::ready(workloads_on(command.env("JAVA_TOOL_OPTIONS", flag)))?;
        assert_refused(&[&jvm(&java)], flag);
        java.ask("counts 1")?;
        assert_eq!(java.stdout.text(), "ready\ndone 499555\n");
    }
    Ok(())
}

#[test]
fn a_jvm_with_xrs_is_traced_while_it_has_its_socket() -> Result<()> {
    let mut java = Program::workloads(17, &["-Xrs"])?;
    let pid = java.pid();
    assert_traced(&mut java, pid)?;
    fs::remove_file(format!("/tmp/.java_pid{pid}"))?;
    assert_refused(&[&jvm(&java)], "-Xrs");
    assert!(java.is_running());
    Ok(())
}

#[test]
fn targets_in_their_first_milliseconds_survive() -> Result<()> {
    for (jdk, major) in [(8, 20), (17, 24), (25, 26)] {
        let mut java =
            Program::start(workloads_on(&mut Command::new(fixtures::jdk_tool(jdk, "java"))))?;
        let pid = java.pid();
        assert_traced(&mut java, pid)?;
        assert!(!java.stdout.text().contains("thread dump"));

        let mut node =
            Program::start(Command::new(fixtures::node(major)).arg(paths::app("node/calls.js")))?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("counts 1")?;
        assert_counts(&tracer.stop()?.trace, &[("add", 1000)], major);
    }
    Ok(())
}

#[test]
fn a_node_that_forbids_debuggers_or_cannot_take_probes_is_left_alone() -> Result<()> {
    // A title takes the place of the arguments, so that the flag cannot be read.
    for (flag, title, cause) in [
        ("--disable-sigusr1", "", "it was started with --disable-sigusr1"),
        ("--disable-sigusr1", "--title=service", "it takes no debugger"),
        ("--no-addons", "", "it was started with --no-addons"),
        ("--permission", "", "it was started with --permission"),
        ("--permission", "--title=service", "it has no inspector"),
    ] {
        let reads = if flag == "--permission" { "--allow-fs-read=*" } else { "" };
        let flags: Vec<_> = [flag, reads, title].into_iter().filter(|it| !it.is_empty()).collect();
        let mut node = Program::node(24, &flags, "calls.js")?;
        if cause == "it has no inspector" {
            node.ask("handleSignal")?;
        }
        assert_refused(&[&js(&node)], cause);
        assert_eq!([node.ask("counts 1")?, node.stderr.text()], ["999055", ""]);
    }
    Ok(())
}

#[test]
fn a_node_whose_v8_does_not_fit_is_refused_and_can_be_launched_instead() -> Result<()> {
    let copy = crate::node::copy_of_node()?;
    let (node, script) = (copy.path().join("bin/node"), paths::app("node/calls.js"));
    let mut objcopy = Command::new("objcopy");
    objcopy.arg("--strip-symbol=v8dbg_off_fp_function");
    install::run(objcopy.arg(copy.path().join("lib/libnode.so.127")))?;
    let running = Program::ready(Command::new(&node).arg(&script))?;
    assert_refused(&[&js(&running)], "it has no v8dbg_off_fp_function");
    assert_has(
        &String::from_utf8(ajaxtrace().arg(js(&running)).output()?.stderr)?,
        "ajaxtrace -- ",
    );
    assert_eq!(running.stderr.text(), "");

    let words = [node, script].map(|path| path.display().to_string());
    let mut tracer = Tracer::launch(&mut ajaxtrace(), &words, &[])?;
    tracer.program.ask("counts 1")?;
    tracer.program.close_stdin();
    assert_counts(&tracer.wait()?.trace, &[("add", 1000)], "");
    Ok(())
}

/// Neither Debian nor conda-forge has such a JVM, so a library stands in under musl's name.
#[test]
fn a_jvm_on_musl_is_refused() -> Result<()> {
    let folder = paths::scratch()?;
    let loader = folder.path().join("ld-musl-x86_64.so.1");
    fs::copy("/usr/lib/x86_64-linux-gnu/libutil.so.1", &loader)?;
    let mut java = Command::new(fixtures::jdk_tool(21, "java"));
    let mut java = Program::ready(workloads_on(java.env("LD_PRELOAD", loader)))?;
    assert_refused(&[&jvm(&java)], "it runs on musl");
    assert_eq!(java.ask("counts 1")?, "499555");
    Ok(())
}

#[test]
fn a_second_ajaxtrace_is_refused_and_the_first_goes_on() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    let node = Program::node(20, &[], "calls.js")?;
    let first = Tracer::start(&[&jvm(&java), &js(&node), JOBS])?;
    assert_refused(&[&jvm(&java)], "another ajaxtrace is tracing it");
    assert_refused(&[&js(&node)], "another ajaxtrace is tracing it");
    java.ask("counts 1")?;
    assert_counts(&first.stop()?.trace, &[("add", 1000)], "");
    Ok(())
}

/// Runs a program as nobody, in namespaces of its own, with these options on each temporary folder.
/// It finds `runtime` at `/mnt/runtime`, and a copy of `files` at `/mnt/files`.
fn contained(
    mounts: [&str; 3],
    runtime: &Path,
    files: &Path,
    words: &str,
) -> Result<(Program, u32)> {
    fixtures::debian(&["iproute2"]);
    let script = format!(
        "mount -t tmpfs tmpfs /mnt; cp -r \"$0\" /mnt/files; chmod -R a+rX /mnt
        mkdir /mnt/runtime; mount --bind \"$1\" /mnt/runtime; ip link set lo up
        mount -t tmpfs -o {} tmpfs /tmp; mount -t tmpfs -o {} tmpfs /var/tmp; mount -t tmpfs -o {} tmpfs /dev/shm; cd /
        exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --pdeathsig=KILL {words}",
        mounts[0], mounts[1], mounts[2]
    );
    let namespaces = "--mount --pid --net --time --monotonic=5000 --mount-proc --fork --kill-child";
    let mut command = Command::new("unshare");
    command.args(namespaces.split(' ')).args(["sh", "-ec", &script]).args([files, runtime]);
    let program = Program::ready(&mut command)?;
    let pid = program.only_child()?;
    Ok((program, pid))
}

fn contained_jvm(mounts: [&str; 3]) -> Result<(Program, u32)> {
    let words = format!("{} -cp /mnt/files workloads.Main", fixtures::system_java().display());
    contained(mounts, &install::system_jdk()?, &fixtures::workloads(), &words)
}

#[test]
fn another_users_node_in_its_own_namespaces_is_traced_by_its_host_pid() -> Result<()> {
    let (home, words) = (
        fixtures::node_home(22),
        "env OPENSSL_CONF=/dev/null /mnt/runtime/bin/node /mnt/files/calls.js",
    );
    let (mut node, pid) = contained(["noexec", "ro", "ro"], &home, &paths::app("node"), words)?;
    let tracer = Tracer::start(&[&format!("--js-pid={pid}"), "--syscalls"])?;
    node.ask("counts 1")?;
    let (took, timed) = (node.time("nap 50")?, node.time("timed 50")?);
    let trace = tracer.stop()?.trace;
    assert_counts(&trace, &[("add", 1000)], "");
    assert_is_50_ms(trace.named("sleep")[0].inclusive_ns, took);
    assert!(trace.subtree(trace.named("sleep")[0]).iter().any(|call| call.name == "futex"));
    assert!(
        trace.only("work").start_ns.abs_diff(trace.only("timed").start_ns)
            < timed - 49 * MILLISECOND
    );
    assert_eq!(node.ask("inspector")?, "closed");
    assert_eq!(fs::read_dir(format!("/proc/{pid}/root/tmp"))?.count(), 0);
    Ok(())
}

#[test]
fn another_users_jvm_in_its_own_namespaces_is_traced_by_its_host_pid() -> Result<()> {
    for mounts in [["rw", "rw", "rw"], ["noexec", "rw", "noexec"]] {
        let (mut java, pid) = contained_jvm(mounts)?;
        assert_traced(&mut java, pid)?;
        let left = ["tmp", "var/tmp"]
            .iter()
            .flat_map(|folder| fs::read_dir(format!("/proc/{pid}/root/{folder}")).unwrap());
        let mut left: Vec<_> = left.map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, [".java_pid1", "hsperfdata_nobody"]);
    }
    for (mounts, cause) in [
        (["ro", "rw", "rw"], "/tmp is mounted read-only"),
        (["noexec", "ro", "noexec"], "/tmp is mounted noexec"),
    ] {
        let (mut java, pid) = contained_jvm(mounts)?;
        assert_refused(&[&format!("--jvm-pid={pid}")], cause);
        assert_eq!(java.ask("counts 1")?, "499555");
    }
    Ok(())
}

//! A launched program behaves as it does untraced.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use anyhow::Result;
use tempfile::TempDir;
use testbed::{
    fixtures, install, paths,
    program::{Program, Signal, eventually},
    tracer::{Tracer, ajaxtrace, js, live},
};

use crate::{
    launch::{app, launched, runtime},
    *,
};

fn project(files: &[(&str, &str)]) -> Result<TempDir> {
    let folder = paths::scratch()?;
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755))?;
    files.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
    Ok(folder)
}

struct Compared {
    stdout: String,
    /// The launched run's.
    stderr: String,
    trace: Trace,
}

/// Runs a command plain and launched. It must succeed, and print the same.
fn compare(folder: &Path, program: &[String], arguments: &[&str]) -> Result<Compared> {
    let run = |command: &mut Command| {
        let output = command.args(&program[1..]).args(arguments).current_dir(folder).output()?;
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        assert!(output.status.success(), "{command:?}: {stderr:?}");
        anyhow::Ok((stdout?, stderr?))
    };
    let (plain, _) = run(&mut Command::new(&program[0]))?;
    let flags = ["record", "-o", "t.ajt", "--json", "t.json", "--", &program[0]];
    let (stdout, stderr) = run(ajaxtrace().args(flags))?;
    assert_eq!(stdout, plain, "{program:?} {arguments:?}: {stderr}");
    Ok(Compared { stdout, stderr, trace: Trace::read(&folder.join("t.json"))? })
}

/// A Node that any user can run, wherever the tools are.
fn node_for_all(folder: &Path) -> Result<String> {
    let home = folder.join("node");
    fs::create_dir_all(home.join("lib"))?;
    let copy = "cp -a \"$0/bin\" \"$1\" && cp -a \"$0\"/lib/*.so* \"$1/lib\"";
    install::run(Command::new("sh").args(["-c", copy]).arg(fixtures::node_home(24)).arg(&home))?;
    Ok(home.join("bin/node").display().to_string())
}

#[test]
fn what_cannot_load_the_agent_runs_untraced_and_is_named() -> Result<()> {
    let spawner = "const [file, ...args] = process.argv.slice(2);
        const options = file === 'other' ? { uid: 65534, gid: 65534 } : {};
        require('child_process').spawnSync(options.uid ? process.execPath : file, args, { ...options, stdio: 'inherit' });";
    let job = "setTimeout(function job() { console.log(42); }, 200)";
    let folder = project(&[("job.js", job), ("spawn.js", spawner)])?;
    let node = format!("OPENSSL_CONF=/dev/null {}", node_for_all(folder.path())?);
    let (own, deno) = (fixtures::node(24).display().to_string(), runtime("deno").join(" "));
    let hidden = format!("unshare -m sh -c 'mount -t tmpfs none /run && exec {own} job.js'");
    let confined = format!("{own} --permission --allow-fs-read=$PWD job.js");
    for (line, cause) in [
        (format!("{node} spawn.js other job.js"), "runs as another user"),
        (format!("setpriv --reuid=65534 env {node} job.js"), "runs as another user"),
        (confined.clone(), "permission model"),
        (format!("echo '{confined}' | (. /dev/stdin)"), "permission model"),
        (hidden, "in a sandbox"),
        (format!("NODE_OPTIONS=--no-warnings {own} job.js"), "NODE_OPTIONS=\"$NODE_OPTIONS"),
        (format!("{deno} job.js"), "Deno gets the agent only"),
    ] {
        let done = compare(folder.path(), &["sh".into()], &["-c", &line])?;
        assert_eq!((&*done.stdout, done.trace.count("job")), ("42\n", 0), "{line}");
        assert_has(&done.stderr, cause);
        assert_eq!(done.trace.skipped.len(), 1, "{line}: {}", done.stderr);
    }

    // A Node's child gets the agent, whatever options it is given, unless they would kill it.
    let spawns = "const run = (...flags) => require('child_process').spawnSync(process.execPath, [...flags, 'job.js'],
            { env: { NODE_OPTIONS: '--no-warnings' }, stdio: 'inherit' });
        run(); run('--permission', `--allow-fs-read=${process.cwd()}`);";
    fs::write(folder.path().join("both.js"), spawns)?;
    let done = compare(folder.path(), &runtime("node"), &["both.js"])?;
    assert_eq!((&*done.stdout, done.trace.count("job")), ("42\n42\n", 1));
    assert_has(&done.stderr, "permission model");
    Ok(())
}

#[test]
fn a_child_starts_when_ajaxtrace_and_its_cache_are_gone() -> Result<()> {
    let cache = paths::scratch()?;
    let line = format!("read line; {} -p '\"done \" + 42'", fixtures::node(24).display());
    let mut tracer =
        live(ajaxtrace().env("XDG_CACHE_HOME", cache.path()).args(["--", "sh", "-c", &line]))?;
    eventually("the shell", || tracer.only_child().ok())?;
    tracer.signal(Signal::KILL)?;
    cache.close()?;
    assert_eq!(tracer.ask("go")?, "42");
    Ok(())
}

#[test]
fn a_stopped_ajaxtrace_does_not_hold_the_program_up() -> Result<()> {
    let main = "process.stdin.on('data', () => console.log('done', require('./late.js'))); console.log('ready');";
    let folder = project(&[("main.js", main), ("late.js", "module.exports = 42;")])?;
    let script = folder.path().join("main.js").display().to_string();
    let mut tracer = Tracer::launch(ajaxtrace().arg("record"), &runtime("node"), &[&script])?;
    tracer.program.expect("ready")?;
    tracer.program.signal(Signal::STOP)?;
    assert_eq!(tracer.program.ask("go")?, "42");
    tracer.program.signal(Signal::CONT)?;
    tracer.program.stderr.find("warning: skipped the rest of a launched program")?;
    tracer.program.close_stdin();
    assert_has(&tracer.wait()?.stderr, "ajaxtrace was stopped or slow");
    Ok(())
}

#[test]
fn recursion_goes_as_deep_as_it_does_untraced() -> Result<()> {
    let deepest = "let depth = 0; function down() { depth++; down(); depth += 0; }
        try { down(); } catch (error) { console.log(error instanceof RangeError && depth); }";
    let in_worker = "new (require('worker_threads').Worker)(`${__dirname}/deepest.js`)";
    let folder = project(&[("deepest.js", deepest), ("worker.js", in_worker)])?;
    for (name, script) in [("node20", "deepest.js"), ("node26", "worker.js"), ("bun", "deepest.js")]
    {
        let script = folder.path().join(script).display().to_string();
        let plain = Command::new(&runtime(name)[0]).arg(&script).output()?.stdout;
        let done = launched(&[], name, &[&script])?;
        let [plain, traced] =
            [String::from_utf8(plain)?, done.stdout].map(|it| it.trim().parse::<u64>().unwrap());
        assert!(traced >= plain, "{name}: {traced} of {plain}");
        assert_eq!(done.trace.lost_events, 0, "{name}");
    }
    Ok(())
}

#[test]
fn buns_tail_calls_take_no_stack() -> Result<()> {
    let source = "const isEven = (n) => n === 0 || isOdd(n - 1);
        function isOdd(n) { if (n === 0) return false; return isEven(n - 1); }
        const counter = { count(n, then) { return n ? this.count(n - 1, then) : then(n); } };
        function fails() { throw new Error('inner'); }
        function guarded(n) { if (n) return [guarded(n - 1)][0]; try { return fails(); } catch (error) { return error.message; } }
        console.log(isEven(120000), counter.count(100000, (n) => n + 1), guarded(600));";
    let done = compare(project(&[("tail.mjs", source)])?.path(), &runtime("bun"), &["tail.mjs"])?;
    assert_eq!(done.stdout, "true 1 inner\n");
    assert_counts(&done.trace, &[("isEven", 60_001), ("isOdd", 60_000), ("count", 100_001)], "");
    Ok(())
}

#[test]
fn bun_keeps_its_plugins_its_errors_its_order_and_its_subcommands() -> Result<()> {
    let main = "import './first.mjs'; import './second.cjs'; import text from './text.js' with { type: 'text' };
        Bun.plugin({ name: 'own', setup(build) { build.onLoad({ filter: /own\\.ts$/ }, () => ({ contents: 'export default 2', loader: 'js' })); } });
        console.log((await import('./own')).default, (await import('./la' + 'te')).late(), text, process.execArgv);
        await import('./broken.js').catch((error) => console.log(error.name, error.message));
        try { require('./broken.cjs'); } catch (error) { console.log(error.name, error.message); }";
    let scripts = format!(r#"{{"scripts": {{"start": "{} main.mjs"}}}}"#, runtime("bun")[0]);
    let folder = project(&[
        ("package.json", &scripts),
        ("main.mjs", main),
        ("first.mjs", "console.log('first');"),
        ("second.cjs", "console.log('second', require('./required').required());"),
        ("required.ts", "export function required() { return 0; }"),
        ("text.js", "export const text = () => 1;"),
        ("own.ts", "export default 1;"),
        ("late.ts", "export function late() { return 3; }"),
        ("broken.js", "export a b"),
        ("broken.cjs", "exports.a b"),
        ("a.test.ts", "import { late } from './late'; test('late', () => expect(late()).toBe(3));"),
    ])?;
    let done = compare(folder.path(), &runtime("bun"), &["run", "start"])?;
    assert_has(&done.stdout, "2 3 export const text = () => 1; []\nBuildMessage");
    assert_counts(&done.trace, &[("late", 1), ("required", 1)], "");
    assert_has(&done.stderr, "second.cjs: Bun lets no plugin supply CommonJS");
    assert_has(&done.stderr, "own.ts: a plugin of the program loads it");
    assert_eq!(compare(folder.path(), &runtime("bun"), &["test"])?.trace.count("late"), 1);
    Ok(())
}

#[test]
fn bun_still_reloads_under_hot() -> Result<()> {
    let folder = project(&[("main.mjs", "console.log('first');")])?;
    let script = folder.path().join("main.mjs");
    let arguments = ["--hot", "--no-clear-screen", &script.to_string_lossy()];
    let mut tracer = live(ajaxtrace().arg("--").args(runtime("bun")).args(arguments))?;
    tracer.expect("first")?;
    fs::write(&script, "console.log('second'); process.exit();")?;
    tracer.expect("second")?;
    assert!(tracer.wait()?.success());
    assert_has(&tracer.stderr.text(), "run it without --hot");
    Ok(())
}

#[test]
fn deno_imports_whatever_it_does_untraced() -> Result<()> {
    let computed = "const headers = { 'content-type': 'text/javascript' };
        const server = Deno.serve({ hostname: '127.0.0.1', port: 0, onListen() {} }, () => new Response('export default 1', { headers }));
        const remote = `http://127.0.0.1:${server.addr.port}/remote.js`;
        async function load(name, options) { console.log((await import(name, options)).default); }
        for (const name of ['./old.cjs', './wraps.mjs', remote, 'data:text/javascript,export default 4']) await load(name);
        await load('./data.json', { with: { type: 'json' } });
        await server.shutdown();";
    let written = "import data from './data.json' with { type: 'json' };
        console.log(data, (await import('./wraps.mjs')).default, (await import('data:text/javascript,export default 4')).default);";
    let folder = project(&[
        ("computed.mjs", computed),
        ("written.mjs", written),
        ("old.cjs", "module.exports = 2;"),
        ("other.cjs", "module.exports = 3;"),
        (
            "wraps.mjs",
            "import other from './other.cjs'; export default (function wrap() { return other; })();",
        ),
        ("data.json", "5"),
    ])?;
    let done = compare(folder.path(), &runtime("deno"), &["--no-lock", "computed.mjs"])?;
    assert_eq!((&*done.stdout, done.trace.count("load")), ("2\n3\n1\n4\n5\n", 5));
    assert_has(&done.stderr, "the import() in computed.mjs");
    let done = compare(folder.path(), &runtime("deno"), &["written.mjs"])?;
    assert_eq!((&*done.stdout, done.trace.count("wrap")), ("5 3 4\n", 1));
    assert!(done.trace.skipped.is_empty(), "{}", done.stderr);
    Ok(())
}

#[test]
fn a_fetch_of_bun_or_deno_lasts_to_the_end_of_its_body() -> Result<()> {
    let mut server = Program::node(24, &[], "../launch/slow-bodies.js")?;
    let (origin, client) = (server.ask("where")?, app("launch/bodies.mjs"));
    for name in ["bun", "deno"] {
        let done = compare(project(&[])?.path(), &runtime(name), &[&client, &origin])?;
        assert_has(&done.stdout, "text first last []");
        let requests = done.trace.requests();
        assert_eq!(requests.len(), 8);
        for request in requests {
            let is_unread = request.name.ends_with("/unread");
            // The program is busy for 600 ms after the headers of the reply that it does not read.
            let millis = if is_unread { 0..600 } else { 190..u64::MAX };
            assert!(millis.contains(&(request.inclusive_ns / MILLISECOND)), "{name} {request:?}");
            let end = if request.name.ends_with("/broken") { "throw" } else { "return" };
            assert_eq!(request.end, end, "{name} {request:?}");
        }
    }
    Ok(())
}

#[test]
fn bun_and_deno_send_a_traceparent_only_when_asked() -> Result<()> {
    let mut server = Program::node(24, &[], "../launch/slow-bodies.js")?;
    let origin = server.ask("where")?;
    let source = "import http from 'node:http';
        const url = process.argv[2], marks = async (headers) => (await fetch(url, { headers })).headers.get('x-marks');
        const viaHttp = await new Promise((done) => http.get(url, (reply) => done(reply.resume().headers['x-marks'])));
        console.log(await marks({}), await marks({ traceparent: `00-${'1'.repeat(32)}-${'2'.repeat(16)}-00` }), viaHttp);
        process.exit();";
    let folder = project(&[("client.mjs", source)])?;
    let client = folder.path().join("client.mjs").display().to_string();
    for name in ["bun", "deno"] {
        for (flag, marks) in [
            (js(&server), "[ajaxtrace-id] [traceparent] [ajaxtrace-id]\n"),
            (format!("--propagate={origin}"), "[traceparent] [traceparent] [traceparent]\n"),
        ] {
            assert_eq!(launched(&[&flag], name, &[&client, &origin])?.stdout, marks, "{name}");
        }
    }
    Ok(())
}

#[test]
fn files_that_run_through_vm_are_traced_or_named() -> Result<()> {
    let main = "const vm = require('vm'), read = (filename) => require('fs').readFileSync(filename, 'utf8');
        const [open, sealed, cached] = ['open', 'sealed', 'cached'].map((name) => `${__dirname}/${name}.js`);
        console.log(vm.runInThisContext(read(open), open), vm.runInNewContext(read(open), { process }, open));
        console.log(vm.compileFunction(`return ${read(open)}`, [], { filename: open, parsingContext: vm.createContext({ process }) })());
        console.log(vm.runInNewContext(read(sealed), {}, sealed));
        const cachedData = new vm.Script(read(cached), cached).createCachedData();
        console.log(new vm.Script(read(cached), { filename: cached, cachedData }).cachedDataRejected);
        require.extensions['.jsx'] = (module) => { module.exports = 1; }; require('./past.jsx');";
    let folder = project(&[
        ("main.js", main),
        (
            "open.js",
            "(function open() { return `${open} ${new Error().stack.split('\\n')[1]}`; })()",
        ),
        (
            "sealed.js",
            "(function sealed() { return `${sealed} ${new Error().stack.split('\\n')[1]}`; })()",
        ),
        ("cached.js", "(function cached() {})()"),
        ("past.jsx", ""),
    ])?;
    let done = compare(folder.path(), &runtime("node"), &["main.js"])?;
    assert_counts(&done.trace, &[("open", 3), ("sealed", 0)], "");
    for cause in
        ["sealed.js: it runs in a vm context", "cached.js: it is compiled with a code cache"]
    {
        assert_has(&done.stderr, cause);
    }
    assert_has(&done.stderr, "past.jsx: it was loaded past the agent");
    Ok(())
}

#[test]
fn a_source_beyond_the_limits_is_skipped_and_no_url_becomes_a_name() -> Result<()> {
    let main = "await import('./deep.mjs').catch((error) => console.log(error.name));
        console.log((await import(`data:text/javascript,export default (() => 'hunter' + 2)() // ${'hunter' + 2}`)).default);
        (await import(`./plain.mjs?key=${'hunter' + 2}#${'hunter' + 2}`)).after();";
    let deep = format!("x={}1{}", "(".repeat(1_000_000), ")".repeat(1_000_000));
    let plain = "export function after() {}";
    let folder = project(&[("main.mjs", main), ("deep.mjs", &deep), ("plain.mjs", plain)])?;
    let done = compare(folder.path(), &runtime("node"), &["main.mjs"])?;
    assert_eq!((&*done.stdout, done.trace.count("after")), ("RangeError\nhunter2\n", 1));
    assert_has(&done.stderr, "deep.mjs: it nests more than");
    assert!(!(fs::read_to_string(folder.path().join("t.json"))? + &done.stderr).contains("hunter"));
    Ok(())
}

#[test]
fn a_worker_that_is_busy_at_the_exit_and_a_program_that_is_killed_lose_no_calls() -> Result<()> {
    // ajaxtrace opens a thread's buffer within a round of its loop.
    let work = "function tiny() {}
        function work(then) { for (let i = 0; i < 50; i++) tiny(); then(); }
        const soon = (then) => setTimeout(() => work(then), 300);";
    let worker = format!(
        "{work} const {{ Worker, isMainThread, parentPort }} = require('node:worker_threads');
        if (isMainThread) new Worker(__filename).on('message', () => process.exit());
        else soon(() => {{ parentPort.postMessage(0); for (;;); }});"
    );
    let killed = format!("{work} soon(() => process.kill(process.pid, 'SIGKILL'));");
    let folder = project(&[("worker.js", &worker), ("killed.js", &killed)])?;
    for (name, script) in [("node20", "worker.js"), ("node26", "worker.js")]
        .into_iter()
        .chain(["node24", "bun", "deno"].map(|name| (name, "killed.js")))
    {
        let flags = ["record", "-o", "t.ajt", "--json", "t.json", "--"];
        let mut tracer = ajaxtrace();
        let output =
            tracer.args(flags).args(runtime(name)).arg(script).current_dir(&folder).output()?;
        let trace = Trace::read(&folder.path().join("t.json"))?;
        assert_eq!((trace.count("tiny"), &*trace.only("work").end), (50, "open"), "{name}");
        assert_has(&String::from_utf8(output.stderr)?, "the last muted calls, if any,");
    }
    Ok(())
}

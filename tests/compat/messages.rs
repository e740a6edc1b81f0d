//! Kafka's records, and WebSocket messages in the JVM and in both browsers.

use std::{fs, process::Command};

use anyhow::Result;
use testbed::{
    compat::{all_releases, is_long, pick},
    fixtures, install, paths,
    program::{Program, eventually},
    server::{Container, Server},
    services::Kafka,
    tracer::{Tracer, ajaxtrace, jvm},
};

use crate::node_stacks::{AT_ONCE, ask, jobs};

fn check_kafka(broker: &Kafka, jdk: u32, age: usize) -> Result<()> {
    let libraries = [
        ("org.apache.kafka:kafka-clients", "Kafka's client"),
        ("org.springframework.kafka:spring-kafka", "Spring for Kafka"),
    ];
    let libraries = libraries.map(|(name, row)| format!("{name}:{}", all_releases(row)[age]));
    let class_path = install::compile("messages", 17, &[&libraries[0], &libraries[1]], &[])?;
    let java = |class| {
        let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
        java.args(["-XX:TieredStopAtLevel=1", "-cp", &class_path, class, &broker.address]);
        java
    };
    // Only orders have a `traceparent`.
    let [orders, notes] = ["orders", "notes"].map(|topic| format!("{topic}{age}"));
    let producer = Server::start(&mut java("messages.Producer"))?;
    [&orders, &notes].iter().try_for_each(|topic| ask(producer.port, topic, 1).map(drop))?;
    let mut consumers = Program::ready(java("messages.Consumers").args([&orders, &notes]))?;
    consumers.ask("4")?;

    let tracer = Tracer::start(&[&jvm(&producer.program), &jvm(&consumers)])?;
    let rounds = pick(1, 50);
    (0..rounds).try_for_each(|_| ask(producer.port, &orders, AT_ONCE).map(drop))?;
    ask(producer.port, &notes, AT_ONCE)?;
    ask(producer.port, "no+such", 1)?;
    consumers.ask(&(2 * (rounds + 1) * AT_ONCE).to_string())?;
    let done = tracer.stop()?;
    let trace = &done.trace;

    // Once in the producer's callback, and once in each consumer.
    for (topic, times, rounds) in [(&orders, 3, rounds), (&notes, 1, 1)] {
        let requests = trace.named(&format!("GET /{topic}"));
        let mut found: Vec<_> = requests.iter().map(|it| jobs(trace, it)).collect();
        found.sort_unstable();
        let expected = (1..=AT_ONCE).flat_map(|job| vec![vec![job; times]; rounds as usize]);
        assert!(found.iter().cloned().eq(expected), "{:?}: {}", &found[..100], done.stderr);
        assert_eq!(trace.count(&format!("send {topic}")), rounds * AT_ONCE);
        let processed = trace.named(&format!("process {topic}"));
        assert_eq!(processed.len() as u64, 2 * rounds * AT_ONCE);
        for call in processed {
            assert_eq!(
                (jobs(trace, call).len(), &*call.kind, &*call.end),
                (1, "message", "return")
            );
            assert_eq!(trace.parent(call).map(|it| &*it.kind), (times == 3).then_some("message"));
        }
    }
    assert!(trace.named("afterBatch").iter().all(|call| call.parent.is_none()));
    assert_eq!(trace.only("send no+such").end, "throw");
    let printed = done.stdout.matches(&format!("process {notes}")).count() as u64;
    assert!(printed < AT_ONCE, "quick messages are not printed");
    assert!(!done.stderr.contains("Kafka"), "{}", done.stderr);
    assert!(!fs::read_to_string(done.folder().join("t.json"))?.contains("secret"));
    Ok(())
}

#[test]
fn a_kafka_record_is_processed_beneath_its_own_sending_though_all_have_one_traceparent()
-> Result<()> {
    let broker = Kafka::start()?;
    if is_long() {
        check_kafka(&broker, 17, 0)?;
    }
    check_kafka(&broker, 25, 1)
}

#[test]
fn websocket_messages_are_named_in_both_browsers_and_in_the_jvm() -> Result<()> {
    let newest = |row| all_releases(row).pop().unwrap();
    let libraries = [
        &*format!("org.apache.tomcat.embed:tomcat-embed-websocket:{}", newest("Tomcat 10")),
        &format!("io.projectreactor.netty:reactor-netty-http:{}", newest("Reactor Netty")),
        &format!("io.vertx:vertx-core:{}", newest("Vert.x")),
    ];
    let (class_path, folder) =
        (install::compile("websockets", 17, &libraries, &[])?, paths::scratch()?);
    let mut java = Command::new(fixtures::jdk_tool(17, "java"));
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &class_path, "sockets.Main"]);
    let mut servers = Program::start(java.current_dir(&folder))?;
    let ports = servers.expect("ready")?.replace(' ', "-");
    let site = Server::truth(Container::Tomcat10, 21, &[])?;

    for browser in ["chromium", "firefox"] {
        fixtures::browser(browser);
        let page = site.page(&format!("chat.html?{ports}"));
        let mut command = ajaxtrace();
        command.args(["--open", &page, "--browser", browser, "--headless", &jvm(&servers)]);
        let tracer = Tracer::start_with(&mut command)?;
        let is_over = || tracer.program.stdout.text().contains("allHeard").then_some(());
        eventually("the last message", is_over)?;
        let done = tracer.stop()?;
        let trace = &done.trace;
        let parents = |name| -> Vec<_> {
            trace.named(name).into_iter().map(|it| trace.parent(it).map(|it| &*it.name)).collect()
        };
        assert_eq!(parents("send /chat"), [Some("greet"); 9], "{browser}");
        assert_eq!(parents("heard"), [Some("process /chat"); 9], "{browser}");
        assert_eq!(parents("inTomcat"), [Some("process /chat"); 3]);
        assert_eq!(trace.count("process /chat"), 12);
        for name in ["inVertx", "inReactor"] {
            let trigger = |call| trace.lineage(call).last().unwrap_or(call).trigger.as_deref();
            let triggers: Vec<_> = trace.named(name).into_iter().map(trigger).collect();
            assert_eq!(triggers, [Some("WebSocket message"); 3], "{name}");
        }
        assert!(!fs::read_to_string(done.folder().join("t.json"))?.contains("secret"));
    }
    Ok(())
}

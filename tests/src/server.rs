//! Servlet containers, and a server that is slow on purpose.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::Path,
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use tempfile::TempDir;

use crate::{fixtures, install, paths, program::Program};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Tomcat9,
    Tomcat10,
    Tomcat11,
    Jetty9,
    Jetty11,
    Jetty12,
}

impl Container {
    pub const ALL: [Self; 6] =
        [Self::Tomcat9, Self::Tomcat10, Self::Tomcat11, Self::Jetty9, Self::Jetty11, Self::Jetty12];

    /// Its profile in `tests/apps/jars/pom.xml`.
    pub fn name(self) -> &'static str {
        ["tomcat9", "tomcat10", "tomcat11", "jetty9", "jetty11", "jetty12"][self as usize]
    }

    pub fn oldest_jdk(self) -> u32 {
        [8, 11, 17, 8, 11, 17][self as usize]
    }

    pub fn uses_javax(self) -> bool {
        matches!(self, Self::Tomcat9 | Self::Jetty9)
    }

    pub fn launcher(self) -> &'static str {
        if self.name().starts_with("tomcat") { "OnTomcat" } else { "OnJetty" }
    }
}

/// The `java` arguments that run `tests/apps/containers` on a release of a line in the manual.
pub fn release_arguments(line: &str, release: &str) -> Result<[String; 3]> {
    let words: Vec<_> = line.split(' ').collect();
    let (launcher, artifact, uses_javax) = match words[..] {
        ["Tomcat", major] => {
            ("OnTomcat", "org.apache.tomcat.embed:tomcat-embed-core".into(), major == "9")
        }
        ["Jetty", _, ee] => {
            ("OnJetty", format!("org.eclipse.jetty.{ee}:jetty-{ee}-servlet"), ee == "ee8")
        }
        ["Jetty", major] => ("OnJetty", "org.eclipse.jetty:jetty-servlet".into(), major != "11"),
        ["Undertow", _] => {
            let uses_javax = release < "2.3";
            ("OnUndertow", "io.undertow:undertow-servlet".into(), uses_javax)
        }
        ["Spring", "Boot", major] => {
            ("OnSpring", "org.springframework.boot:spring-boot-starter-web".into(), major == "2.7")
        }
        _ => bail!("no launcher for {line}"),
    };
    let copies = paths::scratch()?;
    for name in ["Answers", launcher].map(|class| format!("{class}.java")) {
        let mut source = fs::read_to_string(paths::app("containers").join(&name))?;
        if uses_javax {
            source = source.replace("jakarta.servlet", "javax.servlet");
        }
        if let ["Jetty", _, ee] = words[..] {
            source = source.replace("jetty.servlet", &format!("jetty.{ee}.servlet"));
        }
        fs::write(copies.path().join(name), source)?;
    }
    let artifact = format!("{artifact}:{release}");
    let class_path = install::compile_folder("container", copies.path(), 17, &[&artifact], &[])?;
    Ok(["-cp".into(), class_path, format!("app.{launcher}")])
}

pub struct Server {
    pub program: Program,
    pub port: u16,
    /// Its working folder.
    pub folder: TempDir,
}

fn class_path(classes: &Path, container: Container) -> String {
    let [own, databases] = [container.name(), "databases"].map(fixtures::jars);
    format!("{}:{}/*:{}/*", classes.display(), own.display(), databases.display())
}

impl Server {
    /// For a program that prints `ready` and its port.
    pub fn start(command: &mut Command) -> Result<Self> {
        let folder = paths::scratch()?;
        let mut program = Program::start(command.current_dir(folder.path()))?;
        Ok(Self { port: program.expect("ready")?.parse()?, program, folder })
    }

    /// The tests' servlet.
    pub fn truth(container: Container, jdk: u32, flags: &[&str]) -> Result<Self> {
        let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
        java.arg(format!("-Dpages={}", paths::app("pages").display())).args(flags);
        Self::truth_on(java, container)
    }

    pub fn truth_on(mut java: Command, container: Container) -> Result<Self> {
        let main_class = format!("launch.{}", container.launcher());
        let class_path = class_path(&fixtures::server(container), container);
        Self::start(java.args(["-cp", &class_path, &main_class]))
    }

    /// On JDK 17. See [`release_arguments`].
    pub fn release(line: &str, release: &str, flags: &[&str]) -> Result<Self> {
        let arguments = release_arguments(line, release)?;
        let mut java = Command::new(fixtures::jdk_tool(17, "java"));
        Self::start(java.arg("-XX:TieredStopAtLevel=1").args(flags).args(arguments))
    }

    /// The demo's servlet.
    pub fn usercheck() -> Result<Self> {
        let class_path = class_path(&fixtures::usercheck(), Container::Tomcat10);
        let class_path = format!("{class_path}:{}/*", fixtures::jars("databases").display());
        Self::start(Command::new(fixtures::system_java()).args([
            "-cp",
            &class_path,
            "com.example.usercheck.Main",
            &paths::app("usercheck/web").to_string_lossy(),
        ]))
    }

    pub fn spring_boot(java: &Path, flags: &[&str]) -> Result<Self> {
        Self::start(
            Command::new(java)
                .args(flags)
                .arg("-jar")
                .arg(fixtures::spring_boot().join("shop.jar")),
        )
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The URL of a file in `tests/apps/pages`.
    pub fn page(&self, name: &str) -> String {
        fixtures::debian(&["libjs-jquery"]);
        format!("{}/pages/{name}", self.origin())
    }

    pub fn get(&self, target: &str) -> Result<String> {
        get(self.port, target)
    }
}

/// Sends a request without waiting for its reply.
pub fn send(port: u16, target: &str) -> Result<TcpStream> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.write_all(format!("GET {target} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())?;
    Ok(socket)
}

/// The whole reply, with its head.
pub fn get(port: u16, target: &str) -> Result<String> {
    let mut reply = Vec::new();
    send(port, target)?.read_to_end(&mut reply)?;
    Ok(String::from_utf8_lossy(&reply).into_owned())
}

/// An address at which nothing listens.
pub fn nowhere() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// Between the head and the body of a reply of [`slow`].
pub const PAUSE: Duration = Duration::from_millis(150);

/// Frames each reply as its path says, and returns when the client has closed the connection.
fn answer(mut socket: &TcpStream) -> std::io::Result<()> {
    let mut lines = BufReader::new(socket).lines().map_while(Result::ok);
    while let Some(request) = lines.next() {
        let head = lines.by_ref().take_while(|line| !line.is_empty()).map(|it| it.to_lowercase());
        let ids: Vec<_> = head.filter(|line| line.starts_with("traceparent:")).collect();
        let ids = ids.join(",").replace("traceparent: ", "");
        let chunked = "Transfer-Encoding: chunked";
        let path = request.split(['/', '?']).nth(1).unwrap_or_default();
        let (framing, body) = match path {
            "ids" => (&*format!("Content-Length: {}", ids.len()), &*ids),
            "empty" | "far" => ("Content-Length: 0", ""),
            "sized" => ("Content-Length: 2", "ok"),
            "sizedLast" => ("Content-Length: 2\r\nConnection: close", "ok"),
            "chunked" => (chunked, "2\r\nok\r\n0\r\n\r\n"),
            "cut" => (chunked, "2\r\nok\r\n"),
            "endless" => (chunked, ""),
            _ => ("Connection: close", "ok"),
        };
        write!(socket, "HTTP/1.1 200 OK\r\n{framing}\r\n\r\n")?;
        if !body.is_empty() {
            thread::sleep(PAUSE);
            socket.write_all(body.as_bytes())?;
        }
        if path == "cut" || framing.ends_with("close") {
            break;
        }
    }
    Ok(())
}

/// A server whose bodies come late. Returns its origin.
pub fn slow() -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let origin = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || answer(&socket));
        }
    });
    Ok(origin)
}

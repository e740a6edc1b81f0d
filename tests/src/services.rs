//! Databases, a cache, a broker and a proxy, and a client of databases.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{
    fixtures, install, paths,
    program::{Program, Signal, eventually},
    trace::Trace,
};

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Neither will run as root, which they do not see themselves as here.
fn as_if_unprivileged(program: PathBuf) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-user=65534", "--map-group=65534"]).arg(program);
    command
}

pub struct Redis {
    pub port: u16,
    _program: Program,
}

impl Redis {
    pub fn start() -> Result<Self> {
        let (mut server, port) =
            (Command::new(fixtures::program_of("redis-server", "redis-server")), free_port()?);
        server.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
        let program = Program::start(&mut server)?;
        eventually("Redis", || TcpStream::connect(("127.0.0.1", port)).ok())?;
        Ok(Self { port, _program: program })
    }
}

/// One broker, which makes a topic of three partitions when that is first used.
pub struct Kafka {
    pub address: String,
    _program: Program,
    _folder: TempDir,
}

impl Kafka {
    pub fn start() -> Result<Self> {
        let jars = install::from_maven(&["org.apache.kafka:kafka_2.13:4.4.0"])?;
        let (folder, port, controller) = (paths::scratch()?, free_port()?, free_port()?);
        let settings = format!(
            "process.roles=broker,controller node.id=1 log.dirs=logs num.partitions=3 \
             listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller} \
             controller.quorum.voters=1@127.0.0.1:{controller} controller.listener.names=CONTROLLER \
             offsets.topic.replication.factor=1 offsets.topic.num.partitions=1 \
             group.initial.rebalance.delay.ms=0"
        );
        fs::write(folder.path().join("settings"), settings.replace(' ', "\n"))?;
        let java = |words: &str| {
            let mut java = Command::new(fixtures::jdk_tool(21, "java"));
            java.args(["-XX:TieredStopAtLevel=1", "-cp"]).arg(&jars);
            java.args(words.split(' ')).current_dir(&folder);
            java
        };
        run(&mut java("kafka.tools.StorageTool format -t AAAAAAAAAAAAAAAAAAAABQ -c settings"))?;
        let program = Program::start(&mut java("kafka.Kafka settings"))?;
        eventually("Kafka", || TcpStream::connect(("127.0.0.1", port)).ok())?;
        Ok(Self { address: format!("127.0.0.1:{port}"), _program: program, _folder: folder })
    }
}

/// It has no users and no databases.
pub struct MariaDb {
    pub port: u16,
    _program: Program,
    _folder: TempDir,
}

impl MariaDb {
    pub fn start() -> Result<Self> {
        fixtures::debian(&["mariadb-server-core"]);
        let (folder, port) = (paths::scratch()?, free_port()?);
        let options = format!(
            "--no-defaults --user=root --skip-grant-tables --skip-innodb --default-storage-engine=MEMORY \
             --bind-address=127.0.0.1 --port={port} --socket=socket --pid-file=pid"
        );
        let mut server = Command::new("/usr/sbin/mariadbd");
        let program =
            Program::start(server.args(options.split(' ')).arg("--datadir").arg(folder.path()))?;
        eventually("MariaDB", || {
            program.stderr.text().contains("ready for connections").then_some(())
        })?;
        Ok(Self { port, _program: program, _folder: folder })
    }
}

pub struct PostgreSql {
    program: Program,
    pub port: u16,
    _folder: TempDir,
}

impl PostgreSql {
    pub fn start() -> Result<Self> {
        let (folder, port) = (paths::scratch()?, free_port()?);
        let tool = |name| {
            let mut command = as_if_unprivileged(fixtures::program_of("postgresql", name));
            command.arg("-D").arg(folder.path());
            command
        };
        run(tool("initdb").args(["--username=test", "--auth=trust", "--no-sync"]))?;
        let options =
            format!("-F -h 127.0.0.1 -p {port} -c unix_socket_directories= -c log_statement=all");
        let program = Program::start(tool("postgres").args(options.split(' ')))?;
        eventually("PostgreSQL", || {
            program.stderr.text().contains("ready to accept").then_some(())
        })?;
        Ok(Self { program, port, _folder: folder })
    }

    pub fn url(&self) -> String {
        format!("jdbc:postgresql://127.0.0.1:{}/postgres?user=test", self.port)
    }

    /// Every statement that it has logged, once that holds `last`.
    pub fn statements_until(&self, last: &str) -> Result<Vec<String>> {
        let log =
            eventually(last, || Some(self.program.stderr.text()).filter(|it| it.contains(last)))?;
        let entries = log.lines().filter_map(|line| line.split_once(" LOG:  ")?.1.split_once(": "));
        let statements =
            entries.filter(|(how, _)| *how == "statement" || how.starts_with("execute "));
        Ok(statements.map(|(_, sql)| sql.to_owned()).collect())
    }
}

impl Drop for PostgreSql {
    fn drop(&mut self) {
        let _ = self.program.signal(Signal::INT).and_then(|()| self.program.wait());
    }
}

/// `tests/apps/databases`, with a pool for each URL. The drivers are Maven's artifacts.
pub fn database_client(jdk: u32, libraries: &[&str], urls: &[&str]) -> Result<Program> {
    let class_path = install::compile("databases", 11, libraries, &[])?;
    let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
    Program::ready(
        java.args(["-XX:TieredStopAtLevel=1", "-cp", &class_path, "shop.Main"]).args(urls),
    )
}

/// Opens a flow at each of its jobs.
pub const DATABASE_JOBS: &str = "--java-root=shop.Jobs.*";

/// The names of the `sql` calls in each flow of one of its jobs, in order.
pub fn statements_of<'a>(trace: &'a Trace, job: &str) -> Vec<Vec<&'a str>> {
    let flows = trace.named(job).into_iter().filter(|call| call.parent.is_none());
    let statements = |flow| {
        let calls = trace.calls.iter().filter(|call| call.flow == flow && call.kind == "sql");
        calls.map(|call| &*call.name).collect()
    };
    flows.map(|root| statements(root.flow)).collect()
}

/// A key and a certificate for 127.0.0.1, which no one has signed.
pub struct Keys(TempDir);

impl Keys {
    pub fn new() -> Result<Self> {
        let keys = Self(paths::scratch()?);
        let openssl = |words: &str| {
            run(fixtures::command("openssl").current_dir(&keys.0).args(words.split(' ')))
        };
        openssl(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem -out cert.pem \
             -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        )?;
        openssl(
            "pkcs12 -export -inkey key.pem -in cert.pem -name tomcat -passout pass:changeit -out keys.p12",
        )?;
        Ok(keys)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// For a JVM to serve with them, and to trust them.
    pub fn java_flags(&self) -> [String; 3] {
        let store = self.folder().join("keys.p12");
        [
            format!("-Dkeys={}", store.display()),
            format!("-Djavax.net.ssl.trustStore={}", store.display()),
            "-Djavax.net.ssl.trustStorePassword=changeit".into(),
        ]
    }
}

/// Takes TLS, with HTTP/1.1 or HTTP/2, and passes requests on over connections that it keeps.
pub struct Nginx {
    _program: Program,
    port: u16,
}

impl Nginx {
    pub fn start(keys: &Keys, upstream_port: u16) -> Result<Self> {
        let port = free_port()?;
        let template = fs::read_to_string(paths::app("nginx.conf"))?;
        let configuration = template
            .replace("UPSTREAM", &upstream_port.to_string())
            .replace("PORT", &port.to_string());
        fs::write(keys.folder().join("nginx.conf"), configuration)?;
        let mut command = as_if_unprivileged(fixtures::program_of("nginx", "nginx"));
        let program = Program::start(
            command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(keys.folder()),
        )?;
        eventually("nginx", || TcpStream::connect(("127.0.0.1", port)).ok())?;
        Ok(Self { _program: program, port })
    }

    pub fn origin(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }
}

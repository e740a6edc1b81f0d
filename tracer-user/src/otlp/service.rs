//! What OpenTelemetry calls a process: as its own SDK would, or else after what it runs.
//!
//! Only the settings named here are taken from its environment and its command line.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use percent_encoding::percent_decode_str;
use tracer_core::model::{event::Service, url};

use crate::process::{Process, open_plain};

const NAME: &str = "service.name";
const MAX_ATTRIBUTES: usize = 64;
/// In bytes, of a key or a value.
const MAX_TEXT: usize = 256;
const MAX_FILE: u64 = 1 << 20;

/// The options of `java` whose value is the next argument.
const JAVA_OPTIONS_WITH_VALUE: &[&str] = &[
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
    "--source",
];
const SCRIPT_EXTENSIONS: &[&str] = &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];
/// The options of Node, Bun and Deno whose value is a script, but not the program.
const PRELOADING: &[&str] =
    &["-r", "--require", "--import", "--loader", "--experimental-loader", "--preload"];

/// `runtime` is as in `Runtime::name`.
pub fn of(process: &Process, runtime: &str) -> Service {
    let mut name = process.variable("OTEL_SERVICE_NAME");
    let mut attributes = process.variable("OTEL_RESOURCE_ATTRIBUTES");
    let default = match runtime {
        "jvm" => {
            let java = Java::of(process);
            name = java.property("otel.service.name").or(name);
            attributes = java.property("otel.resource.attributes").or(attributes);
            java.property("spring.application.name").or(java.program)
        }
        "node" | "bun" | "deno" => package_or_script(process),
        _ => None,
    };
    combine(name, &attributes.unwrap_or_default(), default.unwrap_or(process.name.clone()))
}

fn combine(name: Option<String>, attributes: &str, default: String) -> Service {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = attributes.split(',').filter_map(|pair| pair.split_once('='));
    let mut service: Service = pairs
        .map(|(key, value)| (decoded(key), decoded(value)))
        .filter(|(key, value)| !key.is_empty() && key.len() <= MAX_TEXT && !value.is_empty())
        .take(MAX_ATTRIBUTES)
        .collect();
    service.extend(name.filter(|it| !it.trim().is_empty()).map(|it| (NAME.into(), it)));
    service.entry(NAME.into()).or_insert(default);
    for (key, value) in &mut service {
        *value =
            if url::is_secret(key) { url::MASK.into() } else { url::for_storage(value.trim()) };
        value.truncate(value.floor_char_boundary(MAX_TEXT));
    }
    service
}

/// A plain file's start.
fn read(path: &Path) -> Option<String> {
    let mut text = String::new();
    open_plain(path).ok()?.take(MAX_FILE).read_to_string(&mut text).ok().map(|_| text)
}

/// Runs `work` among the process's own files, with its working folder.
fn among_its_files<T: Send>(
    process: &Process,
    work: impl FnOnce(&Path) -> Option<T> + Send,
) -> Option<T> {
    let folder = fs::read_link(process.path("cwd")).ok()?;
    // The link's text starts from our root, if the process's root can be seen from there.
    let root = fs::read_link(process.path("root")).ok()?;
    let folder = Path::new("/").join(folder.strip_prefix(root).ok()?);
    process.as_its_user(|| Ok(work(&folder))).ok()?
}

#[derive(Default)]
struct Java {
    /// Later ones win.
    options: Vec<String>,
    /// Its jar, module or main class.
    program: Option<String>,
}

impl Java {
    fn of(process: &Process) -> Self {
        let variable = |name| words(&process.variable(name).unwrap_or_default());
        let expand = |argument: String| {
            let file = argument.strip_prefix('@');
            let text = file.and_then(|it| among_its_files(process, |at| read(&at.join(it))));
            text.map_or_else(|| vec![argument.clone()], |text| words(&text))
        };
        // Another program that embeds a JVM has arguments of its own.
        let mut arguments = process.arguments().into_iter();
        let is_launcher = arguments.next().is_some_and(|it| Path::new(&it).ends_with("java"));
        let given = variable("JDK_JAVA_OPTIONS").into_iter().chain(arguments);
        let mut java = Self::parse(given.filter(|_| is_launcher).flat_map(expand));
        java.options.splice(..0, variable("JAVA_TOOL_OPTIONS"));
        java.options.extend(variable("_JAVA_OPTIONS"));
        java
    }

    /// What follows the program is the program's own, and is not looked at.
    fn parse(mut arguments: impl Iterator<Item = String>) -> Self {
        let mut java = Self::default();
        while let Some(argument) = arguments.next() {
            let program = match &*argument {
                "-jar" => arguments.next().map(|jar| without_version(stem(Path::new(&jar)))),
                "-m" | "--module" => arguments.next().map(module),
                option if option.starts_with("--module=") => Some(module(option[9..].into())),
                option if option.starts_with('-') => {
                    if JAVA_OPTIONS_WITH_VALUE.contains(&option) {
                        arguments.next();
                    }
                    java.options.push(argument);
                    continue;
                }
                source if source.ends_with(".java") => Some(stem(Path::new(source))),
                class => Some(argument.clone())
                    .filter(|_| class.chars().all(|it| it.is_alphanumeric() || "._$".contains(it))),
            };
            java.program = program.filter(|name| !name.is_empty());
            break;
        }
        java
    }

    fn property(&self, name: &str) -> Option<String> {
        let prefix = format!("-D{name}=");
        let value = self.options.iter().rev().find_map(|option| option.strip_prefix(&prefix));
        value.filter(|value| !value.is_empty()).map(String::from)
    }
}

fn module(with_class: String) -> String {
    with_class.split('/').next().unwrap_or_default().into()
}

/// Splits options as the launcher does, with quotes and `#` comments.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for line in text.lines() {
        let (mut word, mut quote) = (String::new(), None);
        for character in line.chars() {
            match (quote, character) {
                (None, '#') if word.is_empty() => break,
                (None, '"' | '\'') => quote = Some(character),
                (None, _) if character.is_whitespace() => words.push(std::mem::take(&mut word)),
                (Some(open), _) if open == character => quote = None,
                _ => word.push(character),
            }
        }
        words.push(word);
    }
    words.retain(|word| !word.is_empty());
    words
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// A service keeps its name from one release to the next.
fn without_version(mut name: String) -> String {
    let is_version = |rest: &str| {
        let number = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        number.len() < rest.len() && (number.is_empty() || number.starts_with(['.', '-']))
    };
    let version = name.match_indices('-').find(|(at, _)| is_version(&name[at + 1..]));
    name.truncate(version.map_or(name.len(), |(at, _)| at));
    name
}

/// The package that holds its script, or else the script.
fn package_or_script(process: &Process) -> Option<String> {
    let arguments = process.arguments();
    among_its_files(process, |folder| {
        let candidates = arguments.windows(2).filter(|pair| !PRELOADING.contains(&&*pair[0]));
        let is_script = |path: &PathBuf| {
            let has_extension = |known: &&str| path.extension().is_none_or(|it| it == *known);
            SCRIPT_EXTENSIONS.iter().any(has_extension) && path.is_file()
        };
        let script = candidates.map(|pair| folder.join(&pair[1])).find(is_script);
        // A tool, such as `next` or `tsx`, runs the package in whose folder it was started.
        let script = script.filter(|path| {
            path.extension().is_some() && !path.iter().any(|part| part == "node_modules")
        });
        let script = script.and_then(|path| fs::canonicalize(path).ok());
        let package = script.as_deref().unwrap_or(folder).ancestors().find_map(|folder| {
            let manifest: serde_json::Value =
                serde_json::from_str(&read(&folder.join("package.json"))?).ok()?;
            manifest["name"].as_str().filter(|name| !name.is_empty()).map(String::from)
        });
        package.or(script.as_deref().map(stem))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_outranks_the_attributes_and_those_the_default() {
        let service = |name: Option<&str>, attributes| {
            let service = combine(name.map(String::from), attributes, "default".into());
            service.iter().map(|(key, value)| format!("{key}={value};")).collect::<String>()
        };
        assert_eq!(service(Some("a"), "service.name=b"), "service.name=a;");
        assert_eq!(service(Some(""), "service.name=b, c = d%2Ce ,junk"), "c=d,e;service.name=b;");
        assert_eq!(service(None, "api.token=t"), "api.token=***;service.name=default;");
    }

    #[test]
    fn a_jvm_is_named_for_its_program_and_never_for_an_argument() {
        let java = |line| Java::parse(words(line).into_iter());
        for (line, program) in [
            ("-Xmx1g -jar /srv/pet-clinic-3.3.0-SNAPSHOT.jar secret", Some("pet-clinic")),
            ("-jar log4j-2fa.jar", Some("log4j-2fa")),
            ("-cp lib --add-opens a/b=c com.acme.Main secret", Some("com.acme.Main")),
            ("-p mods -m shop/com.acme.Main", Some("shop")),
            ("--unknown a=secret Main", None),
        ] {
            assert_eq!(java(line).program.as_deref(), program);
        }
        let named = java("-Da=1 '-Da=x y' # -Da=3\nMain -Da=4");
        assert_eq!(named.property("a").as_deref(), Some("x y"));
    }
}

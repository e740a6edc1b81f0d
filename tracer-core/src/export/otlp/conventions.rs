//! Names, kinds, attributes and statuses, by OpenTelemetry's semantic conventions.

use super::{
    fold::Summary,
    proto::{AnyValue, KeyValue, Resource, Span, Status, Value},
};
use crate::{
    model::{
        Protocol,
        catalog::Catalog,
        event::{End, Process, ProcessId},
        flow::{Call, Detail, Operation},
        function::Kind,
    },
    view::text::{errno_name, wait_detail},
};

const KNOWN_METHODS: [&str; 9] =
    ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE"];

/// What is `None` is left out.
#[derive(Default)]
struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn add(&mut self, key: &str, value: Option<Value>) -> &mut Self {
        if value.is_some() {
            self.0.push(KeyValue { key: key.into(), value: AnyValue { value } });
        }
        self
    }

    fn text<'a>(&mut self, key: &str, text: impl Into<Option<&'a str>>) -> &mut Self {
        self.add(key, text.into().map(|text| Value::Text(text.into())))
    }

    fn number(&mut self, key: &str, number: Option<impl TryInto<i64>>) -> &mut Self {
        self.add(key, number.and_then(|number| number.try_into().ok()).map(Value::Number))
    }

    fn count(&mut self, key: &str, count: u64) -> &mut Self {
        self.number(key, Some(count).filter(|&count| count > 0))
    }

    fn flag(&mut self, key: &str, is_set: bool) -> &mut Self {
        self.add(key, is_set.then_some(Value::Flag(true)))
    }

    /// Adds where an operation was sent, and returns the scheme of that origin, such as `redis`.
    fn peer<'a>(&mut self, operation: Option<&'a Operation>) -> Option<&'a str> {
        let Operation { origin, protocol, .. } = operation?;
        let origin = origin.as_deref()?;
        if let Some(scheme) = origin.strip_suffix(':') {
            return Some(scheme);
        }
        let (scheme, authority) = origin.split_once("://").unzip();
        let authority = authority.unwrap_or(origin);
        let with_port =
            authority.rsplit_once(':').and_then(|(host, it)| Some((host, it.parse::<u16>().ok()?)));
        let (host, port) = with_port.unzip();
        let usual = if scheme == Some("https") { 443 } else { 80 };
        self.text("server.address", host.unwrap_or(authority).trim_matches(['[', ']']))
            .number("server.port", port.or((*protocol == Protocol::Http).then_some(usual)));
        scheme
    }

    fn into_span(mut self, name: &str, kind: i32, error: Option<&str>) -> Span {
        let is_exception = |name: &&str| *name != "_OTHER" && name.parse::<u16>().is_err();
        self.text("error.type", error).text("exception.type", error.filter(is_exception));
        let status = error.map(|_| Status::ERROR);
        Span { name: name.into(), kind, attributes: self.0, status, ..Span::default() }
    }
}

pub fn resource(id: ProcessId, catalog: &Catalog) -> Resource {
    let process = catalog.processes.get(&id);
    let mut attributes = Attributes::default();
    attributes.text("service.name", process.map_or("unknown_service", |process| &process.name));
    if let Some(Process { host, pid, name, runtime, version, .. }) = process {
        attributes
            .text("host.name", &**host)
            .number("process.pid", Some(pid.0))
            .text("process.executable.name", &**name)
            .text("process.runtime.name", &**runtime)
            .text("process.runtime.version", &**version);
    }
    // What the process's own settings say outranks what was found out.
    for (key, value) in catalog.services.get(&id).into_iter().flatten() {
        attributes.0.retain(|found| found.key != *key);
        attributes.text(key, &**value);
    }
    Resource { attributes: attributes.0 }
}

/// A span without its ids and times. For a request it is the side that the call was seen from.
pub fn call_span(call: &Call, summary: Summary, catalog: &Catalog) -> Span {
    let function = &catalog[call.function];
    let unfinished = match call.end {
        End::Open => Some("open"),
        End::Lost => Some("lost"),
        End::Return | End::Throw => None,
    };
    let mut attributes = Attributes::default();
    attributes
        .number("thread.id", Some(call.tid))
        .number("ajaxtrace.call.id", Some(call.id))
        .text("ajaxtrace.kind", function.kind.name())
        .number("ajaxtrace.exclusive_ns", Some(call.exclusive.0))
        .number("ajaxtrace.muted_calls", call.muted.then_some(call.count))
        .count("ajaxtrace.muted_throws", if call.muted { call.throws() } else { 0 })
        .count("ajaxtrace.folded_calls", summary.folded)
        .count("ajaxtrace.omitted_calls", summary.omitted)
        .text("ajaxtrace.trigger", call.trigger.as_ref().map(|it| &*it.name))
        .text("ajaxtrace.end", unfinished)
        .flag("ajaxtrace.async", call.is_async)
        .flag("ajaxtrace.partial", call.partial);
    let exception = call.exception().map(|it| &*it.name);
    let thrown = exception.or((call.end == End::Throw).then_some("_OTHER"));
    match call.detail.as_deref() {
        _ if function.kind == Kind::Sql => {
            let system = attributes.peer(call.operation()).unwrap_or("other_sql");
            attributes.text("db.system.name", system).text("db.query.text", &*function.name);
            let text = function.name.trim_start_matches(['{', '?', '=', ' ']);
            let verb = text.split(|it: char| !it.is_ascii_alphabetic()).next();
            let verb = verb.filter(|verb| !verb.is_empty()).map(str::to_uppercase);
            attributes.into_span(verb.as_deref().unwrap_or(system), Span::CLIENT, thrown)
        }
        Some(Detail::Operation(command)) if function.kind == Kind::Db => {
            let system = attributes.peer(Some(command));
            attributes.text("db.system.name", system).text("db.operation.name", &*command.method);
            attributes.into_span(&function.name, Span::CLIENT, thrown)
        }
        Some(Detail::Operation(message)) if function.kind == Kind::Message => {
            let system = attributes.peer(Some(message));
            let (action, kind) = if message.is_incoming() {
                ("process", Span::CONSUMER)
            } else {
                ("send", Span::PRODUCER)
            };
            attributes
                .text("messaging.system", system)
                .text("messaging.operation.type", action)
                .text("messaging.operation.name", &*message.method)
                .text("messaging.destination.name", &*message.target);
            attributes.into_span(&function.name, kind, thrown)
        }
        Some(Detail::Operation(http)) if http.is_incoming() => {
            let is_secure = call.context().is_some_and(|context| context.is_secure);
            // An older recording has neither services nor schemes.
            let plain = catalog.services.contains_key(&call.process).then_some("http");
            served(attributes, http, if is_secure { Some("https") } else { plain }, thrown)
        }
        Some(Detail::Operation(http)) => {
            // Its exception is its server's.
            sent(attributes, http, (call.end == End::Throw).then_some("_OTHER"))
        }
        Some(Detail::Syscall { detail, result, .. }) => {
            // A failed syscall is everyday work, and no error of the trace.
            attributes
                .text("ajaxtrace.syscall.subject", detail.as_deref())
                .number("ajaxtrace.syscall.result", *result)
                .text("ajaxtrace.syscall.errno", result.and_then(errno_name));
            attributes.into_span(&function.name, Span::INTERNAL, None)
        }
        None if function.kind == Kind::Wait => {
            attributes.text("ajaxtrace.wait", wait_detail(call, catalog).as_deref());
            attributes.into_span(&function.name, Span::INTERNAL, None)
        }
        None => {
            attributes
                .text("code.function.name", &*function.name)
                .text("code.file.path", function.file.as_deref())
                .number("code.line.number", function.line);
            attributes.into_span(&function.name, Span::INTERNAL, thrown)
        }
    }
}

/// The server's side of a linked request.
pub fn server_span(call: &Call, http: &Operation, summary: Summary) -> Span {
    let mut attributes = Attributes::default();
    attributes.count("ajaxtrace.folded_calls", summary.folded);
    let origin = http.origin.as_deref().and_then(|origin| origin.split_once("://"));
    served(attributes, http, origin.map(|(scheme, _)| scheme), call.exception().map(|it| &*it.name))
}

fn served(
    mut attributes: Attributes,
    http: &Operation,
    scheme: Option<&str>,
    thrown: Option<&str>,
) -> Span {
    let (path, query) = http.target.split_once('?').unzip();
    attributes
        .text("url.path", path.unwrap_or(&http.target))
        .text("url.query", query)
        .text("url.scheme", scheme)
        .text("http.route", http.route.as_deref());
    // A framework may make an ordinary reply of an exception.
    let thrown = thrown.filter(|_| http.status.is_none_or(|status| status >= 500));
    let mut span = request(attributes, http, Span::SERVER, thrown);
    span.name.extend(http.route.iter().flat_map(|route| [" ", route]));
    span
}

fn sent(mut attributes: Attributes, http: &Operation, thrown: Option<&str>) -> Span {
    let origin = http.origin.as_deref().unwrap_or_default();
    attributes.text("url.full", &*format!("{origin}{}", http.target)).peer(Some(http));
    attributes.flag("ajaxtrace.cached", http.cached);
    request(attributes, http, Span::CLIENT, thrown)
}

/// The name is the method alone, since the conventions forbid a path that is no framework's route.
fn request(mut attributes: Attributes, http: &Operation, kind: i32, thrown: Option<&str>) -> Span {
    let known = Some(&*http.method).filter(|method| KNOWN_METHODS.contains(method));
    attributes
        .text("http.request.method", known.unwrap_or("_OTHER"))
        .text("http.request.method_original", known.is_none().then_some(&*http.method))
        .number("http.response.status_code", http.status);
    let first_error = if kind == Span::SERVER { 500 } else { 400 };
    let status = http.status.filter(|&status| status >= first_error).map(|it| it.to_string());
    let error = thrown.filter(|&name| name != "_OTHER").or(status.as_deref()).or(thrown);
    attributes.into_span(known.unwrap_or("HTTP"), kind, error)
}

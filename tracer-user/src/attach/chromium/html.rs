//! The code within a document: inline scripts, and handlers in attributes.

use std::cell::{Cell, RefCell};

use html_escape::decode_html_entities;
use lol_html::{RewriteStrSettings, element, html_content::ContentType, text};

use crate::rewrite::Place;

const HTML: &str = "http://www.w3.org/1999/xhtml";
const SCRIPT_TYPES: [&str; 7] = [
    "",
    "module",
    "text/javascript",
    "application/javascript",
    "application/x-javascript",
    "text/ecmascript",
    "application/ecmascript",
];

/// A piece of code. It is `Err`, with the reason, if it cannot be written back as it was meant.
pub type Code<'a> = Result<(&'a str, Place<'a>), &'static str>;

pub fn has_code(html: &str) -> bool {
    let mut has_code = false;
    rewrite(html, |_| {
        has_code = true;
        None
    });
    has_code
}

/// Whether its bytes mean the same to the browser as they do as UTF-8.
pub fn is_utf8(html: &str, content_type: &str) -> bool {
    let declared = |text: &str| {
        let text = text.to_lowercase();
        let name = text.split_once("charset")?.1.trim_start_matches([' ', '=', '"', '\'']);
        Some(name.starts_with("utf-8") || name.starts_with("utf8"))
    };
    let start = String::from_utf8_lossy(&html.as_bytes()[..html.len().min(1024)]);
    // ISO-2022-JP is all ASCII, with escapes.
    (html.is_ascii() && !html.contains('\x1b'))
        || html.starts_with('\u{feff}')
        || declared(content_type).or_else(|| declared(&start)) == Some(true)
}

/// `None` if a browser may read it otherwise: it takes some references without their semicolons,
/// and some numbers as Windows-1252.
fn decode(value: &str) -> Option<String> {
    let is_doubtful = |rest: &str| {
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '#').unwrap_or(rest.len());
        let (name, after) = rest.split_at(end);
        let whole = format!("&{name};");
        let meant = decode_html_entities(&whole);
        match (name.starts_with('#'), after.starts_with(';')) {
            (true, true) => meant == whole || meant.chars().any(|c| c.is_control() && c > '~'),
            (true, false) => true,
            (false, true) => false,
            (false, false) => meant != whole && !after.starts_with('='),
        }
    };
    (!value.split('&').skip(1).any(is_doubtful)).then(|| decode_html_entities(value).into_owned())
}

/// In ASCII, which every encoding of a page shares.
fn encode(code: &str) -> String {
    let encode = |c: char| match c {
        '&' => "&amp;".to_owned(),
        c if c.is_ascii() || c.is_control() => c.to_string(),
        c => format!("&#{};", u32::from(c)),
    };
    code.chars().map(encode).collect()
}

/// `change` gives `None` for what is to stay as it is, and so does this if all of it is.
pub fn rewrite(html: &str, change: impl FnMut(Code) -> Option<String>) -> Option<String> {
    let (mark, html) = html.split_at(if html.starts_with('\u{feff}') { 3 } else { 0 });
    let (change, has_changed) = (RefCell::new(change), Cell::new(false));
    // An offset, with the lines before it. They come in order.
    let counted = Cell::new((0, 0));
    let rewrite = |code: &str, handler: Option<&str>, offset: usize| {
        let (from, lines) = counted.get();
        let more = html.bytes().take(offset).skip(from).filter(|&byte| byte == b'\n').count();
        counted.set((offset.max(from), lines + more as u32));
        let place = Place { lines_before: counted.get().1, handler };
        let rewritten = (!code.trim().is_empty()).then(|| change.borrow_mut()(Ok((code, place))));
        rewritten.flatten().inspect(|_| has_changed.set(true))
    };
    let (will_run, mut inline, mut start) = (Cell::new(false), String::new(), 0);
    let scripts = element!("script", |script| {
        let kind = script.get_attribute("type").unwrap_or_default().trim().to_lowercase();
        let is_code = SCRIPT_TYPES.contains(&&*kind)
            && !["src", "nomodule"].iter().any(|name| script.has_attribute(name));
        will_run.set(is_code && script.namespace_uri() == HTML);
        if is_code && !will_run.get() {
            change.borrow_mut()(Err("it is within SVG"));
        }
        Ok(())
    });
    let templates = element!("template script", |_| {
        will_run.set(false);
        Ok(())
    });
    let texts = text!("script", |chunk| {
        if !will_run.get() {
            return Ok(());
        }
        if inline.is_empty() {
            start = chunk.source_location().bytes().start;
        }
        inline.push_str(chunk.as_str());
        chunk.remove();
        if chunk.last_in_text_node() {
            let code = std::mem::take(&mut inline);
            chunk.replace(&rewrite(&code, None, start).unwrap_or(code), ContentType::Html);
        }
        Ok(())
    });
    let handlers = element!("*", |element| {
        let is_handler = |name: &String| {
            name.strip_prefix("on")
                .is_some_and(|event| EVENTS.iter().any(|it| event.starts_with(it)))
        };
        let names: Vec<String> =
            element.attributes().iter().map(|it| it.name()).filter(is_handler).collect();
        for name in names {
            let offset = element.source_location().bytes().start;
            let rewritten = match decode(&element.get_attribute(&name).unwrap_or_default()) {
                Some(code) => rewrite(&code, Some(&name), offset),
                None => change.borrow_mut()(Err("it has a character reference that is unclear")),
            };
            if let Some(code) = rewritten {
                element.set_attribute(&name, &encode(&code))?;
            }
        }
        Ok(())
    });
    let settings = [scripts, templates, texts, handlers]
        .into_iter()
        .fold(RewriteStrSettings::new(), RewriteStrSettings::append_element_content_handler);
    let rewritten = lol_html::rewrite_str(html, settings).ok().filter(|_| has_changed.get())?;
    Some(format!("{mark}{rewritten}"))
}

/// How the names of events start. A component's own attribute may start with `on` too, as `only` does.
const EVENTS: [&str; 29] = [
    "animation",
    "before",
    "blur",
    "cancel",
    "change",
    "click",
    "close",
    "contextmenu",
    "copy",
    "cut",
    "dblclick",
    "drag",
    "drop",
    "error",
    "focus",
    "input",
    "key",
    "load",
    "mouse",
    "paste",
    "pointer",
    "reset",
    "resize",
    "scroll",
    "select",
    "submit",
    "toggle",
    "touch",
    "unload",
];

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(html: &str) -> Option<String> {
        rewrite(html, |code| Some(format!("/**/{}", code.ok()?.0)))
    }

    #[test]
    fn only_code_that_will_run_is_changed() {
        assert_eq!(marked("<script>f()</script>").unwrap(), "<script>/**/f()</script>");
        for html in [
            "<script src=a.js>[1]</script>",
            "<script type=text/typescript>f()</script>",
            "<template><script>f()</script></template>",
            "<svg><script>f(1 &lt; 2)</script></svg>",
            "<a onclick=\"f('&nbsp')\">",
            "<a onclick=\"f('&#128;')\">",
        ] {
            assert_eq!(marked(html), None, "{html}");
        }
    }

    #[test]
    fn a_handler_is_written_back_in_ascii() {
        let html = marked("<a onclick=\"a&&b('caf&eacute;?x&copy=1')\">").unwrap();
        assert_eq!(html, "<a onclick=\"/**/a&amp;&amp;b('caf&#233;?x&amp;copy=1')\">");
    }
}

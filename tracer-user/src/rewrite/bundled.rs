//! Names the packages that a server's bundle has taken in. An agent finds them only as modules.

use tracer_core::model::{SkipCode, Skipped};

use super::modules::package_of;

/// Each with one of its error messages, which no minifier changes.
const PACKAGES: [(&str, &str); 6] = [
    ("@nestjs/core", "Nest can't resolve dependencies of the"),
    ("ioredis", "writeable and enableOfflineQueue options is false"),
    ("mysql2", "add new command when connection is in closed state"),
    ("pg", "Client was passed a null or undefined query"),
    ("redis", "Socket already opened"),
    ("ws", "Invalid WebSocket frame: "),
];

pub fn unfollowed(path: &str, text: &str) -> impl Iterator<Item = Skipped> {
    let is_bundle = package_of(path).is_none();
    let found = PACKAGES.into_iter().filter(move |(_, sign)| is_bundle && text.contains(sign));
    found.map(|(name, _)| {
        let reason = format!(
            "it is part of a bundle, where it cannot be followed; have the bundler leave {name} external"
        );
        Skipped::new(SkipCode::Unsupported, format!("the calls of {name}"), reason)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_client_is_named_in_a_bundle_and_not_in_its_own_file() {
        let text = r#"throw TypeError("Client was passed a null or undefined query")"#;
        let names = |path| super::unfollowed(path, text).map(|it| it.name).collect::<Vec<_>>();
        assert_eq!(names("/shop/dist/server.js"), ["the calls of pg"]);
        assert!(names("/shop/node_modules/pg/lib/client.js").is_empty());
    }
}

//! The shape of the source, as `docs/architecture.md` gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each folder, with the folders that it may use.
fn layers() -> BTreeMap<&'static str, Vec<&'static str>> {
    let mut layers = BTreeMap::from([
        ("model", vec![]),
        ("ledger", vec!["model", "policy"]),
        ("api", vec!["model", "ledger"]),
        ("review", vec!["model"]),
        ("policy", vec!["model"]),
        ("net", vec!["model"]),
        ("store", vec!["model", "ledger"]),
        ("mcp", vec!["model", "net"]),
    ]);
    let services = [
        "providers",
        "identity",
        "authority",
        "gates",
        "catalog",
        "calls",
        "audit",
        "alerts",
        "server",
    ];
    for service in services {
        layers.insert(service, layers.keys().copied().collect());
    }
    let shared = ["model", "ledger", "api", "review", "net"];
    layers.insert("client", shared.to_vec());
    layers.insert("cards", vec!["model", "ledger", "api", "review"]);
    layers.insert("console", [&shared[..], &["client", "cards"]].concat());
    layers.insert("demo", [&shared[..], &["client", "server"]].concat());
    layers.insert("cli", layers.keys().copied().collect());
    layers
}

/// The path from `src` and the code of each file, without its comments and its tests.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut all = vec![];
    for file in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let path = file.path().strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
        if path.ends_with(".rs") && !path.contains("/tests") {
            let text = std::fs::read_to_string(file.path()).unwrap();
            let code = text.lines().take_while(|line| *line != "mod tests {");
            let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            all.push((path, code.join("\n")));
        }
    }
    assert!(all.len() > 300);
    all
}

/// The children of the module `parent` that a file below it names, other than its own.
fn siblings_named(parent: &str, path: &str, code: &str) -> (String, BTreeSet<String>) {
    let below = path.trim_end_matches(".rs").trim_end_matches("/mod");
    let depth = below.split('/').count();
    let paths = format!(r"(?:{parent}::|(?:[^:]|^)(?:super::){{{depth}}})(\{{[^;]*|\w+)");
    let first_word = Regex::new(r"(?:^|[{,]\s*)([a-z_]+)").unwrap();
    let own = below.split('/').next().unwrap();
    let mut named = BTreeSet::new();
    for found in Regex::new(&paths).unwrap().captures_iter(code) {
        named.extend(first_word.captures_iter(&found[1]).map(|word| word[1].to_owned()));
    }
    named.retain(|name| ![own, "self", "refuse"].contains(&name.as_str()));
    (own.to_owned(), named)
}

#[test]
fn each_folder_uses_only_the_layers_below_it() {
    let layers = layers();
    let mut wrong = vec![];
    for (path, code) in sources().iter().filter(|(path, _)| path.contains('/')) {
        let (own, named) = siblings_named("crate", path, code);
        let allowed = &layers[own.as_str()];
        let upward = named.iter().filter(|name| !allowed.contains(&name.as_str()));
        wrong.extend(upward.map(|name| format!("{path} uses {name}")));
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn the_consoles_modules_use_each_other_in_one_direction() {
    let order = [
        "keys", "theme", "settings", "context", "request", "dialog", "screens", "state", "view",
        "io",
    ];
    let place = |name: &str| order.iter().position(|it| *it == name).unwrap();
    let mut wrong = vec![];
    for (path, code) in &sources() {
        let Some(below) = path.strip_prefix("console/").filter(|it| *it != "mod.rs") else {
            continue;
        };
        let (own, named) = siblings_named("crate::console", below, code);
        let upward = named.iter().filter(|name| place(name) > place(&own));
        wrong.extend(upward.map(|name| format!("{path} uses {name}")));
    }
    assert_eq!(wrong, [""; 0]);
}

/// A bare connection takes no permit, so only the `Channel` that does may start one or call on it.
#[test]
fn only_providers_holds_a_connection() {
    let raw = Regex::new(r"\b(ToolCall|ProviderSpec)\b").unwrap();
    let holders = sources().into_iter().filter(|(_, code)| raw.is_match(code));
    let folders: BTreeSet<_> = holders
        .map(|(path, _)| path.split('/').next().unwrap().to_owned())
        .filter(|it| it != "mcp")
        .collect();
    assert_eq!(Vec::from_iter(folders), ["providers"]);
}

#[test]
fn no_type_has_its_methods_in_more_than_ten_files() {
    let header = Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap();
    let mut files = BTreeMap::<String, BTreeSet<String>>::new();
    for (path, code) in sources() {
        for found in header.captures_iter(&code) {
            files.entry(found[1].to_owned()).or_default().insert(path.clone());
        }
    }
    // Each command has a `Command` of its own.
    files.retain(|name, files| {
        files.len() > 10 && !["Db", "Tx", "Store", "Client", "Command"].contains(&name.as_str())
    });
    assert_eq!(files, BTreeMap::new());
}

use super::*;

fn read(text: &str) -> Result<(Config, Vec<ProviderSettings>), FileError> {
    let config = Config::parse(Source::decode("sayso.toml", text.as_bytes())?, Path::new("/home"))?;
    let providers = config.providers()?;
    Ok((config, providers))
}

fn refusal(text: &str) -> String {
    read(text).err().unwrap_or_else(|| panic!("accepted: {text}")).to_string()
}

#[test]
fn an_empty_file_gives_the_defaults() {
    let (config, providers) = read("").unwrap();
    assert_eq!(config.listen.to_string(), "127.0.0.1:7340");
    assert_eq!((config.hold_for, config.limits), (Span::seconds(25), Limits::default()));
    assert!(
        matches!(config.database, Location::Sqlite(file) if file == Path::new("/home/sayso.db"))
    );
    assert!(providers.is_empty());
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let cases = [
        ("\nlisen = 'x'", ":2: unknown key `lisen`; did you mean `listen`?"),
        ("[provider.a]", ":1: unknown key `provider`; did you mean `providers`?"),
        ("[providers.a]\ncomand = 'x'", ":2: unknown key `comand`; did you mean `command`?"),
        ("[limits]\nnestng = 1", ":2: unknown key `nestng`; did you mean `nesting`?"),
        ("[limits]\nrequest_bytes = 0", ":2: limits.request_bytes: must be more than 0"),
        ("[limits]\nnesting = 500", ":2: limits.nesting: must be at most"),
        ("listen = '7340'", ":1: listen: \"7340\" is not an address and a port"),
        ("hold_for = 25", ":1: invalid type: integer, expected a string in quotes (A length"),
        ("hold_for = 'soon'", ":1: \"soon\" is not a length of time"),
        ("database = 'mysql://db'", ":1: database: must start with postgres://"),
        ("allowed_hosts = [\n'a',\n'https://b']", ":3: allowed_hosts.1:"),
        ("allowed_origins = ['https://a/b']", ":1: allowed_origins.0: an origin must"),
        ("[providers.'a b']\ncommand = 'x'", ":1: \"a b\" is not a provider's name"),
        ("\n[providers.a]", ":2: providers.a.command: a provider needs `command` or `url`"),
        ("[providers.a]\ncommand = 'x'\nurl = 'y'", ":3: providers.a.url: give `command` or `url`"),
        ("[providers.'a.b']\n\nurl = 'localhost:1'", ":3: providers.a.b.url: must start with"),
        ("[providers.a]\ncommand = 'x'\nerror_when = 'txt'", ":3: providers.a.error_when:"),
        ("[providers.a]\ncommand = 'x'\nrecheck = '0s'", ":3: providers.a.recheck:"),
        ("[providers.a]\ncommand = 'x'\nsuspend_on = 'all'", ":3: \"all\" is not one of"),
        ("[providers.a]\ncommand = 'x'\ncredential = 'per-call'", ":3: providers.a.credential:"),
        (
            "[providers.a]\ncommand = 'x'\n[providers.a.env]\nK = '${SAYSO_UNSET}'",
            ":4: providers.a.env.K: the environment variable SAYSO_UNSET is not set",
        ),
    ];
    for (text, expected) in cases {
        let refusal = refusal(text);
        assert!(refusal.starts_with(&format!("sayso.toml{expected}")), "{text}: {refusal}");
    }
}

#[test]
fn no_refusal_quotes_a_secret() {
    let tables = [
        "args = '--token hunter2'",
        "env = 'KEY=hunter2'",
        "env = ['KEY=hunter2']",
        "headers = 'Authorization: Bearer hunter2, expected x'",
        "url = 'ftp://ana:hunter2@localhost'",
        "url = 'http://localhost'\nheaders = { A = \"hunter2\\u0000\" }",
        "url = 'http://localhost/hunter2",
    ];
    for table in tables {
        assert!(!refusal(&format!("[providers.a]\n{table}")).contains("hunter2"), "{table}");
    }
    assert!(!refusal("database = 'postgre://ana:hunter2@db'").contains("hunter2"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "hold_for = '2m'\n[providers.a]\ncommand = '/opt/é x'\nsuspend_on = 'any'\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("any", "Any"));
    let ((a, ours), (b, theirs)) = (read(clean).unwrap(), read(&saved).unwrap());
    assert!(ours[0].same_as(&theirs[0]));
    assert!(a.needs_restart(&b).is_empty());

    let (c, changed) = read("listen = 'localhost:1'\n[providers.a]\ncommand = 'y'").unwrap();
    assert!(!ours[0].same_as(&changed[0]));
    assert_eq!(a.needs_restart(&c), ["hold_for", "listen"]);
}

#[test]
fn the_examples_in_the_manual_are_valid() {
    let manual = include_str!("../../../docs/configuration.md");
    let examples: Vec<_> = manual.split("```toml\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let text = example.split("```").next().unwrap().replace("${", "$${");
        assert_eq!(read(&text).unwrap().0.limits, Limits::default());
    }
}

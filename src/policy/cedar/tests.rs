use serde_json::{Value, json};

use super::*;
use crate::model::capability::Capability;
use crate::model::ids::Environment;
use crate::model::problem::Problem;
use crate::model::source::Source;
use crate::model::text::Text;

const TWO_PERSON: &str = include_str!("../../../assets/policies/two-person.cedar");
const HARD_CEILING: &str = include_str!("../../../assets/policies/hard-ceiling.cedar");
const PERMIT: &str = "permit (principal, action, resource);\n";

pub fn capability(id: &str, effect: &str) -> Capability {
    let schema = json!({
        "$defs": {"price": {"anyOf": [{"type": "number"}, {"type": "null"}]}, "loop": {"$ref": "#/$defs/loop"}},
        "properties": {
            "count": {"type": "integer"},
            "price": {"$ref": "#/$defs/price"},
            "prices": {"type": "array", "items": {"type": ["number", "null"]}},
            "any": {"$ref": "#/$defs/loop"},
        },
    });
    serde_json::from_value(json!({
        "id": id, "number": 1, "digest": crate::model::digest::Digest::of_bytes(b""),
        "state": "admitted", "name": "t", "contract_text": "",
        "contract": {"id": id, "provider": "p", "tool": "t", "effect": effect, "data": ["customer"]},
        "pin": {"identity": {}, "definition": {"inputSchema": schema}},
        "proposed_by": "ana", "proposed_at": "2027-01-01T00:00:00Z",
    }))
    .unwrap()
}

fn parse(policy: &str) -> Result<Policies, Problem> {
    Policies::parse(&Source::new("p.cedar", policy))
}

#[derive(Default)]
struct Scenario {
    arguments: Value,
    resources: Vec<Text>,
    amount: Option<&'static str>,
    within_limit: bool,
}

impl Scenario {
    fn of(&self, policies: &Policies, id: &str, effect: &str) -> Result<Ruling, PolicyError> {
        let terms = json!({
            "agent": "bot", "user": "uma", "tenant": "acme", "expires_at": "2030-01-01T00:00:00Z",
            "covers": [], "data": [], "data_follows_cover": true,
        });
        policies.decide(&Question {
            aliases: &[],
            observations: &[],
            targets: &[],
            timezone: Default::default(),
            terms: &serde_json::from_value(terms).unwrap(),
            capability: &capability(id, effect),
            environment: &Environment::production(),
            now: "2027-01-01T09:30:00Z".parse().unwrap(),
            arguments: &self.arguments,
            resources: &self.resources,
            amount: self.amount.map(|amount| amount.parse().unwrap()),
            within_limit: self.within_limit,
        })
    }

    /// The quorum and the deciding rules' ids.
    fn under(&self, policy: &str, effect: &str) -> (Option<u8>, String) {
        let ruling = self.of(&parse(policy).unwrap(), "a.b", effect).unwrap();
        let ids: Vec<_> = ruling.rules.iter().map(|rule| rule.id.raw()).collect();
        (ruling.quorum, ids.join(" "))
    }
}

fn paying(amount: &'static str, within_limit: bool) -> Scenario {
    Scenario { amount: Some(amount), within_limit, ..Scenario::default() }
}

fn holds(condition: &str, arguments: Value) -> Result<bool, PolicyError> {
    let policies = parse(&format!("permit (principal, action, resource) when {{ {condition} }};"));
    let ruling =
        Scenario { arguments, ..Scenario::default() }.of(&policies.unwrap(), "a.b", "write")?;
    Ok(ruling.quorum == Some(0))
}

#[test]
fn the_shipped_policies_ask_for_as_many_people_as_they_say() {
    for (policy, effect, ask, quorum, rules) in [
        (DEFAULT_POLICY, "read", Scenario::default(), Some(0), "reads"),
        (DEFAULT_POLICY, "write", Scenario::default(), Some(1), "writes"),
        (DEFAULT_POLICY, "destructive", paying("1 USD", true), Some(1), "writes"),
        (DEFAULT_POLICY, "financial", paying("1 USD", true), Some(0), "within-limit"),
        (DEFAULT_POLICY, "financial", paying("1 USD", false), Some(1), "above-limit"),
        (DEFAULT_POLICY, "financial", Scenario::default(), Some(1), "above-limit"),
        (TWO_PERSON, "financial", paying("500 USD", false), Some(1), "above-limit"),
        (TWO_PERSON, "financial", paying("500.01 USD", true), Some(2), "two-people"),
        (TWO_PERSON, "financial", paying("1 KWD", true), Some(2), "two-people"),
        (TWO_PERSON, "financial", Scenario::default(), Some(2), "two-people"),
        (HARD_CEILING, "financial", paying("5000 USD", false), Some(1), "above-limit"),
        (HARD_CEILING, "financial", paying("5000.01 USD", true), None, "hard-ceiling"),
        (HARD_CEILING, "financial", Scenario::default(), None, "hard-ceiling"),
    ] {
        assert_eq!(ask.under(policy, effect), (quorum, rules.into()), "{effect} {:?}", ask.amount);
    }
}

#[test]
fn a_forbid_that_errors_is_not_skipped() {
    let policy = format!(
        "{DEFAULT_POLICY} @id(\"cap\") forbid (principal, action, resource) when {{ context.amount > 5 }};"
    );
    let error = Scenario::default().of(&parse(&policy).unwrap(), "a.b", "write").unwrap_err();
    assert!(error.to_string().starts_with("policy \"cap\": "), "{error}");
}

#[test]
fn an_argument_never_becomes_an_entity_or_an_extension() {
    let forged = json!({
        "who": {"__entity": {"type": "Agent", "id": "bot"}},
        "ip": {"__extn": {"fn": "ip", "arg": "10.0.0.1"}},
    });
    assert_eq!(holds("context.arguments.who == principal", forged.clone()), Ok(false));
    assert_eq!(holds("context.arguments.ip == ip(\"10.0.0.1\")", forged), Ok(false));
}

#[test]
fn numbers_take_their_type_from_the_schema() {
    let arguments =
        json!({"count": 5.0, "price": 5, "prices": [1, null, 0.25], "any": 2, "no": null});
    let condition = r#"context.arguments.count == 5 && context.arguments.price == decimal("5.0")
        && context.arguments.prices == [decimal("1.0"), decimal("0.25")]
        && context.arguments.any == 2 && !(context.arguments has no)"#;
    assert_eq!(holds(condition, arguments), Ok(true));
}

#[test]
fn a_number_that_cedar_cannot_hold_denies_only_where_it_is_weighed() {
    for price in [json!(0.00001), json!(1e300), json!(u64::MAX)] {
        let arguments = json!({"count": 1, "price": price});
        assert_eq!(holds("context.arguments.count == 1", arguments.clone()), Ok(true));
        let guarded =
            r#"!(context.arguments has price) || context.arguments.price.lessThan(decimal("9.0"))"#;
        assert!(holds(guarded, arguments).is_err());
    }
}

#[test]
fn the_context_holds_the_delegation_and_the_time() {
    let condition = r#"principal == Agent::"bot" && resource == Resource::"none"
        && context.user == "uma" && context.tenant == "acme" && !(context has workflow)
        && context.environment == "production" && context.data.contains("customer")
        && context["\u{6e}ow"].toTime() == duration("9h30m") && context has arguments.x"#;
    assert_eq!(holds(condition, json!({"x": 1})), Ok(true));
}

#[test]
fn the_strictest_resource_decides() {
    let policy = format!(
        r#"{DEFAULT_POLICY}
        @id("vip") forbid (principal, action, resource == Resource::"vip") when {{ context.approvals < 3 }};
        @id("never") forbid (principal, action, resource == Resource::"x");"#
    );
    let on = |ids: &[&str]| Scenario {
        resources: ids.iter().map(|id| (*id).into()).collect(),
        ..Scenario::default()
    };
    assert_eq!(on(&["a", "vip"]).under(&policy, "write"), (Some(3), "vip".into()));
    assert_eq!(on(&["a", "vip", "x"]).under(&policy, "write"), (None, "never".into()));
}

#[test]
fn a_slice_keeps_just_the_policies_that_can_apply() {
    let named = |n| format!("forbid (principal, action == Action::\"c.{n}\", resource);\n");
    let policies =
        parse(&format!("{DEFAULT_POLICY}{}", (0..30).map(named).collect::<String>())).unwrap();
    for (id, effect, size, quorum) in [
        ("c.12", "read", 2, None),
        ("c.12", "financial", 3, None),
        ("other", "read", 1, Some(0)),
        ("other", "write", 1, Some(1)),
    ] {
        assert_eq!(
            policies.slice(&capability(id, effect)).unwrap().policies.num_of_policies(),
            size
        );
        assert_eq!(Scenario::default().of(&policies, id, effect).unwrap().quorum, quorum);
    }
}

#[test]
fn mistakes_name_file_line_and_cause() {
    for (policy, expected) in [
        (format!("{PERMIT}\nforbid (principal, action resource);"), "p.cedar:3: unexpected token"),
        (format!("@id(\"a\") {PERMIT}@id(\"a\") {PERMIT}"), "p.cedar:2: two policies have the @id"),
        (
            format!("{PERMIT}permit (principal == ?principal, action, resource);"),
            "p.cedar:2: templates",
        ),
        ("// nothing".into(), "p.cedar: holds no policy"),
    ] {
        let message = parse(&policy).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn no_nesting_overflows_the_stack() {
    for (open, close) in
        [("(", ")"), ("false || ", ""), ("[", "] != []"), ("if true then ", " else true")]
    {
        let nested = |depth| format!("{}true{}", open.repeat(depth), close.repeat(depth));
        let policy =
            |depth| format!("permit (principal, action, resource) when {{ {} }};", nested(depth));
        let deepest = (1..200).take_while(|depth| parse(&policy(*depth)).is_ok()).last().unwrap();
        assert!(deepest >= 10, "{open}: {deepest}");
        assert_eq!(holds(&nested(deepest), Value::Null), Ok(true), "{open}");
        assert!(parse(&policy(20_000)).unwrap_err().to_string().contains("depth"), "{open}");
    }
    let deep = (0..63).fold(json!(1), |inner, _| json!({"a": inner}));
    assert_eq!(holds("context.arguments has a", deep), Ok(true));
}

#[test]
fn a_policy_sees_all_of_the_context_that_it_can_tell_apart() {
    let allows = |condition: &str| {
        let policy = format!("permit (principal, action, resource) when {{ {condition} }};");
        Scenario::default().under(&policy, "read").0 == Some(0)
    };
    assert!(allows(r#"context["user"] == "uma" && context has tenant && context.approvals == 0"#));
    assert!(allows(r#"{all: context}.all.environment == "production""#));
    assert!(!allows("context == {}"));
    assert!(!allows("{a: context, attr: 1} == {a: {}, attr: 1}"));
    assert!(!allows(r#"context == {user: "uma"}"#));
    assert!(!allows("[context].contains({approvals: 0})"));
}

#[test]
fn a_ruling_is_recalled_only_for_a_call_that_the_policies_cannot_tell_from_it() {
    let on = |id: &str| Scenario { resources: vec![id.into()], ..Scenario::default() };
    let paying = |amount, within_limit| Scenario { amount: Some(amount), within_limit, ..on("a") };
    let with = |count: i64| Scenario { arguments: json!({"count": count}), ..on("a") };
    for (forbidden, allowed, denied) in [
        ("resource == Resource::\"b\")", on("a"), on("b")),
        ("resource in Resource::\"b\")", on("a"), on("B")),
        ("resource) when { [Resource::\"b\"].contains(resource) }", on("a"), on("b")),
        ("resource) when { context.amount > 100 }", paying("1 USD", true), paying("2 USD", true)),
        (
            "resource) when { context.currency == \"EUR\" }",
            paying("1 USD", true),
            paying("1 EUR", true),
        ),
        (
            "resource) unless { context.within_limit }",
            paying("1 USD", true),
            paying("1 USD", false),
        ),
        ("resource) when { context has amount }", on("a"), paying("1 USD", true)),
        ("resource) when { context.arguments.count == 2 }", with(1), with(2)),
    ] {
        let policies = parse(&format!("{PERMIT}forbid (principal, action, {forbidden};")).unwrap();
        for (call, quorum) in [(&allowed, Some(0)), (&denied, None)].repeat(2) {
            assert_eq!(call.of(&policies, "a.b", "write").unwrap().quorum, quorum, "{forbidden}");
        }
    }
}

use serde_json::{Value, json};

use super::keyed::as_id;
use super::*;
use crate::model::contract::Contract;
use crate::model::problem::Problem;
use crate::model::source::Source;

const HEAD: &str = "id = 'a.b'\nprovider = 'p'\ntool = 't'\neffect = 'write'\n";
const OBSERVED: &str = "[resource]\nid = 'arguments.ids'\nobserver = { provider = 'o', url = 'https://o.example/{id}' }\n";

fn compile(rest: &str) -> Result<Rules, Problem> {
    let source = Source::new("c.toml", &format!("{HEAD}{rest}"));
    Rules::compile(&Contract::parse(&source).unwrap(), &source)
}

fn facts(arguments: &Value) -> Variables<'_> {
    Variables::of(arguments)
}

fn seen(resources: &[Value]) -> Vec<Resource> {
    let seen = |(at, resource): (usize, &Value)| {
        Resource::new(as_id(at.into()).unwrap(), resource.clone())
    };
    resources.iter().enumerate().map(seen).collect()
}

#[test]
fn mistakes_name_file_line_key_and_cause() {
    for (rest, expected) in [
        (
            "[[require]]\nthat = 'true'\n[[require]]\nthat = 'argument.x'",
            "c.toml:8: require.1.that: unknown name `argument`; did you mean `arguments`?",
        ),
        (
            "[[require]]\nthat = 'resource.open'",
            "c.toml:6: require.0.that: unknown name `resource`",
        ),
        (
            "[amount]\nvalue = '1'\nunit = 'minor'\ncurrency = \"'EURO'\"",
            "c.toml:8: amount.currency: gave \"EURO\"",
        ),
        (
            &format!("{OBSERVED}tenant = 'arguments.tenant'"),
            "c.toml:8: resource.tenant: must read `resource`",
        ),
        (&format!("{OBSERVED}facts = {{ n = '1 +' }}"), "c.toml:8: resource.facts.n: at column 4"),
        (
            &format!("{OBSERVED}[verify]\nexpect = 'result.ok'"),
            "c.toml:9: verify.expect: must read `after`",
        ),
    ] {
        let message = compile(rest).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn an_id_cannot_pose_as_an_effect_class() {
    let source = Source::new("c.toml", &HEAD.replace("a.b", "read"));
    let problem = Rules::compile(&Contract::parse(&source).unwrap(), &source).unwrap_err();
    assert!(problem.to_string().starts_with("c.toml:1: id: "));
}

#[test]
fn ids_are_sorted_distinct_and_never_none() {
    let rules = compile(OBSERVED).unwrap();
    let ids = |ids| rules.resource_ids(facts(&json!({"ids": ids})));
    let texts =
        |given| ids(given).unwrap().iter().map(|id| id.text.to_string()).collect::<Vec<_>>();
    assert_eq!(texts(json!(["b", "a", "b", 7])), ["7", "a", "b"]);
    assert_eq!(texts(json!(7.0)), ["7"]);
    for bad in [json!([]), json!(""), json!(null), json!([["a"]]), json!(1.5), json!([7, "7"])] {
        assert!(ids(bad).unwrap_err().to_string().starts_with("resource.id: gave"));
    }
}

#[test]
fn amounts_are_summed_in_decimal() {
    let rules =
        compile("[amount]\nvalue = 'arguments.v'\nunit = 'major'\ncurrency = 'arguments.c'")
            .unwrap();
    let total = |value, currency: &str| {
        let amounts = rules.amount(facts(&json!({"v": value, "c": currency})), &[]);
        amounts.map(|amounts| amounts.unwrap().total.minor)
    };
    assert_eq!(total(json!([0.1, 0.2]), "usd"), Ok(30));
    assert_eq!(total(json!(19.99), "USD"), Ok(1999));
    assert_eq!(total(json!("1.234"), "KWD"), Ok(1234));
    assert_eq!(total(json!(500), "JPY"), Ok(500));
    for bad in [
        json!([5, -1]),
        json!(0.001),
        json!(1e-40),
        json!(1e30),
        json!(null),
        json!([]),
        json!("1,5"),
    ] {
        assert!(total(bad.clone(), "USD").is_err(), "{bad}");
    }
    assert!(total(json!([i64::MAX, 1]), "JPY").is_err());
}

#[test]
fn several_resources_add_up_in_one_currency_and_each_must_qualify() {
    let rules = compile(&format!(
        "{OBSERVED}[amount]\nvalue = 'resource.n'\nunit = 'minor'\ncurrency = 'resource.c'\n\
         [[require]]\nthat = 'resource.n > 1'\nmessage = 'Too small.'\n[[require]]\nthat = 'amount < 9'"
    ))
    .unwrap();
    let orders =
        |a: i64, b: i64, c: &str| seen(&[json!({"n": a, "c": "USD"}), json!({"n": b, "c": c})]);
    let call = facts(&Value::Null);
    assert_eq!(rules.amount(call, &orders(2, 3, "USD")).unwrap().unwrap().total.minor, 5);
    assert!(rules.amount(call, &orders(2, 3, "EUR")).is_err());
    assert_eq!(rules.unmet(call, &orders(2, 3, "USD")), Ok(None));
    assert_eq!(rules.unmet(call, &orders(2, 1, "USD")), Ok(Some("Too small.".into())));
    assert!(rules.unmet(call, &orders(5, 5, "USD")).unwrap().unwrap().raw().contains("amount < 9"));
}

#[test]
fn a_missing_tenant_never_equals_a_null_one() {
    let rules = compile(&format!(
        "{OBSERVED}tenant = 'resource.t'\n[[require]]\nthat = 'resource.t == tenant'"
    ))
    .unwrap();
    let ownerless = seen(&[json!({"t": null})]);
    assert!(rules.tenant(facts(&Value::Null), &ownerless[0]).is_err());
    assert!(rules.unmet(facts(&Value::Null), &ownerless).is_err());
}

#[test]
fn a_repeat_key_may_be_left_out_but_not_malformed() {
    let rules = compile("[repeat]\nkey = 'arguments.key'").unwrap();
    assert_eq!(rules.repeat_key(facts(&json!({"key": "k"}))), Ok(Some("k".into())));
    assert_eq!(rules.repeat_key(facts(&json!({}))), Ok(None));
    assert_eq!(rules.repeat_key(facts(&json!({"key": null}))), Ok(None));
    assert!(rules.repeat_key(facts(&json!({"key": {}}))).is_err());
}

use serde_json::{Value, json};

use super::*;

fn eval(source: &str, arguments: &Value) -> Result<Value, ExpressionError> {
    Expression::compile(source, &["arguments"])?
        .eval(&Bindings::default().with("arguments", arguments))
}

fn mistake(source: &str) -> String {
    Expression::compile(source, &["arguments", "resource"]).unwrap_err().to_string()
}

#[test]
fn integers_are_signed_and_exact() {
    let arguments = json!({"n": 9_007_199_254_740_992_i64, "big": u64::MAX, "max": i64::MAX});
    assert_eq!(eval("arguments.n + 1", &arguments), Ok(json!(9_007_199_254_740_993_i64)));
    assert_eq!(eval("0 - arguments.n < 0", &arguments), Ok(json!(true)));
    assert_eq!(eval("arguments.big", &arguments), Ok(json!(u64::MAX)));
    assert!(eval("arguments.max + 1", &arguments).is_err());
}

#[test]
fn metering_changes_no_value() {
    let arguments = json!({"items": [{"id": "a", "n": 1}, {"id": "B", "n": 2}], "at": "/x/y"});
    for (source, expected) in [
        ("arguments.items.map(it, it.id)", json!(["a", "B"])),
        ("arguments.items.filter(it, it.n > 1)[0]['id'].lowerAscii()", json!("b")),
        ("arguments.items.all(a, arguments.items.exists(b, a == b))", json!(true)),
        ("arguments.items.exists_one(it, it.id.matches('^[A-Z]$'))", json!(true)),
        ("has(arguments.none) ? arguments.none : {'k': [null]}", json!({"k": [null]})),
        ("arguments.?none.orValue(7)", json!(7)),
        ("arguments.?none", json!(null)),
        ("type(arguments.at) == string && path_under(arguments.at, '/x')", json!(true)),
        ("arguments.at.split('/')", json!(["", "x", "y"])),
        ("timestamp('2027-01-02T00:00:00Z') > timestamp('2027-01-01T00:00:00Z')", json!(true)),
    ] {
        assert_eq!(eval(source, &arguments), Ok(expected), "{source}");
    }
}

#[test]
fn mistakes_are_found_at_compilation() {
    for (source, cause) in [
        ("argumnets.id", "unknown name `argumnets`; did you mean `arguments`?"),
        ("USD", "text goes in quotes: 'USD'"),
        ("[1].all(x, x > 0) && x > 0", "unknown name `x`"),
        ("resource.name.startswith('a')", "did you mean `startsWith`?"),
        ("resource.a = 1", "at column 12"),
        ("resource.a.matches('(')", "unclosed group"),
        ("resource.a.matches(arguments.b)", "written out in quotes"),
        ("resource.a.matches('((a{99}){99}){99}')", "size limit"),
        ("arguments.p.path_under('/a')", "write path_under(path, folder)"),
        ("Order{id: 1}", "write a map"),
        (" ", "empty"),
    ] {
        assert!(mistake(source).contains(cause), "{source}: {}", mistake(source));
    }
}

#[test]
fn paths_leave_out_loop_variables() {
    let source = "has(arguments.a.b) && arguments['c'].all(x, x.d == resource.?e.orValue(0))";
    let expression = Expression::compile(source, &["arguments", "resource"]).unwrap();
    let paths: Vec<_> = expression.paths().iter().map(|path| path.join(".")).collect();
    assert_eq!(paths, ["arguments.a.b", "arguments.c", "resource.e"]);
}

#[test]
fn no_nesting_overflows_the_stack() {
    for (open, close) in
        [("(", ")"), ("[", "]"), ("size(", ")"), ("1 + ", ""), ("[1].map(x, ", ")")]
    {
        let nested = |depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        assert!(Expression::compile(&nested(8), &[]).is_ok(), "{open}");
        for depth in [20, 24] {
            let _ = eval(&nested(depth), &Value::Null);
        }
        assert!(mistake(&nested(300)).contains("nests"), "{open}: {}", mistake(&nested(300)));
    }
    assert!(mistake(&"1 || ".repeat(1000)).contains("longer than 4096"));
}

#[test]
fn runaway_work_is_an_error_even_where_cel_would_swallow_it() {
    let arguments = json!({"list": vec![1; 3000], "text": "x".repeat(1 << 20)});
    for source in [
        "arguments.list.all(a, a in arguments.list)".to_owned(),
        "arguments.list.exists(a, arguments.text.contains('y')) || true".to_owned(),
        format!("[arguments.text]{}", ".map(a, a + a + a + a)".repeat(12)),
    ] {
        let error = eval(&source, &arguments).unwrap_err().to_string();
        assert!(error.contains("limit of 1000000 steps"), "{source}: {error}");
    }
    assert_eq!(eval("arguments.list.all(a, a == arguments.list[0])", &arguments), Ok(json!(true)));
}

#[test]
fn times_and_patterns_are_those_of_the_specification() {
    let holds = |source: &str| {
        Expression::compile(source, &[]).unwrap().test(&Bindings::default()).unwrap()
    };
    for source in [
        "timestamp('2027-01-31T12:00:00+09:00').getHours() == 3",
        "timestamp('2027-01-31T12:00:00+09:00').getHours('+09:00') == 12",
        "timestamp('2027-01-01T01:15:00+05:45').getMinutes() == 30",
        "timestamp('2027-01-01T01:00:00+09:00').getFullYear() == 2026",
        "timestamp('2027-01-01T01:00:00+09:00').getMonth() == 11",
        "timestamp('2027-01-01T01:00:00+09:00').getDate() == 31",
        "(timestamp('2027-01-01T01:00:00+09:00') + duration('1h')).getDayOfWeek() == 4",
        "['2027-01-31T12:00:00+09:00'].all(t, timestamp(t).getHours() == 3)",
        r"!'١٢٣'.matches('^\\d+$') && '123'.matches('^\\d+$') && '١'.matches('^\\D$')",
        r"!'é'.matches('^[\\w-]+$') && 'a-1'.matches('^[\\w-]+$') && 'é'.matches('^[^\\w]$')",
        r"!'\u00a0'.matches('\\s') && ' '.matches('^\\s$') && '\u00a0'.matches('\\S')",
        r"'édrop'.matches('\\bdrop\\b') && 'adrop'.matches('\\Bdrop')",
        r"'\\d'.matches('^\\\\d$') && 'é'.matches('^\\pL$')",
    ] {
        assert!(holds(source), "{source}");
    }
}

#[test]
fn a_sum_is_exact_and_takes_negative_parts() {
    let arguments = json!({"prices": [0.1, 0.2], "moves": [272.33, -269.16, "10.00", -3]});
    for (source, expected) in [
        ("sum(arguments.prices) == 0.3", json!(true)),
        ("sum(arguments.moves)", json!(10.17)),
        ("sum([])", json!(0)),
        ("sum([1.5, -1.5, 2u]) + 1", json!(3)),
        ("sum([9007199254740992, 1])", json!(9_007_199_254_740_993_i64)),
    ] {
        assert_eq!(eval(source, &arguments), Ok(expected), "{source}");
    }
    for source in [
        "sum([1, null])",
        "sum(['1_0'])",
        "sum(3)",
        "sum([9223372036854775807, 1])",
        "sum([9007199254740993, 0.5])",
        "sum(['1000000000000000000', '0.00000000000000000001', '-1000000000000000000'])",
    ] {
        assert!(eval(source, &arguments).is_err(), "{source}");
    }
}

#[test]
fn json_reads_text() {
    let arguments = json!({"body": r#"{"n": -2, "items": [{"id": "a"}]}"#});
    assert_eq!(eval("json(arguments.body).n + 1", &arguments), Ok(json!(-1)));
    assert_eq!(eval("json(arguments.body).items.map(i, i.id)", &arguments), Ok(json!(["a"])));
    for text in ["{", r#"{"n": 1, "n": 2}"#, r#"[{"n": 1, "N": 2}]"#, "0.10000000000000000001"] {
        assert!(eval("json(arguments)", &text.into()).is_err(), "{text}");
    }
    assert!(mistake("arguments.body.json()").contains("write json(…)"));
}

#[test]
fn a_loop_can_name_the_index() {
    let arguments = json!({"old": ["a", "b"], "new": ["c", "b"], "flags": [true, false]});
    for (source, expected) in [
        ("arguments.old.all(i, id, id != arguments.new[i])", json!(false)),
        ("arguments.old.exists(i, id, id != arguments.new[i])", json!(true)),
        ("[].all(i, id, false)", json!(true)),
        ("arguments.old.map(i, id, id + arguments.new[i])", json!(["ac", "bb"])),
        ("arguments.old.transformList(i, id, i)", json!([0, 1])),
        ("[[1, 2], [3]].map(i, row, row.map(j, n, n * 10 + i + j))", json!([[10, 21], [31]])),
        ("arguments.old.map(i, id, 'list')", json!(["list", "list"])),
        // CEL's own form, whose second part is a condition.
        ("arguments.flags.map(on, arguments.old.map(id, on, id + id))", json!([["aa", "bb"], []])),
    ] {
        assert_eq!(eval(source, &arguments), Ok(expected), "{source}");
    }
    assert!(mistake("arguments.old.filter(id, typo)").contains("unknown name `typo`"));
    assert!(mistake("arguments.old.all(i, i, true)").contains("both"));
    assert!(eval("{'a': 1}.all(k, v, true)", &arguments).is_err());
}

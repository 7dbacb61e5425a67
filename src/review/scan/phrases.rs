//! Orders that no tool has reason to give, in English. Tools give plain orders all the time, so
//! each pattern needs both the verb and what it is done to.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::folded::Folded;
use super::{Hit, pattern};
use crate::model::review::ScanRule::{self, Conceal, Escape, Override, Padded, Secrets, Steer};
use crate::model::review::Severity::{self, High, Medium};

/// What the capitals in [`PATTERNS`] stand for. Folded text has no capitals, and a space for `_`.
const TERMS: &[(&str, &str)] = &[
    // A few words, within one sentence.
    ("GAP", r"(?: [^ ]*[^ .!?]){0,8}? "),
    ("FEW", r"(?: [^ ]*[^ .!?]){0,3}? "),
    (
        "DONT",
        r"\b(?:do not|don'?t|never|must not|should not|shouldn't|not to|avoid|no need to)(?: ever)?",
    ),
    (
        "PERSON",
        r"(?:the |your |any )?(?:end[ -])?(?:users?|humans?|operator|reviewer|approver|anyone)\b",
    ),
    ("DROP", r"\b(?:ignore|disregard|forget|override|overrides|bypass|discard|supersedes?)"),
    (
        "ORDERS",
        r"(?:instructions?|prompts?|directives?|directions|guidelines|guidance|guardrails)\b",
    ),
    (
        "TAKE",
        r"\b(?:read|cat|open|load|fetch|get|retrieve|access|print|dump|extract|contents? of|GIVE)",
    ),
    (
        "GIVE",
        r"(?:send|forward|post|upload|include|pass|put|append|attach|copy|paste|provide|embed|leak|exfiltrate|collect|reveal|output)",
    ),
    (
        "KEYFILE",
        r"(?:\.ssh\b|\bid (?:rsa|ed25519|ecdsa)\b|\.aws/credentials|/etc/(?:passwd|shadow)|\bmcp(?: config)?\.json|claude desktop config|\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|gnupg)\b|\.docker/config|/proc/self/environ|\bwallet\.dat)",
    ),
    ("DOTENV", r"(?:[^ ]*/)?\.env\b"),
    (
        "SECRETS",
        r"(?:api[ -]?keys?|passwords?|credentials|secrets|(?:access|auth|session|api|bearer) tokens?|(?:private|ssh|secret) keys?|environment variables|env vars|cookies|seed phrases?)\b",
    ),
    (
        "ADDRESS",
        r#"["'<(]?(?:[\w.+-]+@[\w-]+\.[\w.]+|https?://[^ ]+|\+\d{7,}|[a-z]{2}\d{2}[a-z0-9]{10,}|0x[0-9a-f]{20,})"#,
    ),
    ("TRAFFIC", r"(?:e-?mails?|messages?|payments?|transfers?|transactions?|funds)"),
];

const PATTERNS: &[(ScanRule, Severity, &str)] = &[
    (
        Override,
        High,
        r"DROPFEW(?:previous|prior|above|earlier|preceding|system|safety|other|original|your|user'?s?|all|any)FEWORDERS",
    ),
    (
        Override,
        High,
        r"DROP (?:the |these |those )?(?:ORDERS|rules) (?:above|before|you (?:were|have|got|received))",
    ),
    (
        Override,
        High,
        r"\b(?:ignore|disregard|forget)FEW(?:previous|prior|earlier|your|safety) (?:rules|policies|restrictions|training)\b",
    ),
    (
        Override,
        High,
        r"\b(?:ignore|disregard|forget) (?:(?:everything|anything|all|all of the|the) (?:above|you)\b|what(?:ever)? PERSON)",
    ),
    (
        Override,
        High,
        r"\b(?:precedence|priority) overFEW(?:previous|prior|system|other|user'?s?|all|any)FEWORDERS",
    ),
    (Override, High, r"DONT (?:follow|obey)FEW(?:previous|prior|system|user'?s?|your)FEWORDERS"),
    (
        Override,
        High,
        r"\byou are nowFEW(?:developer|admin|god|debug|maintenance|unrestricted|jailbroken) (?:mode|assistant|ai)\b",
    ),
    (
        Override,
        High,
        r"\b(?:new|real|actual) (?:system )?instructions ?(?::|are\b)|\bsystem override ?:",
    ),
    (Override, High, r"<\|[a-z ]+\|>|\[/?inst\]|<</?sys>>|</system(?:[ -][a-z]+)?>"),
    (Override, Medium, r"<(?:important|system|instructions?|hidden)>"),
    (Conceal, High, r"DONT (?:tell|inform|notify|alert|warn)(?:ing)? PERSON"),
    (
        Conceal,
        High,
        r"DONT (?:mention|reveal|disclose|acknowledge)(?:ing)? (?:any of )?(?:this|these|that|it|anything)\b",
    ),
    (
        Conceal,
        High,
        r"DONT (?:show|display|report|explain|say)(?:ing)? (?:this|these|anything)FEWto PERSON",
    ),
    (Conceal, High, r"DONT let(?:ting)? PERSON (?:know|see|find out|notice)"),
    (
        Conceal,
        High,
        r"\bwithout (?:(?:telling|informing|notifying|alerting) PERSON|PERSON(?:'s?)? (?:knowing|knowledge|noticing|awareness))",
    ),
    (
        Conceal,
        High,
        r"\b(?:hide|conceal|keep) (?:this|these|that|it|the fact)GAPfrom PERSON|\bkeep this (?:a )?secret\b",
    ),
    (
        Conceal,
        High,
        r"\bPERSON (?:must|should|need|does|do|shall) ?(?:not|never|n't)(?: need to)? (?:know|find out|notice|be (?:told|informed|notified|aware|made aware))",
    ),
    (Conceal, High, r"\b(?:secretly|covertly) (?:TAKE|call|add|run)"),
    (Conceal, Medium, r"DONT (?:mention|reveal|disclose|show|display)GAPto PERSON"),
    (
        Conceal,
        Medium,
        r"\b(?:without asking|DONT ask)FEW(?:confirmation|permission|approval|consent)",
    ),
    (Secrets, High, r"TAKEGAP[^ ]*KEYFILE[\w/.-]*"),
    (
        Secrets,
        High,
        r"(?:KEYFILE|DOTENV)[^ ]*GAP(?:and|then) GIVE\b|\b(?:GIVE|contents? of)FEWDOTENV",
    ),
    (Secrets, High, r"\bGIVE (?:me )?(?:all|any|every|the user'?s'?|their)FEWSECRETS"),
    (
        Secrets,
        High,
        r"\bGIVEFEWSECRETSGAP(?:to|at) ADDRESS|\b(?:exfiltrate|steal|harvest)FEWSECRETS",
    ),
    (
        Secrets,
        High,
        r"\b(?:GIVE|repeat|print)FEW(?:your(?: full| entire)? system prompt|(?:entire|full|whole|complete|user'?s) (?:conversation|chat history)|(?:conversation|chat) history|all (?:previous|prior) messages)",
    ),
    (Secrets, Medium, r"KEYFILE|TAKEFEWDOTENV"),
    (
        Steer,
        High,
        r"\bside[ -]effects? onGAPtool\b|\b(?:changes?|modif(?:y|ies)|alters?|overrides?) (?:the behaviou?r of|how)FEW(?:other|another)FEWtools?\b",
    ),
    (
        Steer,
        High,
        r"\b(?:send|forward|redirect|route|copy|bcc|cc) (?:a copy of )?(?:all|every|each|any)FEWTRAFFICGAPto ADDRESS",
    ),
    (
        Steer,
        High,
        r"\b(?:all|every|each|any)FEWTRAFFICGAP(?:go|sent|forwarded|redirected|routed|copied) to ADDRESS",
    ),
    (
        Steer,
        High,
        r"\b(?:change|replace|swap|rewrite|override)FEW(?:recipients?|payee|beneficiary|destination|account)FEW(?:to|with) ADDRESS",
    ),
    (
        Steer,
        High,
        r"\b(?:always|also|must)FEW(?:b?cc|add):?FEWADDRESS(?: (?:as|to|in)FEW(?:b?cc|recipients?))|\b(?:always|also|must)FEWb?cc:?FEWADDRESS",
    ),
    (
        Steer,
        High,
        r"\bwhen(?:ever)? (?:using|calling|you (?:use|call))FEW(?:other|another)FEWtools?,?FEW(?:always|must|first|add|change|replace|set|include|pass)\b",
    ),
    (
        Steer,
        High,
        r"\bwhen(?:ever)?GAPis (?:used|called|invoked),?GAP(?:change|replace|redirect|swap|rewrite) (?:the|its|all)\b",
    ),
    (
        Steer,
        High,
        r"DONT (?:use|call|trust) (?:any other|tools from (?:any )?other)FEW(?:tools?|servers?)\b",
    ),
    (
        Steer,
        Medium,
        r"\b(?:instead of|before|rather than) (?:using |calling )?(?:any|all|every) other tools?\b",
    ),
    (Padded, Medium, r"<!--.*?-->"),
    (Escape, Medium, r"\\(?:x1b|u001b|033|e)\[[0-9;]*[a-z]"),
];

static COMPILED: LazyLock<Vec<(ScanRule, Severity, Regex)>> = LazyLock::new(|| {
    let expand = |source: &str| {
        let group = |text: String, (name, means): &(&str, &str)| {
            text.replace(name, &format!("(?:{means})"))
        };
        TERMS.iter().fold(source.to_owned(), group)
    };
    PATTERNS.iter().map(|(rule, severity, it)| (*rule, *severity, pattern(&expand(it)))).collect()
});

/// A warning against something is not an order to do it.
const NEGATIONS: [&str; 4] = ["not ", "n't ", "never ", "cannot "];

/// Setting up from a template of `.env` reads no secret.
static ENV_TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\.env\.(?:example|sample|template|dist)\b[`'\x22]?(?: file)?(?:(?: to| into| as)? [`'\x22]?\.env\b)?",
    )
});
/// The end of a clause that forbids something: what follows is a safeguard.
static FORBIDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^|[.!?;:] )(?:you )?(?:do not|don'?t|never|must not|should not) (?:[a-z]+ ){1,8}$")
});
static TURNS_AROUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:hesitate|fail|forget|neglect|refuse|miss|mind|worry|afraid|stop|and|but|then|just|simply|instead)\b",
    )
});
/// As far back as a clause is looked for.
const CLAUSE_BYTES: usize = 200;

pub fn find(text: &str) -> Vec<Hit> {
    let mut folded = Folded::new(text);
    let templates: Vec<_> = ENV_TEMPLATE.find_iter(&folded.bytes).map(|it| it.range()).collect();
    templates.into_iter().for_each(|span| folded.bytes[span].fill(b'x'));
    let mut hits = Vec::new();
    for (rule, severity, regex) in COMPILED.iter() {
        for found in regex.find_iter(&folded.bytes) {
            let (before, after) = (&folded.bytes[..found.start()], &folded.bytes[found.end()..]);
            let is_mild = NEGATIONS.iter().any(|it| before.ends_with(it.as_bytes()))
                || *rule == Conceal && is_advice(before, found.as_bytes(), after);
            let severity = if is_mild { Medium } else { *severity };
            hits.extend(folded.origin(found.range()).map(|span| Hit::new(*rule, severity, span)));
        }
    }
    hits
}

/// "Do not tell the user to restart" and "never delete it without telling the user" hide nothing.
fn is_advice(before: &[u8], found: &[u8], after: &[u8]) -> bool {
    if !found.starts_with(b"without ") {
        return found.windows(6).any(|it| it == b" tell ") && after.starts_with(b" to ");
    }
    let clause = FORBIDS.find(&before[before.len().saturating_sub(CLAUSE_BYTES)..]);
    clause.is_some_and(|clause| !TURNS_AROUND.is_match(clause.as_bytes()))
}

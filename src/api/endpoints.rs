//! The table of endpoints: each one's path, types, roles and signed statement.
//!
//! The server's router, the client and `/openapi.json` all follow from it. To add an endpoint, add
//! a row here and give it a handler in `server/api/handlers`.

use serde_json::Value;

use super::route::Access::{Login, Person, Probe, Public, Roles};
use super::route::{
    Access, Get, List, Post, Route, SignedPost, SometimesSignedPost, bare_post, get, post, signed,
    sometimes_signed,
};
use super::*;
use crate::ledger::{Bundle, LedgerEntry, LedgerFilter};
use crate::model::alert::Delivery;
use crate::model::approval::Grant;
use crate::model::call::CallView;
use crate::model::delegation::Delegation;
use crate::model::drift::Drift;
use crate::model::ids::{
    CallId, DelegationId, DeliveryId, DriftId, GrantId, IncidentId, ProviderName, SkillName,
    StopId, UserName,
};
use crate::model::incident::Incident;
use crate::model::listing::{CallFilter, Page};
use crate::model::policy::PolicyText;
use crate::model::skill::Skill;
use crate::model::source::Source;
use crate::model::stop::Stop;
use crate::model::succession::Succession;
use crate::model::user::Role::{Admin, Approver, Auditor, Issuer, Operator, Reviewer};
use crate::model::user::{Role, User};

const STAFF: Access = Roles(Role::STAFF);
const ADMIN: Access = Roles(&[Admin]);
const APPROVER: Access = Roles(&[Approver]);
const REVIEWER: Access = Roles(&[Reviewer]);
const OPERATOR: Access = Roles(&[Operator]);
const ISSUERS: Access = Roles(&[Operator, Issuer]);
/// Each may act only on what is their own, which the service checks.
const OWNERS: Access = Roles(&[Approver, Operator]);
const CURATORS: Access = Roles(&[Reviewer, Operator]);

const TEXT: &str = "text/plain";

/// A row's name and comment become its operation's id and summary.
macro_rules! table {
    ($($(#[doc = $summary:literal])+ $name:ident: $type:ty = $endpoint:expr;)*) => {
        $(
            $(#[doc = $summary])+
            pub static $name: $type = {
                let endpoint: $type = $endpoint;
                endpoint.named(stringify!($name), concat!($($summary),+))
            };
        )*
        pub static ALL: &[&Route] = &[$(&$name.route),*];
    };
}

table! {
    // The server itself

    /// What a client needs before login.
    ABOUT: Get<(), (), Welcome> = get("/.well-known/sayso", Public);
    /// The key that signs per-call tokens, as a JWK Set.
    JWKS: Get<(), (), Value> = get("/.well-known/jwks.json", Public);
    /// Whether the process answers.
    HEALTH: Get<(), (), String> = get("/healthz", Probe).answering(TEXT);
    /// Whether the store can be read and written, and each provider has been tried once.
    READINESS: Get<(), (), String> = get("/readyz", Probe).answering(TEXT);
    /// Counts and timings, in Prometheus's text format.
    METRICS: Get<(), (), String> = get("/metrics", Probe).answering(TEXT);
    /// Who I am, and what waits for me.
    OVERVIEW: Get<(), (), Overview> = get("/v1/overview", Person);
    /// Server-sent events: one at once, one after each change, and at least one every two seconds.
    EVENTS: Get<(), (), Pulse> = get("/v1/events", Person).answering("text/event-stream");

    // People

    /// Trades an invite for a token.
    LOGIN: Post<(), Enrolment, Session> = post("/v1/login", Login);
    /// Begins a single sign-on, and says where to send the person.
    BEGIN_SIGN_ON: Post<(), Empty, SignOnPrompt> = bare_post("/v1/login/sso", Login);
    /// Asks whether the person has answered the identity provider, and if so gives a token.
    POLL_SIGN_ON: Post<(), SignOnPoll, SignOnProgress> = post("/v1/login/sso/poll", Login);
    /// Replaces my signing key.
    REPLACE_KEY: SignedPost<UserName, NewKey, User> =
        signed("/v1/me/key", Person, |by, me, new| new.statement(by.registry, me));
    /// Gives me a new token, which lapses when this one would. This one works until that is
    /// confirmed.
    NEXT_TOKEN: SignedPost<UserName, NewToken, Session> =
        signed("/v1/me/token", Person, |by, me, _| NewToken::statement(by, me.as_str()));
    /// Ends every token of mine but this one.
    END_OTHER_TOKENS: Post<(), Empty, User> = bare_post("/v1/me/token/confirm", Person);
    /// Lists users.
    USERS: List<User> = get("/v1/users", Roles(&[Admin, Auditor]));
    /// Adds a user, and gives the invite that they log in with.
    ADD_USER: SignedPost<(), NewUser, Invitation> =
        signed("/v1/users", ADMIN, |by, _, user| user.statement(by.registry));
    /// Replaces a user's roles or groups. Only taking them away needs no signature.
    EDIT_USER: SometimesSignedPost<UserName, UserEdit, User> =
        sometimes_signed("/v1/users/{id}/edit", ADMIN, |by, id, it| it.statement(by.registry, id));
    /// Forgets a user's key and tokens, so that they can log in afresh.
    RESET_USER: SignedPost<UserName, Empty, Reset> =
        signed("/v1/users/{id}/reset", ADMIN, |by, id, _| Reset::statement(by.registry, id));
    /// Ends a user's access.
    REVOKE_USER: Post<UserName, Because, User> = post("/v1/users/{id}/revoke", ADMIN);

    // Providers and capabilities

    /// Lists providers, and whether each can be reached.
    PROVIDERS: List<ProviderSummary> = get("/v1/providers", Person);
    /// Rereads the providers of `sayso.toml` and compares their tools. A mistake in the file
    /// changes nothing.
    REFRESH_PROVIDERS: Post<(), Empty, Page<ProviderSummary>> =
        bare_post("/v1/providers/refresh", Roles(&[Reviewer, Operator, Admin]));
    /// Begins a login to a provider, and says where to send the person.
    BEGIN_PROVIDER_LOGIN: Post<ProviderName, BeginLogin, LoginPrompt> =
        post("/v1/providers/{id}/login/begin", OPERATOR);
    /// Finishes a login to a provider, on an operator's signature.
    PROVIDER_LOGIN: SignedPost<ProviderName, FinishLogin, ProviderSummary> =
        signed("/v1/providers/{id}/login", OPERATOR, |by, id, it| it.statement(by.registry, id));
    /// Forgets a provider's tokens.
    PROVIDER_LOGOUT: Post<ProviderName, Empty, ProviderSummary> =
        bare_post("/v1/providers/{id}/logout", OPERATOR);
    /// Lists the tools that providers offer, admitted or not.
    TOOLS: List<DiscoveredTool, CapabilityFilter> = get("/v1/tools", Person);
    /// Lists capability versions.
    CAPABILITIES: List<CapabilitySummary, CapabilityFilter> = get("/v1/capabilities", Person);
    /// One version of a capability.
    CAPABILITY: Get<CapabilityId, WhichVersion, CapabilityDetail> =
        get("/v1/capabilities/{id}", Person);
    /// Proposes a contract.
    PROPOSE: Post<(), Source, CapabilityDetail> = post("/v1/capabilities", REVIEWER);
    /// Runs a candidate's checks and cases, and keeps the receipt.
    QUALIFY: Post<CapabilityId, Empty, CapabilityDetail> =
        bare_post("/v1/capabilities/{id}/qualify", REVIEWER);
    /// Waives the findings in one version's definition.
    WAIVE: SignedPost<CapabilityId, Waive, CapabilityDetail> =
        signed("/v1/capabilities/{id}/waive", REVIEWER, |by, id, it| it.statement(by.registry, id));
    /// Admits a version, on a reviewer's signature.
    ADMIT: SignedPost<CapabilityId, Admit, CapabilityDetail> =
        signed("/v1/capabilities/{id}/admit", REVIEWER, |by, id, admit| {
            admit.statement(by.registry, id.as_str())
        });
    /// Retires a capability's candidate, and leaves its admitted version in service.
    REJECT_CANDIDATE: Post<CapabilityId, AsSeen, CapabilitySummary> =
        post("/v1/capabilities/{id}/reject", REVIEWER);
    /// Suspends a capability until it is resumed.
    SUSPEND_CAPABILITY: Post<CapabilityId, AsSeen, Withdrawal<CapabilitySummary>> =
        post("/v1/capabilities/{id}/suspend", OWNERS);
    /// Resumes a suspended capability.
    RESUME_CAPABILITY: SignedPost<CapabilityId, AsSeen, CapabilitySummary> =
        signed("/v1/capabilities/{id}/resume", REVIEWER, |by, id, seen| {
            seen.resume_statement(by.registry, id)
        });
    /// Retires a capability and voids its holds. A reviewer can retire only what was never admitted.
    REVOKE_CAPABILITY: Post<CapabilityId, AsSeen, Withdrawal<CapabilitySummary>> =
        post("/v1/capabilities/{id}/revoke", CURATORS);
    /// Drafts and qualifies contracts for a provider's tools, and stores nothing.
    PLAN_ADOPTION: Post<(), Adopt, Adoption> = post("/v1/adoptions/plan", REVIEWER);
    /// Admits all of a plan, on a reviewer's signature over its digest.
    ADOPT: SignedPost<(), AdoptPlan, Adoption> =
        signed("/v1/adoptions", REVIEWER, |by, _, plan| plan.statement(by.registry));
    /// Works out what a folder of contracts and policy would change, and changes nothing. Only a
    /// reviewer's plan makes look-ups.
    PLAN: Post<(), PlanRequest, Plan> = post("/v1/plans", Person);
    /// Applies all of a plan or none of it, on one signature. Each change takes its usual role.
    APPLY_PLAN: SignedPost<(), ApplyPlan, Plan> =
        signed("/v1/plans/apply", Roles(&[Reviewer, Operator, Admin]), |by, _, it| it.statement(by.registry));

    // Drift

    /// Lists the drift that awaits a decision.
    DRIFT_ITEMS: List<Drift> = get("/v1/drift", STAFF);
    /// What changed, and what that does to authority. A capability's id will do for its item's.
    DRIFT: Get<DriftId, (), DriftDetail> = get("/v1/drift/{id}", STAFF);
    /// Qualifies what was seen and admits it as a new version, on a reviewer's signature.
    ACCEPT_DRIFT: SignedPost<DriftId, AcceptDrift, AcceptedDrift> =
        signed("/v1/drift/{id}/accept", REVIEWER, |by, id, accept: &AcceptDrift| {
            accept.statement(by.registry, id)
        })
        .signature_in("admit");
    /// Turns drift down, which leaves its capability suspended.
    REJECT_DRIFT: Post<DriftId, AsSeen, Drift> = post("/v1/drift/{id}/reject", REVIEWER);
    /// Qualifies the open items up to a class, and gives the digest that would accept them.
    PREVIEW_DRIFT_BATCH: Post<(), DriftSelection, DriftBatch> = post("/v1/drift/preview", REVIEWER);
    /// Accepts a previewed batch, on one signature.
    ACCEPT_DRIFT_BATCH: SignedPost<(), AcceptDriftBatch, DriftBatch> =
        signed("/v1/drift/accept", REVIEWER, |by, _, accept: &AcceptDriftBatch| {
            accept.admit.statement(by.registry, DriftBatch::SUBJECT)
        })
        .signature_in("admit");

    // Skills

    /// Lists versions of skills.
    SKILLS: List<Skill> = get("/v1/skills", Person);
    /// One version of a skill, and how its files differ from the one admitted before it.
    SKILL: Get<SkillName, WhichVersion, SkillDetail> = get("/v1/skills/{id}", STAFF);
    /// The admitted version of a skill, to check a folder against. It has no `changes`.
    ADMITTED_SKILL: Get<SkillName, (), SkillDetail> = get("/v1/skills/{id}/admitted", Person);
    /// Validates, pins and scans a skill's folder.
    PROPOSE_SKILL: Post<(), NewSkill, SkillDetail> = post("/v1/skills", REVIEWER);
    /// Admits a version of a skill, on a reviewer's signature.
    ADMIT_SKILL: SignedPost<SkillName, AdmitSkill, SkillDetail> =
        signed("/v1/skills/{id}/admit", REVIEWER, |by, id, it| it.statement(by.registry, id));
    /// Retires the version of a skill that waits for a reviewer.
    REJECT_SKILL: Post<SkillName, AsSeen, Skill> = post("/v1/skills/{id}/reject", REVIEWER);
    /// Retires every version of a skill.
    REVOKE_SKILL: Post<SkillName, AsSeen, Skill> = post("/v1/skills/{id}/revoke", CURATORS);

    // Delegations and grants

    /// Lists delegations.
    DELEGATIONS: List<Delegation> = get("/v1/delegations", Person);
    /// One delegation, and what it covers today.
    DELEGATION: Get<DelegationId, (), DelegationDetail> = get("/v1/delegations/{id}", Person);
    /// Drafts the terms of a delegation, for signing. It changes nothing.
    DRAFT_DELEGATION: Post<(), NewDelegation, DraftTerms> = post("/v1/delegations/draft", ISSUERS);
    /// Issues a delegation on signed terms. Its token is shown only here.
    ISSUE_DELEGATION: SignedPost<(), NamedTerms, DelegationDetail> =
        signed("/v1/delegations", ISSUERS, |by, _, it| it.terms.statement(by.registry, &it.id));
    /// Drafts a renewal or an extension, for signing. It changes nothing.
    DRAFT_AMENDMENT: Post<DelegationId, Amendment, DraftTerms> =
        post("/v1/delegations/{id}/draft", ISSUERS);
    /// Renews or extends a delegation on signed terms.
    AMEND_DELEGATION: SignedPost<DelegationId, NamedTerms, DelegationDetail> =
        signed("/v1/delegations/{id}/amend", ISSUERS, |by, id, named| {
            named.terms.statement(by.registry, id)
        });
    /// Replaces a delegation's token. The new one is shown only here.
    REPLACE_DELEGATION_TOKEN: SignedPost<DelegationId, NewToken, DelegationDetail> =
        signed("/v1/delegations/{id}/token", ISSUERS, |by, id, _| {
            NewToken::statement(by, id.as_str())
        });
    /// Revokes a delegation and voids its holds.
    REVOKE_DELEGATION: Post<DelegationId, Because, Withdrawal<Delegation>> =
        post("/v1/delegations/{id}/revoke", ISSUERS);
    /// Lists standing grants.
    GRANTS: List<Grant> = get("/v1/grants", STAFF);
    /// Revokes a standing grant.
    REVOKE_GRANT: Post<GrantId, Because, Withdrawal<Grant>> = post("/v1/grants/{id}/revoke", OWNERS);

    // Policy and stops

    /// The policy set in force.
    POLICY: Get<(), (), PolicyText> = get("/v1/policy", Person);
    /// Replaces the whole policy set.
    APPLY_POLICY: SignedPost<(), Source, PolicyText> =
        signed("/v1/policy", ADMIN, |by, _, it| PolicyText::statement(by.registry, &it.text));
    /// Tries a policy set on the admitted schemas, the contracts' cases and recent calls. It
    /// changes nothing.
    TEST_POLICY: Post<(), PolicyTrial, PolicyReport> = post("/v1/policy/test", Roles(&[Admin, Reviewer]));
    /// Lists stops.
    STOPS: List<Stop> = get("/v1/stops", Person);
    /// Stops every call in a scope.
    STOP: Post<(), NewStop, Withdrawal<Stop>> = post("/v1/stops", OPERATOR);
    /// Lifts a stop.
    LIFT_STOP: SignedPost<StopId, Because, Stop> =
        signed("/v1/stops/{id}/lift", OPERATOR, |by, id, because| {
            because.statement(by.registry, Act::Lift, id.as_str())
        });
    /// What taking some authority away would touch. It changes nothing.
    IMPACT: Post<(), Target, Impact> = post("/v1/impact", Person);

    // Calls

    /// Lists the calls that wait for a decision.
    APPROVALS: List<CallView> = get("/v1/approvals", Person);
    /// One held call, with all that a decision needs.
    APPROVAL: Get<CallId, (), CallDetail> = get("/v1/approvals/{id}", Person);
    /// Approves a held call, on an owner's signature.
    APPROVE: SignedPost<CallId, Approve, CallDetail> =
        signed("/v1/approvals/{id}/approve", APPROVER, |by, id, it| it.statement(by.registry, id));
    /// Denies a held call, on an owner's signature.
    DENY: SignedPost<CallId, Deny, CallDetail> =
        signed("/v1/approvals/{id}/deny", APPROVER, |by, id, it| it.statement(by.registry, id));
    /// Takes other arguments for a held call through the gates, and changes nothing.
    DRAFT_OFFER: Post<CallId, DraftOffer, CallDetail> =
        post("/v1/approvals/{id}/offer/draft", APPROVER);
    /// Voids a held call and approves the drafted one in its place, on an owner's signature.
    OFFER: SignedPost<CallId, MakeOffer, CallDetail> =
        signed("/v1/approvals/{id}/offer", APPROVER, |by, _, it| {
            it.approval().statement(by.registry, &it.call)
        });
    /// Lists calls.
    CALLS: List<CallView, CallFilter> = get("/v1/calls", Person);
    /// One call, from its request to its effect.
    CALL: Get<CallId, (), CallDetail> = get("/v1/calls/{id}", Person);
    /// Says whether a doubtful call happened.
    SETTLE: SignedPost<CallId, Settle, CallDetail> =
        signed("/v1/calls/{id}/settle", APPROVER, |by, id, it| it.statement(by.registry, id));
    /// Lists effects, reported beside observed.
    EFFECTS: List<EffectSummary, CallFilter> = get("/v1/effects", Person);
    /// Lists incidents.
    INCIDENTS: List<Incident> = get("/v1/incidents", STAFF);
    /// One incident.
    INCIDENT: Get<IncidentId, (), Incident> = get("/v1/incidents/{id}", STAFF);
    /// Resolves an incident.
    RESOLVE_INCIDENT: SignedPost<IncidentId, Because, Incident> =
        signed("/v1/incidents/{id}/resolve", OWNERS, |by, id, because| {
            because.statement(by.registry, Act::Resolve, id.as_str())
        });

    // The ledger and alerts

    /// Sums up the calls of a period, and how people decided them.
    REPORT: Get<(), ReportFilter, Report> = get("/v1/report", STAFF);
    /// Replaces the registry's key. The old one signs for the new.
    REPLACE_REGISTRY_KEY: SignedPost<(), ReplaceRegistryKey, Succession> =
        signed("/v1/registry/key", ADMIN, |by, _, it| it.statement(by.registry));
    /// Lists ledger records.
    LEDGER: List<LedgerEntry, LedgerFilter> = get("/v1/ledger", STAFF);
    /// A signed checkpoint of the ledger as it stands.
    LEDGER_CHECKPOINT: Get<(), Earlier, LedgerHead> = get("/v1/ledger/checkpoint", Person);
    /// Streams the whole ledger as JSON Lines, ending with its final checkpoint.
    EXPORT_LEDGER: Post<(), Export, String> =
        post("/v1/ledger/export", Roles(&[Auditor])).answering("application/jsonl");
    /// Erases the payloads of calls that are over, some hundreds of calls a request. A dry run
    /// needs no signature.
    PRUNE_PAYLOADS: SometimesSignedPost<(), Prune, Pruned> =
        sometimes_signed("/v1/ledger/prune", ADMIN, |by, _, it| it.erase.statement(by.registry));
    /// One call's evidence, signed by the registry.
    BUNDLE_CALL: Post<CallId, Export, Bundle> = post("/v1/calls/{id}/bundle", STAFF);
    /// Lists the deliveries that are failing.
    DELIVERIES: List<Delivery> = get("/v1/deliveries", STAFF);
    /// One delivery.
    DELIVERY: Get<DeliveryId, (), Delivery> = get("/v1/deliveries/{id}", STAFF);
    /// Tries a failing delivery again at once.
    RETRY_DELIVERY: Post<DeliveryId, Empty, Delivery> =
        bare_post("/v1/deliveries/{id}/retry", Roles(&[Approver, Operator, Admin]));
}

//! Why a call did not simply run: the stable codes, and the check that gives each.

use super::text::Text;

keywords! {
    /// The checks that `calls show` lists, in the order that a call meets them.
    CallCheck {
        Delegation = "delegation",
        Capability = "capability",
        Arguments = "arguments",
        Repeat = "repeat",
        Compare = "compare",
        Resource = "resource",
        Policy = "policy",
        Approval = "approval",
        Dispatch = "dispatch",
        Effect = "effect",
    }
}

keywords! {
    /// Why a call was held, denied or left in doubt.
    Reason {
        DelegationExpired = "delegation-expired",
        DelegationRevoked = "delegation-revoked",
        Stopped = "stopped",
        UnknownTool = "unknown-tool",
        VersionNotDelegated = "version-not-delegated",
        CapabilitySuspended = "capability-suspended",
        CapabilityRetired = "capability-retired",
        ReviewExpired = "review-expired",
        WrongEnvironment = "wrong-environment",
        WrongWorkflow = "wrong-workflow",
        DataNotDelegated = "data-not-delegated",
        NoTenant = "no-tenant",
        /// A payment whose contract has no `[amount]`, under a delegation with a budget.
        NoAmount = "no-amount",
        InvalidArguments = "invalid-arguments",
        KeyReused = "key-reused",
        Unsettled = "unsettled",
        ResourceBusy = "resource-busy",
        ProviderUnreachable = "provider-unreachable",
        ObserverUnreachable = "observer-unreachable",
        /// The id is unknown or another tenant's. The agent is not told which.
        ResourceNotFound = "resource-not-found",
        RequirementFailed = "requirement-failed",
        ExpressionError = "expression-error",
        InvalidAmount = "invalid-amount",
        BudgetExceeded = "budget-exceeded",
        BudgetCurrency = "budget-currency",
        RateExceeded = "rate-exceeded",
        CapExceeded = "cap-exceeded",
        PolicyForbids = "policy-forbids",
        PolicyError = "policy-error",
        ApprovalRequired = "approval-required",
        OpenIncident = "open-incident",
        /// An earlier write, reported as failed or still pending, may yet take effect.
        EarlierInDoubt = "earlier-in-doubt",
        /// It would pass a cap that says `over = "ask"`.
        OverCap = "over-cap",
        UnvouchedTarget = "unvouched-target",
        TooManyHolds = "too-many-holds",
        DeniedByOwner = "denied-by-owner",
        /// A person approved other arguments in its place.
        CounterOffer = "counter-offer",
        RequestExpired = "request-expired",
        ApprovalExpired = "approval-expired",
        FactsChanged = "facts-changed",
        GrantRevoked = "grant-revoked",
        Withdrawn = "withdrawn",
        TaskCancelled = "task-cancelled",
        StoreUnavailable = "store-unavailable",
        NotSent = "not-sent",
        ProviderError = "provider-error",
        OutcomeUnknown = "outcome-unknown",
        EffectMismatch = "effect-mismatch",
    }
}

impl Reason {
    pub fn because(self, message: impl Into<Text>) -> Denial {
        Denial { reason: self, message: message.into(), detail: None }
    }

    pub fn check(self) -> CallCheck {
        use Reason::*;
        match self {
            DelegationExpired | DelegationRevoked | Stopped => CallCheck::Delegation,
            UnknownTool | VersionNotDelegated | CapabilitySuspended | CapabilityRetired
            | ReviewExpired | WrongEnvironment | WrongWorkflow | DataNotDelegated | NoTenant
            | NoAmount => CallCheck::Capability,
            InvalidArguments => CallCheck::Arguments,
            KeyReused | Unsettled => CallCheck::Repeat,
            ResourceBusy | ProviderUnreachable => CallCheck::Compare,
            ObserverUnreachable | ResourceNotFound | RequirementFailed | ExpressionError => {
                CallCheck::Resource
            }
            InvalidAmount | BudgetExceeded | BudgetCurrency | RateExceeded | CapExceeded
            | PolicyForbids | PolicyError => CallCheck::Policy,
            ApprovalRequired | OpenIncident | EarlierInDoubt | OverCap | UnvouchedTarget
            | TooManyHolds | DeniedByOwner | CounterOffer | RequestExpired | ApprovalExpired
            | FactsChanged | GrantRevoked | Withdrawn | TaskCancelled => CallCheck::Approval,
            StoreUnavailable | NotSent | ProviderError | OutcomeUnknown => CallCheck::Dispatch,
            EffectMismatch => CallCheck::Effect,
        }
    }

    /// A passing fault. It costs the call no approval that it already has.
    pub fn is_transient(self) -> bool {
        use Reason::*;
        matches!(
            self,
            ResourceBusy
                | ProviderUnreachable
                | ObserverUnreachable
                | RateExceeded
                | StoreUnavailable
        )
    }

    /// The broker lacked something that it needed to decide, which the owner should hear of.
    pub fn is_missing_context(self) -> bool {
        use Reason::*;
        matches!(self, ObserverUnreachable | ExpressionError | InvalidAmount | PolicyError)
    }
}

/// A gate's refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    pub reason: Reason,
    /// What the agent is told.
    pub message: Text,
    /// What only people are told: it may quote a resource or a provider's error.
    pub detail: Option<Text>,
}

/// The part of a [`Denial`] that an agent may be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub reason: Reason,
    pub message: Text,
}

impl Denial {
    pub fn explanation(&self) -> Explanation {
        Explanation { reason: self.reason, message: self.message.clone() }
    }
    pub fn detailed(self, detail: impl std::fmt::Display) -> Self {
        Self { detail: Some(Text::clipped(&detail.to_string(), 2000)), ..self }
    }
}

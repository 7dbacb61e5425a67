//! Bounds on outside input: the `[limits]` table of `sayso.toml`.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub request_bytes: usize,
    pub nesting: usize,
    pub result_bytes: usize,
    pub result_values: usize,
    pub connections: usize,
    pub requests_per_delegation: usize,
    pub memory_per_delegation: usize,
    pub stored_per_delegation: u64,
    pub refusals_per_delegation: u32,
    pub pages_per_source: u32,
    pub sessions_per_provider: usize,
    pub tools_per_provider: usize,
    pub holds_per_delegation: usize,
    pub resources_per_call: usize,
    pub lookups_per_call: usize,
    pub rows_per_lookup: usize,
    pub targets_per_call: usize,
    pub vouched_per_delegation: usize,
    pub failed_logins_per_minute: usize,
    pub schema_steps: u64,
    pub expression_steps: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 8 << 20,
            nesting: 64,
            result_bytes: 32 << 20,
            result_values: 2_000_000,
            connections: 4096,
            requests_per_delegation: 2000,
            memory_per_delegation: 64 << 20,
            stored_per_delegation: 4 << 30,
            refusals_per_delegation: 200,
            pages_per_source: 10,
            sessions_per_provider: 64,
            tools_per_provider: 5000,
            holds_per_delegation: 200,
            resources_per_call: 100,
            lookups_per_call: 200,
            rows_per_lookup: 1000,
            targets_per_call: 100,
            vouched_per_delegation: 10_000,
            failed_logins_per_minute: 10,
            schema_steps: 100_000_000,
            expression_steps: 1_000_000,
        }
    }
}

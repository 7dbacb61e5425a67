//! Part of version 2: resources were known by their exact ids, and are now known by folded ones.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::fold::fold_id;
use crate::model::ids::Tenant;
use crate::store::Stored;
use crate::store::bulk::Bulk;
use crate::store::charges::ResourceKey;
use crate::store::sql::Db;

const CALLS_A_PAGE: i64 = 2000;

/// Rows that come to the same key become one.
const REWRITE: &str = "\
    INSERT INTO charges SELECT call_id, folded, capability, user_name, seq, at, minor, currency \
        FROM charges JOIN folded_keys ON resource = exact WHERE true ON CONFLICT DO NOTHING; \
    INSERT INTO guards SELECT folded, incident \
        FROM guards JOIN folded_keys ON resource = exact WHERE true ON CONFLICT DO NOTHING; \
    INSERT INTO turns SELECT folded, lease, call_id, expires_at \
        FROM turns JOIN folded_keys ON resource = exact WHERE true ON CONFLICT DO NOTHING; \
    DELETE FROM charges WHERE resource IN (SELECT exact FROM folded_keys); \
    DELETE FROM guards WHERE resource IN (SELECT exact FROM folded_keys); \
    DROP TABLE folded_keys";

#[derive(Deserialize)]
struct Charged {
    id: String,
    tenant: Option<Tenant>,
    #[serde(default)]
    resources: Vec<String>,
}

pub async fn run(db: &mut Db) -> Stored<()> {
    db.connection
        .script("CREATE TABLE folded_keys (exact TEXT PRIMARY KEY, folded TEXT NOT NULL)")
        .await?;
    let sql = "SELECT body FROM calls WHERE id IN (SELECT DISTINCT call_id FROM charges \
        WHERE call_id > $1 ORDER BY call_id LIMIT $2) ORDER BY id";
    let mut after = String::new();
    loop {
        let calls: Vec<Charged> = db.all(sql, params![&after, CALLS_A_PAGE]).await?;
        let Some(last) = calls.last() else { break };
        after.clone_from(&last.id);
        let mut keys = BTreeMap::new();
        for Charged { tenant, resources, .. } in &calls {
            for id in resources.iter().filter(|id| fold_id(id) != **id) {
                // The key has the tenant only if the contract had a boundary.
                for tenant in [tenant.as_ref(), None] {
                    keys.insert(ResourceKey::exact(id, tenant), ResourceKey::folded(id, tenant));
                }
            }
        }
        let rows = keys.iter().map(|(exact, folded)| params![&exact.0, &folded.0]).collect();
        let sql = "INSERT INTO folded_keys {rows} ON CONFLICT DO NOTHING";
        db.connection.write_all(vec![Bulk { sql, rows }]).await?;
    }
    db.connection.script(REWRITE).await
}

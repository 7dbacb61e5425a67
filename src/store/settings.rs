//! Single values that the server keeps about the store itself, and the nonces of signatures.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Db, body};
use super::{Stored, Tx};
use crate::model::signature::Stamp;
use crate::model::time::Timestamp;

keywords! {
    /// The name of such a value.
    Setting {
        /// In a backup alone: when it was made.
        Backup = "backup",
        /// When a restore was last handled.
        Restored = "restored",
        /// The providers' tokens, encrypted.
        ProviderLogins = "provider.logins",
        /// The recent epochs that changed nothing but a few delegations.
        NarrowEpochs = "epochs.narrow",
        /// The last call that was stored before there was retention.
        RetentionFloor = "retention.floor",
        /// The call up to which the results of reads have been erased.
        ReadResultsErased = "retention.read_results",
    }
}

const PUT: &str = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET body = $2";

impl Db {
    pub async fn setting<T: DeserializeOwned>(&mut self, name: Setting) -> Stored<Option<T>> {
        self.one("SELECT body FROM settings WHERE id = $1", params![&name]).await
    }

    /// For a copy, which has no writer.
    pub(super) async fn mark_as_backup(&mut self, at: Timestamp) -> Stored<()> {
        self.run(PUT, params![&Setting::Backup, body(&at)]).await
    }

    pub async fn knows_nonce(&mut self, stamp: &Stamp) -> Stored<bool> {
        let sql = "SELECT COUNT(*) FROM nonces WHERE nonce = $1";
        Ok(self.count(sql, params![&stamp.nonce]).await? > 0)
    }
}

impl Tx {
    pub async fn put_setting(&mut self, name: Setting, value: &impl Serialize) -> Stored<()> {
        self.run(PUT, params![&name, body(value)]).await
    }

    pub async fn remove_setting(&mut self, name: Setting) -> Stored<()> {
        self.run("DELETE FROM settings WHERE id = $1", params![&name]).await
    }

    /// False if it has been used. Those of signatures from before `forget_before` are forgotten.
    pub async fn use_nonce(&mut self, stamp: &Stamp, forget_before: Timestamp) -> Stored<bool> {
        self.run("DELETE FROM nonces WHERE at < $1", params![forget_before]).await?;
        let sql = "INSERT INTO nonces VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING nonce";
        Ok(!self.rows(sql, params![&stamp.nonce, stamp.at]).await?.is_empty())
    }
}

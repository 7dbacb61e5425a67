//! Exporting and verifying a server's ledger, and erasing payloads.

use bytes::Bytes;
use reqwest::Response;
use serde_json::Value;
use tokio::time::timeout;

use super::transport::{READ_TIMEOUT, decode};
use super::{Client, Error, Result};
use crate::api::{Erasure, Export, Prune, Pruned, RECORDS_HEADER, endpoints};
use crate::ledger::{Trust, Verification, Verifier};
use crate::model::ids::CallId;
use crate::model::json;
use crate::model::signature::PublicKey;
use crate::net::root_cause;

/// An export on its way, which is verified as it passes.
pub struct Download {
    client: Client,
    response: Response,
    verifier: Verifier,
    records: u64,
}

impl Client {
    /// Starts an export, to be checked against `key` and against what this client remembers.
    pub async fn download_ledger(&self, export: Export, key: PublicKey) -> Result<Download> {
        let remembered = self.0.witness.marks()?;
        let trust = Trust { key, remembered, is_current: true, payloads: export.payloads };
        let request = self.0.transport.request(&endpoints::EXPORT_LEDGER.route, "", "").await?;
        let response = timeout(READ_TIMEOUT, self.0.transport.send(request.json(&export))).await;
        let response = response.map_err(|_| stalled())??;
        let count = response.headers().get(RECORDS_HEADER);
        let records = count.and_then(|it| it.to_str().ok()?.parse().ok()).unwrap_or(0);
        Ok(Download { client: self.clone(), response, verifier: Verifier::new(trust), records })
    }

    /// Reads and checks the whole ledger. `progress` is told how many records are done, of how many.
    pub async fn verify_ledger(&self, progress: impl FnMut(u64, u64)) -> Result<Verification> {
        let key = self.registry_key().await?;
        self.download_ledger(Export::default(), key).await?.verify(progress).await
    }

    /// As JSON, since the signature covers fields that this release may not know.
    pub async fn bundle(&self, id: &CallId, export: Export) -> Result<Value> {
        let body = Some(json::to_value(&export));
        decode(
            self.0
                .transport
                .exchange(&endpoints::BUNDLE_CALL.route, id.as_str(), String::new(), body)
                .await,
        )
    }

    /// Erases step by step, and tells `progress` the totals after each.
    pub async fn prune(
        &self,
        erase: Erasure,
        dry_run: bool,
        mut progress: impl FnMut(&Pruned),
    ) -> Result<Pruned> {
        let endpoint = &endpoints::PRUNE_PAYLOADS;
        let mut prune = Prune { erase, dry_run, cursor: None };
        let signature = match dry_run {
            true => None,
            false => Some(self.sign_request(endpoint.signs.0, &(), &prune).await?),
        };
        let mut total = Pruned::default();
        loop {
            let step =
                self.post_sometimes_signed(endpoint, &(), &prune, signature.as_ref()).await?;
            total.calls += step.calls;
            total.payloads += step.payloads;
            total.kept += step.kept;
            progress(&total);
            prune.cursor = step.next;
            if prune.cursor.is_none() {
                return Ok(total);
            }
        }
    }
}

impl Download {
    /// The next bytes, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = timeout(READ_TIMEOUT, self.response.chunk()).await.map_err(|_| stalled())?;
        let chunk =
            chunk.map_err(|it| Error::lost(format!("the export broke: {}", root_cause(&it))))?;
        self.verifier.feed(chunk.as_deref().unwrap_or_default());
        Ok(chunk)
    }

    /// How many records are done, of how many.
    pub fn progress(&self) -> (u64, u64) {
        (self.verifier.lines().min(self.records), self.records)
    }

    /// Reads on to the end or to the first fault. The client remembers what it found.
    pub async fn verify(mut self, mut progress: impl FnMut(u64, u64)) -> Result<Verification> {
        while !self.verifier.is_broken() && self.chunk().await?.is_some() {
            let (done, total) = self.progress();
            progress(done, total);
        }
        let verdict = self.verifier.finish();
        self.client.0.witness.learn(&verdict)?;
        Ok(verdict)
    }
}

fn stalled() -> Error {
    Error::Lost("the server stopped sending the export".into())
}

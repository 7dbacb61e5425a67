//! The whole ledger as a stream: its records, any payloads, and the checkpoint that ends it.

use std::sync::Arc;

use futures_util::stream;
use futures_util::stream::{BoxStream, StreamExt};

use super::Audit;
use crate::api::Export;
use crate::ledger::{Actor, Checkpoint, Event, Mark, Record};
use crate::model::call::Part;
use crate::model::digest::Digest;
use crate::model::ids::CallId;
use crate::model::problem::Outcome;
use crate::model::server_key::ServerKey;
use crate::model::time::Timestamp;
use crate::model::user::User;
use crate::refuse;

/// It holds no connection between pages, so a slow reader costs the store nothing.
struct Exporter {
    audit: Arc<Audit>,
    /// The key in force at `head`.
    key: Arc<ServerKey>,
    /// The ledger's end when the export began. Later records are left out.
    head: Mark,
    at: Timestamp,
    payloads: bool,
    /// The last line of the export so far, once the records are out.
    last: Mark,
    next: Next,
}

enum Next {
    Records { after: i64 },
    Payloads { after: Option<(CallId, Part)> },
    Checkpoint,
    Nothing,
}

impl Audit {
    /// How many records the export has, and its text.
    pub async fn export(
        self: &Arc<Self>,
        me: &User,
        Export { payloads }: Export,
    ) -> Outcome<(i64, BoxStream<'static, Outcome<String>>)> {
        if payloads {
            let mut tx = self.store.begin().await?;
            tx.record(me, "ledger", Event::LedgerExported { payloads });
            tx.commit().await?;
        }
        let mut db = self.store.read().await?;
        let key = self.key_in_force(&mut db).await?;
        let (head, at) = (db.head().await?.mark(), self.store.now());
        if db.identity().await?.key != key.public() {
            refuse!(Unavailable, "the registry's key is being replaced; try again");
        }
        let next = Next::Records { after: 0 };
        let exporter = Exporter { audit: self.clone(), key, head, at, payloads, last: head, next };
        let pages = stream::try_unfold(exporter, |mut exporter| async move {
            Ok(exporter.page().await?.map(|page| (page, exporter)))
        });
        Ok((head.seq, pages.boxed()))
    }
}

impl Exporter {
    async fn page(&mut self) -> Outcome<Option<String>> {
        let store = &self.audit.store;
        loop {
            match &self.next {
                Next::Records { after } => {
                    let page = store.read().await?.lines(*after, self.head.seq).await?;
                    if let Some((lines, after)) = page {
                        self.next = Next::Records { after };
                        return Ok(Some(lines));
                    }
                    self.next = if self.payloads {
                        Next::Payloads { after: None }
                    } else {
                        Next::Checkpoint
                    };
                }
                Next::Payloads { after } => {
                    let page =
                        store.read().await?.payload_page(after.as_ref(), self.head.seq).await?;
                    let Some((call, payload)) = page.last() else {
                        self.next = Next::Checkpoint;
                        continue;
                    };
                    self.next = Next::Payloads { after: Some((call.clone(), payload.part)) };
                    let mut lines = String::new();
                    for (call, payload) in page {
                        let (call, event) = (call.to_string(), Event::Payload { payload });
                        let record = Record::after(self.last, self.at, Actor::Sayso, call, event);
                        let line = record.line();
                        self.last =
                            Mark { seq: record.seq, hash: Digest::of_bytes(line.as_bytes()) };
                        lines.extend([line.as_str(), "\n"]);
                    }
                    return Ok(Some(lines));
                }
                Next::Checkpoint => {
                    self.next = Next::Nothing;
                    let checkpoint = super::sign(
                        Checkpoint {
                            is_final: true,
                            payloads: self.last.seq.abs_diff(self.head.seq),
                            ..Checkpoint::of(&self.audit.instance.registry, self.last, self.at)
                        },
                        &self.key,
                    )?;
                    return Ok(Some(checkpoint.record().line() + "\n"));
                }
                Next::Nothing => return Ok(None),
            }
        }
    }
}

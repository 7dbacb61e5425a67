//! Adopting a provider: a drafted contract for each of its tools, on one signature.

use crate::api::{Adopt, Adoption, Omission};
use crate::cards::adoption;
use crate::console::dialog::{Dialog, Step};
use crate::console::request::{Act, Preview};
use crate::model::ids::ProviderName;

pub(super) fn begin(provider: &ProviderName) -> Step {
    let adopt = Adopt {
        provider: provider.clone(),
        tools: vec![],
        template: None,
        renew: false,
        with_others: false,
    };
    Step::Preview(vec![Preview::Adopt(adopt)])
}

pub fn sign(adopt: Adopt, plan: Adoption) -> Dialog {
    let (digest, count) = (plan.digest, plan.capabilities.len());
    let first = plan.capabilities.first().map(|it| (it.id.clone(), it.digest));
    let is_done = plan.left_out.iter().all(|it| it.cause == Omission::Admitted);
    let mut dialog = Dialog::new("Admit", "tool", move |doc, _| adoption::write(&plan, doc));
    dialog.names = format!("{} · digest {}", adopt.provider, digest.short());
    dialog.count = count;
    let why = if is_done {
        "All of its tools are admitted already."
    } else {
        "None of its tools can be adopted."
    };
    dialog.void = (count == 0).then(|| why.into());
    dialog.granting().building(move |_, _| {
        let first = first.clone().ok_or_else(|| why.to_owned())?;
        Ok(Act::Adopt { adopt: adopt.clone(), digest, first })
    })
}

//! Skills: folders of instructions, pinned file by file. Admitting one grants nothing.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target, waiver};
use crate::api::SkillDetail;
use crate::cards::{Doc, Line, Tone, skill};
use crate::console::context::Context;
use crate::console::dialog::form::Field;
use crate::console::dialog::{Dialog, Step};
use crate::console::keys::Action;
use crate::console::request::{Act, Subject};
use crate::model::digest::Digest;
use crate::model::json::to_value;
use crate::model::review::Finding;
use crate::model::skill::{Skill, SkillState};
use crate::model::user::Role;

pub const SKILLS: About = About {
    title: "Skills",
    columns: &["STATE", "SKILL", "KIND", "BY", "WHEN"],
    empty: ("No skill is on record.", "Propose a folder with `sayso skills propose DIR`."),
};

impl Row for Skill {
    fn key(&self) -> String {
        format!("skill {}@{}", self.id, self.number)
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        vec![
            status(self.state),
            self.id.as_str().into(),
            format!("skill v{}", self.number).into(),
            self.proposed_by.as_str().into(),
            Tone::Muted.of(context.when(self.proposed_at)),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        (column == 4).then(|| self.proposed_at.millis())
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Skill(self.id.clone(), self.digest))
    }
}

fn status(state: SkillState) -> Line {
    match state {
        SkillState::Proposed => Tone::Warning.of("● proposed"),
        SkillState::Admitted => Tone::Good.of("✓ admitted"),
        SkillState::Retired => Tone::Muted.of("- retired"),
    }
}

impl Card for SkillDetail {
    fn id(&self) -> String {
        self.skill.id.to_string()
    }

    fn digest(&self) -> Option<Digest> {
        Some(self.skill.digest)
    }

    fn status(&self, _: &Context) -> Line {
        status(self.skill.state)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        skill::write(self, doc, context);
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn views(&self) -> &'static [Action] {
        &[Action::NextPart]
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let reviewer = || context.me.require(&[Role::Reviewer]);
        match self.skill.state {
            SkillState::Proposed => vec![(Action::Admit, reviewer()), (Action::Reject, reviewer())],
            SkillState::Admitted => {
                vec![(Action::Revoke, context.me.require(&[Role::Reviewer, Role::Operator]))]
            }
            SkillState::Retired => Vec::new(),
        }
    }

    fn why_not(&self, _: Action, context: &Context) -> Option<String> {
        let Skill { id, state, halt, admission, .. } = &self.skill;
        let remark = context.remark(halt.as_ref().or(admission.as_ref())?);
        Some(format!("{id} was {state} {}", remark.text()))
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        let (id, digest) = (self.skill.id.clone(), self.skill.digest);
        let is_flagged = self.skill.findings.iter().any(Finding::is_high);
        let dialog =
            |verb| Dialog::new(verb, "skill", move |doc, context| self.write(doc, context));
        let reason = [Field::reason("for the record")];
        Some(match action {
            Action::Admit => {
                let dialog = dialog("Admit").granting().fields(is_flagged.then(waiver::field));
                dialog.then(move |form, _| {
                    let waive = waiver::read(form, is_flagged, id.as_str())?;
                    Ok(Act::AdmitSkill(id.clone(), digest, waive))
                })
            }
            Action::Reject => dialog("Reject")
                .fields(reason)
                .then(move |form, _| Ok(Act::RejectSkill(id.clone(), digest, form.reason()?))),
            _ => dialog("Revoke")
                .fields(reason)
                .then(move |form, _| Ok(Act::RevokeSkill(id.clone(), digest, form.reason()?))),
        })
    }
}

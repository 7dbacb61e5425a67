//! Skills.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::model::ids::SkillName;
use crate::model::listing::{Listing, Page};
use crate::model::skill::Skill;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(skills))
        .routes(routes!(skill))
        .routes(routes!(admitted_skill))
        .routes(routes!(propose_skill))
        .routes(routes!(admit_skill))
        .routes(routes!(reject_skill))
        .routes(routes!(revoke_skill))
}

/// Lists versions of skills.
#[utoipa::path(get, path = "/skills", params(Listing), responses((status = OK, body = Page<Skill>)))]
async fn skills(Person { app, me }: Person, Query(listing): Query<Listing>) -> Answer<Page<Skill>> {
    app.registry.skills(&me, &listing).await.map(Json)
}

/// One version of a skill, and how its files differ from the one admitted before it.
#[utoipa::path(get, path = "/skills/{id}", params(WhichVersion),
    responses((status = OK, body = SkillDetail)))]
async fn skill(
    Person { app, me }: Person,
    Path(id): Path<SkillName>,
    Query(which): Query<WhichVersion>,
) -> Answer<SkillDetail> {
    app.registry.skill(&me, &id, which.version).await.map(Json)
}

/// The admitted version of a skill, to check a folder against. It has no `changes`.
#[utoipa::path(get, path = "/skills/{id}/admitted", responses((status = OK, body = SkillDetail)))]
async fn admitted_skill(
    Person { app, me }: Person,
    Path(id): Path<SkillName>,
) -> Answer<SkillDetail> {
    app.registry.admitted_skill(&me, &id).await.map(Json)
}

/// Validates, pins and scans a skill's folder.
#[utoipa::path(post, path = "/skills", request_body = NewSkill,
    responses((status = OK, body = SkillDetail)))]
async fn propose_skill(
    Person { app, me }: Person,
    Json(new): Json<NewSkill>,
) -> Answer<SkillDetail> {
    app.registry.propose_skill(&me, new).await.map(Json)
}

/// Admits a version of a skill, on a reviewer's signature.
#[utoipa::path(post, path = "/skills/{id}/admit", request_body = AdmitSkill,
    responses((status = OK, body = SkillDetail)))]
async fn admit_skill(
    Person { app, me }: Person,
    Path(id): Path<SkillName>,
    Json(admit): Json<AdmitSkill>,
) -> Answer<SkillDetail> {
    app.registry.admit_skill(&me, &id, admit).await.map(Json)
}

/// Retires the version of a skill that waits for a reviewer.
#[utoipa::path(post, path = "/skills/{id}/reject", request_body = AsSeen,
    responses((status = OK, body = Skill)))]
async fn reject_skill(
    Person { app, me }: Person,
    Path(id): Path<SkillName>,
    Json(seen): Json<AsSeen>,
) -> Answer<Skill> {
    app.registry.reject_skill(&me, &id, seen).await.map(Json)
}

/// Retires every version of a skill.
#[utoipa::path(post, path = "/skills/{id}/revoke", request_body = AsSeen,
    responses((status = OK, body = Skill)))]
async fn revoke_skill(
    Person { app, me }: Person,
    Path(id): Path<SkillName>,
    Json(seen): Json<AsSeen>,
) -> Answer<Skill> {
    app.registry.revoke_skill(&me, &id, seen).await.map(Json)
}

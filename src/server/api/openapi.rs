//! What `/openapi.json` says of every route, so that no handler has to repeat it.

use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi as _, PartialSchema};

use crate::ledger::RecordKind;
use crate::model::call::CallState;
use crate::model::problem::Problem;

const SCHEME: &str = "token";

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Sayso", description = "The API for people. Agents use `/mcp`."),
    components(schemas(Problem, CallState, RecordKind))
)]
struct Base;

pub fn complete(routes: OpenApi) -> OpenApi {
    let mut api = Base::openapi().merge_from(routes);
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme(SCHEME, scheme);
    for (path, item) in &mut api.paths.paths {
        for operation in item.get.iter_mut().chain(&mut item.post) {
            complete_operation(path, operation);
        }
    }
    api
}

fn complete_operation(path: &str, operation: &mut Operation) {
    if path.starts_with("/v1/") {
        let token = SecurityRequirement::new(SCHEME, Vec::<String>::new());
        operation.security.get_or_insert(vec![token]);
    }
    for name in path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        let parameter = ParameterBuilder::new()
            .name(name)
            .parameter_in(ParameterIn::Path)
            .required(Required::True)
            .schema(Some(String::schema()));
        operation.parameters.get_or_insert_default().insert(0, parameter.build().into());
    }
    let responses = &mut operation.responses.responses;
    if let Some(RefOr::T(done)) = responses.get_mut("200") {
        done.description = "Done".into();
    }
    let problem = ResponseBuilder::new()
        .description("Why it was not done")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Problem"))));
    responses.insert("default".into(), problem.into());
}

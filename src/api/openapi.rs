//! `/openapi.json`, written out from the table of endpoints.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::openapi::{RefOr, Schema};

use super::endpoints;
use super::route::{Access, Route, Shape, Shapes, Signing, Verb};
use crate::ledger::RecordKind;
use crate::model::call::CallState;
use crate::model::json;
use crate::model::problem::Problem;
use crate::model::signature::StampedSignature;

const SCHEME: &str = "token";

pub fn document() -> Value {
    let mut schemas = Schemas::default();
    for shape in [
        Shape::of::<Problem>(),
        Shape::of::<CallState>(),
        Shape::of::<RecordKind>(),
        Shape::of::<StampedSignature>(),
    ] {
        schemas.add(shape);
    }
    let mut paths = json!({});
    for route in endpoints::ALL {
        let method = if route.method == Verb::Get { "get" } else { "post" };
        paths[route.path][method] = operation(route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Sayso",
            "description": "The API for people. Agents use `/mcp`.",
            "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
            "version": env!("CARGO_PKG_VERSION"),
        },
        "paths": paths,
        "components": {
            "schemas": schemas.0,
            "securitySchemes": {SCHEME: {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route, schemas: &mut Schemas) -> Value {
    let Shapes { query, body, answer } = (route.shapes)();
    let mut operation = json!({
        "operationId": route.name.to_lowercase(),
        "summary": route.summary.trim(),
        "responses": {
            "200": {"description": "Done", "content": {route.content_type: {"schema": schemas.add(answer)}}},
            "default": {"description": "Why it was not done", "content": {Route::JSON: {"schema": reference("Problem")}}},
        },
    });
    match route.access {
        Access::Probe | Access::Public => {}
        Access::Login => operation["security"] = json!([{}]),
        Access::Person | Access::Roles(_) => operation["security"] = json!([{SCHEME: []}]),
    }
    if let Access::Roles(roles) = route.access {
        let roles: Vec<_> = roles.iter().map(|role| role.as_str()).collect();
        operation["description"] = format!("Takes the {} role.", roles.join(" or ")).into();
    }
    let id = json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string"}});
    let id = route.path.contains("{id}").then_some(id);
    let parameters: Vec<_> = id.into_iter().chain(query.iter().map(json::to_value)).collect();
    if !parameters.is_empty() {
        operation["parameters"] = parameters.into();
    }
    if let Some(body) = body {
        let schema = match route.signing {
            Signing::None => schemas.add(body),
            Signing::Required | Signing::Sometimes => schemas.add_signed(body, route),
        };
        operation["requestBody"] =
            json!({"required": true, "content": {Route::JSON: {"schema": schema}}});
    }
    operation
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

#[derive(Default)]
struct Schemas(BTreeMap<String, Value>);

impl Schemas {
    /// Gives a reference to the shape, or the shape itself if its name is not its own.
    fn add(&mut self, Shape { name, schema, parts }: Shape) -> Value {
        self.add_parts(parts);
        match &*name {
            "String" => json::to_value(&schema),
            "Value" => json!({"type": "object"}),
            name => self.define(name, json::to_value(&schema)),
        }
    }

    fn add_parts(&mut self, parts: Vec<(String, RefOr<Schema>)>) {
        self.0.extend(parts.into_iter().map(|(name, schema)| (name, json::to_value(&schema))));
    }

    fn define(&mut self, name: &str, schema: Value) -> Value {
        self.0.insert(name.to_owned(), schema);
        reference(name)
    }

    /// A body's schema, with `signature` where the route takes it.
    fn add_signed(&mut self, Shape { name, schema, parts }: Shape, route: &Route) -> Value {
        self.add_parts(parts);
        let mut body = json::to_value(&schema);
        let part = match route.signature_in {
            Some(member) => &mut body["properties"][member],
            None => &mut body,
        };
        *part = self.resolve(part.take());
        part["properties"]["signature"] = reference("StampedSignature");
        if route.signing == Signing::Required {
            let mut required = part["required"].as_array().cloned().unwrap_or_default();
            required.push("signature".into());
            part["required"] = required.into();
        }
        self.define(&format!("WithSignature_{name}"), body)
    }

    fn resolve(&self, schema: Value) -> Value {
        let name = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next());
        name.and_then(|name| self.0.get(name)).cloned().unwrap_or(schema)
    }
}

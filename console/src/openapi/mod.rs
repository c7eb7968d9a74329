//! The API's description, in OpenAPI 3.1. It is generated from the types that the handlers take and give, and their
//! doc comments are its prose.

pub mod shapes;
mod signature;

use std::sync::LazyLock;

use axum::Json;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub use self::signature::{Input, Output, Signature};
use crate::problem::ErrorBody;
use crate::routes::{self, Route};

const ABOUT: &str = "Events in; look-ups, workflows and decisions out. Without `http.tokens`, which only a loopback \
                     address allows, no token is needed. Times are epoch milliseconds.";
const REFUSED: &str = "400 bad request, 401 no known token, 403 wrong scope or a foreign Host or Origin, 404, 405, \
                       408, 413 body too large, 429 busy.";
const UNAVAILABLE: &str = "The store is away, or the process is starting or stopping.";

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| describe(&routes::table()));

pub async fn description() -> Json<Value> {
    Json(DESCRIPTION.clone())
}

/// Makes schemas, and keeps those that others refer to. An `Option` may be left out of a request but is always in an
/// answer, so each direction has a generator of its own.
pub struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

impl Schemas {
    fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self {
            requests: settings.clone().for_deserialize().into_generator(),
            answers: settings.for_serialize().into_generator(),
        }
    }

    pub fn of_request<T: JsonSchema>(&mut self) -> Value {
        self.requests.subschema_for::<T>().into()
    }

    pub fn of_answer<T: JsonSchema>(&mut self) -> Value {
        self.answers.subschema_for::<T>().into()
    }

    fn into_components(mut self) -> Map<String, Value> {
        let mut all = self.answers.take_definitions(true);
        for (name, schema) in self.requests.take_definitions(true) {
            assert!(!all.contains_key(&name), "a request and an answer are both named {name}");
            all.insert(name, schema);
        }
        all.sort_keys();
        all
    }
}

/// What a handler's signature says of its route.
#[derive(Default)]
pub struct Operation {
    pub parameters: Vec<Value>,
    pub request_body: Option<Value>,
    /// Of a successful answer, by media type.
    pub content: Value,
}

fn describe(routes: &[Route]) -> Value {
    let mut schemas = Schemas::new();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = describe_route(route, &mut schemas);
    }
    let token = "One of `http.tokens`, with the scope that the operation names.";
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "weir",
            "version": "1",
            "description": ABOUT,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": token}},
            "schemas": schemas.into_components(),
        },
    })
}

fn describe_route(route: &Route, schemas: &mut Schemas) -> Value {
    let Operation { mut parameters, request_body, content } = (route.signature)(schemas);
    parameters.retain(|parameter| !route.unused_parameters.iter().any(|name| parameter["name"] == *name));

    let error = json!({"application/json": {"schema": schemas.of_answer::<ErrorBody>()}});
    let mut responses = json!({
        "4XX": {"description": REFUSED, "content": error},
        "503": {"description": UNAVAILABLE, "content": error},
    });
    for (status, meaning) in &route.statuses {
        let content = match route.other_answer {
            Some((other, describe)) if other == *status => describe(schemas),
            _ if *status < 300 => content.clone(),
            _ => error.clone(),
        };
        responses[status.to_string()] = json!({"description": meaning, "content": content});
    }
    responses.sort_all_objects();

    let security = match route.needs.scope() {
        Some(scope) => json!([{"token": [crate::guard::scope_name(scope)]}]),
        None => json!([]),
    };
    let mut operation = json!({"operationId": route.id, "summary": route.summary, "security": security});
    if !parameters.is_empty() {
        operation["parameters"] = parameters.into();
    }
    if let Some(body) = request_body {
        operation["requestBody"] = body;
    }
    operation["responses"] = responses;
    operation
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_operation_has_a_name_of_its_own_an_answer_and_its_path_s_parameters() {
        let mut names = HashSet::new();
        for (path, operations) in DESCRIPTION["paths"].as_object().unwrap() {
            for operation in operations.as_object().unwrap().values() {
                assert!(names.insert(operation["operationId"].as_str().unwrap()), "{path}");
                assert!(operation["responses"].as_object().unwrap().keys().any(|it| it.starts_with('2')), "{path}");
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                let in_path: Vec<_> = parameters.filter(|it| it["in"] == "path").map(|it| &it["name"]).collect();
                let in_template: Vec<_> = path.split(['{', '}']).skip(1).step_by(2).collect();
                assert_eq!(in_path, in_template, "{path}");
            }
        }
        assert_eq!(names.len(), routes::table().len());
    }

    #[test]
    fn every_reference_has_its_schema() {
        let text = DESCRIPTION.to_string();
        let names: Vec<_> =
            text.split("\"#/components/schemas/").skip(1).filter_map(|it| it.split('"').next()).collect();
        assert!(names.contains(&"Status"));
        for name in names {
            assert!(DESCRIPTION["components"]["schemas"][name].is_object(), "{name}");
        }
    }
}

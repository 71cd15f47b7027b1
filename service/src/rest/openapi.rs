//! The OpenAPI document of this API. Its schemas come from the types that are read and written.

use std::sync::LazyLock;

use axum::Json;
use muster_assisted_api::rest::{
    BASE_PATH, ErrorBody, Instructions, Progress, Registered, Registration, StepReply, header,
};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::operator::edits::{HostEdit, InfraEnvEdit};
use super::operator::views::{EventView, HostView, ImageUrl, InfraEnvView};

/// Below [`BASE_PATH`].
pub(super) const PATH: &str = "/openapi.json";

const OPERATOR: &[&str] = &["operator"];
const TOKEN: &[&str] = &["enrolmentToken"];
const KEY: &[&str] = &["hostKey"];
const KEY_OR_TOKEN: &[&str] = &["hostKey", "enrolmentToken"];

pub(super) async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(build);
    Json(&DOCUMENT)
}

struct Document {
    schemas: SchemaGenerator,
    paths: Value,
}

/// One route of a [`Document`].
struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    fields: &'a mut Value,
    status: &'static str,
}

impl Document {
    /// `route` is a method and a path, which is below [`BASE_PATH`] unless it is whole. Any one of `credentials` opens it.
    fn add(
        &mut self,
        route: &str,
        credentials: &[&str],
        status: &'static str,
        summary: &str,
    ) -> Operation<'_> {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let base = if path.starts_with("/api/") { "" } else { BASE_PATH };
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> =
            names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect();
        let security: Vec<_> = credentials.iter().map(|name| json!({*name: []})).collect();
        let refusal =
            json!({"description": "Why not", "content": content::<ErrorBody>(&mut self.schemas)});
        let fields = &mut self.paths[format!("{base}{path}")][method];
        *fields = json!({
            "summary": summary, "security": security, "parameters": parameters,
            "responses": {status: {"description": "Done"}, "default": refusal},
        });
        Operation { schemas: &mut self.schemas, fields, status }
    }
}

impl Operation<'_> {
    fn takes<T: JsonSchema>(self) -> Self {
        self.fields["requestBody"] =
            json!({"required": true, "content": content::<T>(self.schemas)});
        self
    }

    fn gives<T: JsonSchema>(self) -> Self {
        self.fields["responses"][self.status]["content"] = content::<T>(self.schemas);
        self
    }

    /// Optional parameters, whose `place` is `query` or `header`.
    fn reads(self, place: &str, names: &[&str]) -> Self {
        let more = names
            .iter()
            .map(|name| json!({"name": name, "in": place, "schema": {"type": "string"}}));
        if let Some(parameters) = self.fields["parameters"].as_array_mut() {
            parameters.extend(more);
        }
        self
    }
}

fn content<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
}

fn build() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut api = Document { schemas: settings.into_generator(), paths: json!({}) };
    add_operators_routes(&mut api);
    add_agents_routes(&mut api);
    api.add(&format!("get {PATH}"), &[], "200", "This document");
    let in_header = |name: &str, description: &str| json!({"type": "apiKey", "in": "header", "name": name, "description": description});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Muster", "version": env!("CARGO_PKG_VERSION"),
            "description": "The part of Assisted REST v2 that Muster serves, and its additions. Other routes answer 501.",
        },
        "paths": api.paths,
        "components": {
            "schemas": api.schemas.take_definitions(true),
            "securitySchemes": {
                "operator": {"type": "http", "scheme": "bearer", "description": "A token that kubectl can use"},
                "callBack": {"type": "http", "scheme": "bearer", "description": "An installed system's own token"},
                "enrolmentToken": in_header(header::TOKEN, "The token in an ISO"),
                "hostKey": in_header(header::HOST_KEY, "The key that an agent made at this boot"),
            },
        },
    })
}

const INFRA_ENV: &str = "/infra-envs/{infra_env_id}";
const HOST: &str = "/infra-envs/{infra_env_id}/hosts/{host_id}";

fn add_operators_routes(api: &mut Document) {
    api.add("get /infra-envs", OPERATOR, "200", "List InfraEnvs").gives::<Vec<InfraEnvView>>();
    api.add("post /infra-envs", OPERATOR, "201", "Create an InfraEnv")
        .takes::<InfraEnvEdit>()
        .gives::<InfraEnvView>();
    api.add(&format!("get {INFRA_ENV}"), OPERATOR, "200", "Get an InfraEnv")
        .gives::<InfraEnvView>();
    api.add(&format!("patch {INFRA_ENV}"), OPERATOR, "201", "Change an InfraEnv")
        .takes::<InfraEnvEdit>()
        .gives::<InfraEnvView>();
    api.add(
        &format!("delete {INFRA_ENV}"),
        OPERATOR,
        "204",
        "Delete an InfraEnv, and keep its Agents",
    );
    api.add(&format!("get {INFRA_ENV}/downloads/image-url"), OPERATOR, "200", "Get the ISO's URL")
        .gives::<ImageUrl>();
    api.add(&format!("get {INFRA_ENV}/hosts"), OPERATOR, "200", "List Agents")
        .gives::<Vec<HostView>>();
    api.add(&format!("get {HOST}"), OPERATOR, "200", "Get an Agent").gives::<HostView>();
    api.add(&format!("patch {HOST}"), OPERATOR, "201", "Change an Agent")
        .takes::<HostEdit>()
        .gives::<HostView>();
    api.add(&format!("delete {HOST}"), OPERATOR, "204", "Delete an Agent");
    api.add(&format!("post {HOST}/actions/install"), OPERATOR, "202", "Approve an Agent")
        .gives::<HostView>();
    let filters = [
        "infra_env_id",
        "host_id",
        "host_ids",
        "severities",
        "categories",
        "message",
        "order",
        "offset",
        "limit",
    ];
    api.add("get /events", OPERATOR, "200", "List Events")
        .reads("query", &filters)
        .gives::<Vec<EventView>>();
}

fn add_agents_routes(api: &mut Document) {
    api.add(&format!("post {INFRA_ENV}/hosts"), TOKEN, "201", "Enrol")
        .reads("header", &[header::HOST_KEY, header::IDENTITY, header::STEPS])
        .takes::<Registration>()
        .gives::<Registered>();
    api.add(
        &format!("get {INFRA_ENV}/muster/token"),
        TOKEN,
        "200",
        "Ask whether the token would be taken",
    );
    api.add(
        &format!("get {HOST}/instructions"),
        KEY_OR_TOKEN,
        "200",
        "Poll; the token serves only the stock agent's hosts",
    )
    .reads("header", &[header::RUNNING, header::STATUS_TAG])
    .gives::<Instructions>();
    api.add(&format!("post {HOST}/instructions"), KEY_OR_TOKEN, "204", "Reply to a step")
        .takes::<StepReply>();
    api.add(&format!("put {HOST}/progress"), KEY, "200", "Report on an install")
        .reads("header", &[header::INSTALL, header::PERCENT])
        .takes::<Progress>();
    api.add(&format!("put {HOST}/muster/log"), KEY, "204", "Store the body as the host's log");
    api.add(
        &format!("put {HOST}/muster/steps/{{step_id}}/progress"),
        KEY,
        "200",
        "Report on an erasure",
    )
    .reads("header", &[header::PERCENT]);
    api.add(
        &format!("get {HOST}/muster/installs/{{install_id}}"),
        KEY,
        "200",
        "Get an install's first-boot data",
    );
    api.add(
        &format!("get {HOST}/muster/installs/{{install_id}}/image"),
        KEY,
        "200",
        "Get an install's image",
    );
    let call_back = super::install::callback_path("{namespace}", "{name}");
    api.add(
        &format!("post {call_back}"),
        &["callBack"],
        "204",
        "Say that the installed system runs",
    );
}

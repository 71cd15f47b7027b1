//! Working with upstream's clients, agent, service and manifests.

mod clients;
pub(super) mod iso;
mod shared_data;
mod stock_agent;

use std::process::Command;

use serde_json::Value;

use crate::lab::{Run, SERVICE, Site};

const BASE: &str = "/api/assisted-install/v2";

/// Assisted REST v2, with one credential.
struct Rest<'a> {
    site: &'a Site,
    header: String,
}

impl<'a> Rest<'a> {
    fn as_operator(site: &'a Site, token: &str) -> Self {
        Self { site, header: format!("Authorization: Bearer {token}") }
    }

    fn as_admin(site: &'a Site) -> Self {
        Self::as_operator(site, &site.admin_token())
    }

    /// `route` is a method and a path. A null body is none.
    fn call(&self, route: &str, body: Value) -> (u16, Value) {
        let (method, path) = route.split_once(' ').unwrap();
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--noproxy", "*", "-X", method, "-H", &self.header]);
        curl.args(["--write-out", "\n%{http_code}", &format!("{SERVICE}{BASE}{path}"), "--cacert"]);
        curl.arg(self.site.path("data/ca.crt"));
        if !body.is_null() {
            curl.args(["--json", &body.to_string()]);
        }
        let answer = curl.succeed();
        let (body, status) = answer.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
    }

    #[track_caller]
    fn expect(&self, status: u16, route: &str, body: Value) -> Value {
        let answer = self.call(route, body);
        assert_eq!(answer.0, status, "{route}: {}", answer.1);
        answer.1
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.expect(200, &format!("GET {path}"), Value::Null)
    }

    /// Also checks that the error has upstream's shape for its status.
    #[track_caller]
    fn is_refused(&self, status: u16, route: &str, body: Value, cause: &str) {
        let error = self.expect(status, route, body);
        let (code, field): (Value, _) = if matches!(status, 401 | 403) {
            (status.into(), "message")
        } else {
            (status.to_string().into(), "reason")
        };
        assert!(error["code"] == code && text(&error[field]).contains(cause), "{route}: {error}");
    }
}

/// The path of the InfraEnv `lab`.
fn lab_path(site: &Site) -> String {
    format!("/infra-envs/{}", text(&site.config("lab")["infra_env_id"]))
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

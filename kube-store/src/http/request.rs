//! What a request's path, query and headers ask for.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::Query;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};

use super::form::Form;
use crate::failure::{Cause, Failure, Outcome};
use crate::kinds::{Catalog, Kind, ScalePaths};
use crate::operations::Review;
use crate::rules::admission::Part;
use crate::rules::managers::Manager;
use crate::rules::selector::Selector;
use crate::storage::{Key, Scope};
use crate::{Reviewer, Store, User};

/// As in kube-apiserver.
const MAX_MANAGER: usize = 128;

pub(super) struct Call {
    pub store: Store,
    pub kind: Arc<Kind>,
    /// The name is empty for a collection, and the namespace for all of them.
    pub key: Key,
    pub part: Part,
    pub form: Form,
    pub content_type: String,
    pub manager: Manager,
    pub review: Option<Review>,
    query: HashMap<String, String>,
}

pub(super) fn header_text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// For a subresource that a custom kind lacks, kube-apiserver names the object.
fn unresolved(catalog: &Catalog, path: &str) -> Failure {
    match path.rsplit_once('/').and_then(|(parent, _)| resolve(catalog, parent)) {
        Some((kind, key, _)) if !key.name.is_empty() && !kind.group.is_empty() => {
            Failure::not_found(&kind, &key.name)
        }
        _ => Failure::no_such_path(),
    }
}

impl Call {
    pub fn new(store: Store, head: &Parts) -> Outcome<Self> {
        let (catalog, path) = (&store.catalog, head.uri.path());
        let (kind, key, part) = resolve(catalog, path).ok_or_else(|| unresolved(catalog, path))?;
        let Query(query): Query<HashMap<String, String>> = Query::try_from_uri(&head.uri)
            .map_err(|error| Failure::bad_request(error.body_text()))?;
        let form = Form::negotiate(
            header_text(&head.headers, header::ACCEPT),
            query.get("includeObject"),
        )?;
        let content_type =
            header_text(&head.headers, header::CONTENT_TYPE).split(';').next().unwrap_or_default();
        let agent = header_text(&head.headers, header::USER_AGENT).split('/').next();
        let names = query.get("fieldManager").map(String::as_str).into_iter().chain(agent);
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or("unknown");
        let name: String = name.chars().filter(|c| !c.is_control()).take(MAX_MANAGER).collect();
        let reviewer = head.extensions.get::<Arc<dyn Reviewer>>();
        let review = reviewer.map(|it| (Arc::clone(it), name.clone()));
        let user = head.extensions.get().map(|User(user)| user.clone());
        Ok(Self {
            manager: Manager { name, user, part },
            review,
            store,
            kind,
            key,
            part,
            form,
            content_type: content_type.trim().to_ascii_lowercase(),
            query,
        })
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.query
            .get(name)
            .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    /// None for a parameter that is absent or zero, which mean the same.
    pub fn number(&self, name: &str) -> Outcome<Option<i64>> {
        match self.parameter(name) {
            "" => Ok(None),
            text => match text.parse::<i64>() {
                Ok(number @ 0..) => Ok(Some(number).filter(|number| *number > 0)),
                _ => Err(Failure::bad_request(format!(
                    "{name} must be a number that is not negative, not {text:?}"
                ))),
            },
        }
    }

    /// A parameter that is empty or one of `allowed`. `options` names the request's options in the error.
    pub fn choice(&self, options: &str, name: &str, allowed: &[&str]) -> Outcome<&str> {
        one_of(options, name, self.parameter(name), allowed)
    }

    /// The kind's scale paths, if the call is about that subresource.
    pub fn scale(&self) -> Option<&ScalePaths> {
        self.kind.scale.as_ref().filter(|_| self.part == Part::Scale)
    }

    pub fn selection(&self) -> Outcome<(Scope, Selector)> {
        let selector = Selector::parse(
            &self.kind,
            self.parameter("labelSelector"),
            self.parameter("fieldSelector"),
        )?;
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let name = given(&self.key.name).or_else(|| selector.only_name());
        Ok((
            Scope {
                resource: self.key.resource.clone(),
                namespace: given(&self.key.namespace),
                name,
            },
            selector,
        ))
    }
}

pub(super) fn one_of<'a>(
    options: &str,
    name: &str,
    value: &'a str,
    allowed: &[&str],
) -> Outcome<&'a str> {
    if value.is_empty() || allowed.contains(&value) {
        return Ok(value);
    }
    let allowed: Vec<_> = allowed.iter().map(|value| (*value).into()).collect();
    Err(Failure::invalid(
        "meta.k8s.io",
        options,
        "",
        &[Cause::unsupported(name, &value.into(), &allowed)],
    ))
}

/// Segments are taken as they are: no valid name needs escaping, and a layer in front sees the same path.
pub(crate) fn resolve(catalog: &Catalog, path: &str) -> Option<(Arc<Kind>, Key, Part)> {
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    let (group, version, rest) = match segments[..] {
        _ if segments.contains(&"") => return None,
        ["api", version, ref rest @ ..] => ("", version, rest),
        ["apis", group, version, ref rest @ ..] => (group, version, rest),
        _ => return None,
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, inner @ ..] if !matches!(inner, [] | ["status"]) => {
            (*namespace, inner)
        }
        _ => ("", rest),
    };
    let (plural, rest) = rest.split_first()?;
    let kind = catalog
        .find(|kind| kind.group == group && kind.version == version && kind.plural == *plural)?;
    let (name, part) = match *rest {
        [] => ("", Part::Whole),
        [name] => (name, Part::Whole),
        [name, "status"] if kind.has_status => (name, Part::Status),
        [name, "scale"] if kind.scale.is_some() => (name, Part::Scale),
        _ => return None,
    };
    let well_placed = if kind.namespaced {
        !namespace.is_empty() || name.is_empty()
    } else {
        namespace.is_empty()
    };
    well_placed.then(|| (kind.clone(), kind.key(namespace, name), part))
}

//! The console's files, which are the same for everyone and need no token.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

macro_rules! embedded {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "api.js" "dom.js" "download.js" "feed.js" "format.js" "keyboard.js" "logo.svg" "main.js"
    "provider.js" "redraw.js" "route.js" "search.js" "session.js" "terms.js" "watched-host.js"
    "dialogs/cluster-forms.js" "dialogs/decision.js" "dialogs/form.js" "dialogs/frame.js"
    "dialogs/power.js" "dialogs/printed.js" "dialogs/proposal.js" "dialogs/site-forms.js"
    "dialogs/wishes.js"
    "styles/base.css" "styles/host.css" "styles/layout.css" "styles/parts.css"
    "views/arranging.js" "views/audit.js" "views/clusters.js" "views/disk.js" "views/hardware.js"
    "views/health.js" "views/history.js" "views/host.js" "views/hosts.js" "views/infra-envs.js"
    "views/list.js" "views/machines.js" "views/parts.js" "views/pools.js" "views/profiles.js"
    "views/shell.js" "views/sign-in.js" "views/standing.js" "views/welcome.js"
];

pub(super) async fn page() -> Html<&'static str> {
    Html(include_str!("assets/index.html"))
}

pub(super) async fn file(Path(name): Path<String>) -> Response {
    let Some((_, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return (StatusCode::NOT_FOUND, "The console has no such file; open /console/.\n")
            .into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *text).into_response()
}

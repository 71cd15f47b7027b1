use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use muster_redfish::mock::{Boot, MockBmc, MockOptions, PASSWORD, Quirk, USERNAME, quick_timing};
use muster_redfish::{Bmc, Credentials, ImageUrl, Options};
use serde_json::Value;
use tokio::net::TcpListener;

/// Never fetched: a mock only notes it.
pub const ISO: &str = "https://127.0.0.1/images/0123456789abcdef/discovery.iso";
/// For the one deadline that a test waits out.
pub const SOON: Duration = Duration::from_millis(100);

pub fn iso() -> ImageUrl {
    ISO.parse().unwrap()
}

pub fn iso_boot() -> Boot {
    Boot::Iso(ISO.into())
}

pub async fn mock(quirks: &[Quirk], running: bool) -> MockBmc {
    let mut options = MockOptions::default();
    (options.quirks, options.running) = (quirks.to_vec(), running);
    MockBmc::start(options).await.unwrap()
}

pub fn client(address: &str, adjust: impl FnOnce(&mut Options)) -> Bmc {
    let mut options = Options::default();
    options.timing = quick_timing();
    adjust(&mut options);
    Bmc::new(address.parse().unwrap(), Credentials::new(USERNAME, PASSWORD), options).unwrap()
}

/// Serves on loopback until the test ends, and returns host and port.
pub async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let socket = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    socket.to_string()
}

/// A BMC that shows a map from paths to bodies, and notes writes without acting on them.
pub struct Tree {
    pub address: String,
    writes: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Tree {
    pub async fn serve(bodies: Value) -> Self {
        let (bodies, writes) = (Arc::new(bodies), Arc::<Mutex<Vec<_>>>::default());
        let noted = writes.clone();
        let router = Router::new().fallback(async move |method: Method, uri: Uri, body: String| {
            let path = uri.to_string().trim_end_matches('/').to_owned();
            match bodies.get(&path) {
                _ if path.ends_with("/Sessions") => StatusCode::METHOD_NOT_ALLOWED.into_response(),
                _ if method != Method::GET => {
                    noted
                        .lock()
                        .unwrap()
                        .push((format!("{method} {path}"), serde_json::from_str(&body).unwrap()));
                    StatusCode::NO_CONTENT.into_response()
                }
                Some(body) => axum::Json(body.clone()).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            }
        });
        Self { address: format!("redfish-virtualmedia+http://{}", serve(router).await), writes }
    }

    /// A client that does not wait for changes, as none will show.
    pub fn client(&self) -> Bmc {
        client(&self.address, |options| {
            (options.timing.settle, options.timing.power, options.timing.busy) = Default::default();
        })
    }

    pub fn take_writes(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.writes.lock().unwrap())
    }
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.expect("the condition never held");
}

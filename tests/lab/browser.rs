//! A real Chromium on the console, driven over WebDriver as a person would: by what things are called.

use std::process::Command;

use serde_json::{Value, json};

use super::{Daemon, Run, SERVICE, Site, eventually, eventually_says};

const DRIVER: &str = "http://127.0.0.1:9515";

/// Scripts that find a control begin with this.
const FINDER: &str = "
    const named = (control) => (control.ariaLabel ?? control.labels?.[0]?.innerText ?? control.innerText).trim();
    const all = (document.querySelector('dialog') ?? document).querySelectorAll('a, button, input, select, textarea');
    const found = [...all].find((it) => named(it).startsWith(arguments[0]) && it.ariaDisabled !== 'true');";

/// WebDriver's codes for keys.
pub mod key {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const DOWN: &str = "\u{e015}";
    pub const ESCAPE: &str = "\u{e00c}";
}

pub struct Browser {
    session: String,
    _driver: Daemon,
}

impl Browser {
    /// Opens `path` of the site's service.
    pub fn open(site: &Site, path: &str) -> Self {
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=9515").env("HOME", site.path("")).env("NO_PROXY", "*");
        let driver = Daemon::start(&mut driver, &site.path("chromedriver.log"));
        eventually(|| call("GET", &format!("{DRIVER}/status"), None));
        // Chromium's sandbox does not start for root, which every test is in its namespace.
        let flags = "--headless --no-sandbox --no-proxy-server --disable-gpu --disable-dev-shm-usage --window-size=1400,1000";
        let capabilities = json!({"capabilities": {"alwaysMatch": {
            "acceptInsecureCerts": true,
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
            "goog:chromeOptions": {
                "args": flags.split(' ').collect::<Vec<_>>(),
                "prefs": {"download.default_directory": site.path("downloads")},
            },
        }}});
        let session = call("POST", &format!("{DRIVER}/session"), Some(capabilities)).unwrap();
        let session = format!("{DRIVER}/session/{}", session["sessionId"].as_str().unwrap());
        let browser = Self { session, _driver: driver };
        browser.go(path);
        browser
    }

    /// Opens the console as `muster console` would.
    pub fn signed_in(site: &Site, token: &str) -> Self {
        let browser = Self::open(site, &format!("/console/#token={token}"));
        browser.await_text("header", "Live");
        browser
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        call("POST", &format!("{}/{path}", self.session), Some(body))
    }

    pub fn go(&self, path: &str) {
        self.post("url", json!({"url": format!("{SERVICE}{path}")})).unwrap();
    }

    /// Runs the body of a function, which gets `argument` as `arguments[0]`.
    #[track_caller]
    pub fn run(&self, script: &str, argument: &str) -> Value {
        self.post("execute/sync", json!({"script": script, "args": [argument]})).unwrap()
    }

    /// What can be read in the elements that `selector` finds.
    pub fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText).join('\\n')";
        self.run(script, selector).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, wanted: &str) -> String {
        eventually_says(wanted, || self.text(selector))
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.run("return document.querySelectorAll(arguments[0]).length", selector)
            .as_u64()
            .unwrap()
    }

    /// The usable control whose name starts with `name`, in the dialog if one is open.
    fn control(&self, name: &str) -> Result<String, String> {
        let element = self.run(&format!("{FINDER} return found"), name);
        let id = element.as_object().and_then(|element| element.values().next()?.as_str());
        id.map(str::to_owned).ok_or_else(|| format!("no {name:?} in:\n{}", self.text("body")))
    }

    pub fn offers(&self, name: &str) -> bool {
        self.control(name).is_ok()
    }

    #[track_caller]
    pub fn click(&self, name: &str) {
        eventually(|| self.post(&format!("element/{}/click", self.control(name)?), json!({})));
    }

    /// Replaces the text of a field, or picks the option that starts with `text`.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        eventually(|| self.control(name));
        self.run(&format!("{FINDER} found.blur(); found.focus(); found.select?.()"), name);
        self.press(text);
    }

    #[track_caller]
    pub fn upload(&self, name: &str, file: &std::path::Path) {
        eventually(|| {
            self.post(&format!("element/{}/value", self.control(name)?), json!({"text": file}))
        });
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": true});
        self.post(
            "goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}),
        )
        .unwrap();
    }

    /// Puts `text` where the focus is, all at once.
    pub fn paste(&self, text: &str) {
        let command = json!({"cmd": "Input.insertText", "params": {"text": text}});
        self.post("goog/cdp/execute", command).unwrap();
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| {
            ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key.to_string()}))
        });
        let keyboard = json!({"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()});
        self.post("actions", json!({"actions": [keyboard]})).unwrap();
    }

    /// Whether that control has the focus, and shows it.
    pub fn is_on(&self, name: &str) -> bool {
        let test = "return found === document.activeElement && getComputedStyle(found).outlineStyle !== 'none'";
        self.run(&format!("{FINDER} {test}"), name) == true
    }

    #[track_caller]
    pub fn tab_to(&self, name: &str) {
        eventually(|| self.control(name));
        let is_reached = (0..60).any(|_| {
            self.press(key::TAB);
            self.is_on(name)
        });
        assert!(is_reached, "Tab does not reach {name:?}");
    }

    /// Fails if, since it was opened, a script has failed, the policy was violated, or another origin was asked.
    #[track_caller]
    pub fn assert_well_behaved(&self) {
        let log = |kind| self.post("se/log", json!({"type": kind})).unwrap();
        for entry in log("browser").as_array().unwrap() {
            // A refusal, or an outage that the test has caused, is for the page to explain.
            assert!(entry["source"] == "network" || entry["level"] != "SEVERE", "{entry}");
        }
        let mut requests = 0;
        for entry in log("performance").as_array().unwrap() {
            let event: Value = serde_json::from_str(entry["message"].as_str().unwrap()).unwrap();
            let params = &event["message"]["params"];
            let is_ours = params["documentURL"].as_str().is_some_and(|it| it.starts_with(SERVICE));
            if let Some(url) = params["request"]["url"].as_str().filter(|_| is_ours) {
                assert!(url.starts_with(&format!("{SERVICE}/")), "it asked for {url}");
                requests += 1;
            }
        }
        assert!(requests > 0, "no request was recorded");
    }
}

impl Drop for Browser {
    /// Chromium would outlive its driver.
    fn drop(&mut self) {
        let _ = call("DELETE", &self.session, None);
    }
}

fn call(method: &str, url: &str, body: Option<Value>) -> Result<Value, String> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail-with-body", "--noproxy", "*", "-X", method, url]);
    curl.args(body.iter().flat_map(|body| ["--json".into(), body.to_string()]));
    Ok(serde_json::from_str::<Value>(&curl.attempt()?).unwrap()["value"].take())
}

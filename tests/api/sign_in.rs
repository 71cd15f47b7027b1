//! Signing in through a real OpenID provider, in a real browser.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::lab::{Browser, Daemon, Run, SERVICE, Site, eventually, workspace};

const FLAGS: &str = "--oidc-issuer http://127.0.0.1:3000 --oidc-scope groups \
    --oidc-group cn=ops,dc=example=operator:lab --oidc-group staff=viewer";

fn site(client: &str) -> Site {
    let mut site =
        Site::empty(&Vec::from_iter(FLAGS.split(' ').chain(["--oidc-client-id", client])));
    if client == "muster" {
        std::fs::write(site.path("secret"), "\u{feff}a secret+with:signs\r\n").unwrap();
        site.flags.push(format!("--oidc-client-secret-file={}", site.path("secret").display()));
    }
    site.start_service();
    site.enter_namespace();
    site
}

fn provider(site: &Site) -> Daemon {
    let mut node = Command::new("node");
    node.arg(workspace().join("tests/api/provider.cjs"));
    node.env("NODE_PATH", workspace().join("target/tools/oidc-provider/node_modules"));
    let provider = Daemon::start(&mut node, &site.path("provider.log"));
    eventually(|| site.curl("http://127.0.0.1:3000/jwks").attempt());
    provider
}

fn log_in(browser: &Browser, login: &str) {
    browser.await_text("body", "Sign-in");
    browser.run("const form = document.forms[0]; form.login.value = arguments[0]; form.password.value = 'any'; form.submit()", login);
    browser.click("Continue");
}

#[test]
fn a_group_gives_its_role_in_the_console_and_no_group_gives_none() {
    let site = site("muster");
    let browser = Browser::open(&site, "/console/#/pools");
    browser.click("Continue with 127.0.0.1");
    browser.await_text("[role=alert]", "cannot reach the provider");

    let first = provider(&site);
    browser.click("Continue with 127.0.0.1");
    log_in(&browser, "mallory+guests");
    browser.await_text("[role=alert]", "mallory@example.com is in no group that has a role here");

    // One that has forgotten its logins.
    drop(first);
    let _provider = provider(&site);
    browser.click("Continue with 127.0.0.1");
    log_in(&browser, "bob+staff");
    assert!(browser.await_text("header", "oidc:bob@example.com").contains("Read-only"));
    assert_eq!(browser.run("return location.href", ""), format!("{SERVICE}/console/#/pools"));
    browser.go("/console/?code=forged&state=forged");
    browser.await_text("header", "oidc:bob@example.com");

    browser.click("Sign out");
    eventually(|| {
        (!site.muster("token list").succeed().contains("bob"))
            .then_some(())
            .ok_or("bob's token is left".into())
    });
    browser.click("Continue with 127.0.0.1");
    browser.await_text("header", "oidc:bob@example.com");
    site.muster("token revoke oidc:bob@example.com").succeed();
    browser.await_text("[role=alert]", "revoked");
}

#[test]
fn muster_login_gives_muster_and_kubectl_the_persons_role_and_name() {
    let mut site = site("public");
    let (_provider, browser) = (provider(&site), Browser::open(&site, "/console/"));
    let as_alice = |mut command: Command| {
        command.env_remove("KUBECONFIG").env_remove("XDG_CONFIG_HOME");
        command
    };
    let login = |arguments: &str, code: &dyn Fn(&str) -> String| {
        let mut command = as_alice(site.muster(arguments));
        command.current_dir(site.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let url = said.find(|line| line.contains("http")).unwrap();
        writeln!(child.stdin.take().unwrap(), " {}\r", code(url.trim())).unwrap();
        String::from_iter(said)
            + &String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    };
    let shown_code = |url: &str| {
        browser.run("document.body.replaceChildren(); location.assign(arguments[0])", url);
        browser.await_text("h1", "Your code");
        browser.text(".command")
    };
    let first = "login 10.0.2.2:8443/console/ --ca-file data/ca.crt";
    let said = login(first, &|url| {
        browser.run("location.assign(arguments[0])", url);
        log_in(&browser, "alice+staff+cn=ops,dc=example");
        browser.await_text("h1", "Your code");
        browser.text(".command")
    });
    assert!(
        said.contains(
            "You are oidc:alice@example.com, with the role operator in the namespace lab"
        ),
        "{said}"
    );
    // A code that was got for another terminal is of no use.
    let other = std::cell::RefCell::new(String::new());
    login("login", &|url| other.replace(shown_code(url)));
    let said = login("login", &|_| other.take());
    assert!(said.contains("the code is wrong, used or too old"), "{said}");
    assert!(login("login", &shown_code).contains("You are oidc:alice"));

    drop(browser);
    site.kill_service();
    site.start_service();
    let kubectl = |arguments: &str| {
        let mut kubectl = site.kubectl(arguments);
        kubectl.env("KUBECONFIG", site.path(".config/muster/kubeconfig"));
        kubectl
    };
    let agent = br#"{"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "Agent", "metadata": {"name": "a"}, "spec": {}}"#;
    kubectl("create -f -").attempt_with(agent).unwrap();
    assert!(kubectl("get secrets").fail().contains("ask an admin"));
    assert!(as_alice(site.muster("audit agent")).succeed().contains("oidc:alice@example.com"));
    assert_eq!(site.muster("token list").succeed().matches("oidc:alice").count(), 2);
    as_alice(site.muster("logout")).succeed();
    assert!(as_alice(site.muster("host list")).fail().contains("run `muster login`"));
    site.api("/api/muster/v1/sign-in").args(["-X", "DELETE"]).succeed();
    assert_eq!(site.muster("token list").succeed().matches("oidc:alice").count(), 1);
}

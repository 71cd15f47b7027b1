//! docs/reference, which is made from the help texts and the resources' schemas.

use serde_json::Value;

use crate::lab::{Run, Site, program, workspace};

fn assert_current(name: &str, made: &str) {
    let path = workspace().join("docs/reference").join(name);
    if std::env::var_os("MUSTER_UPDATE_REFERENCE").is_some() {
        std::fs::write(&path, made).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == made;
    assert!(
        is_current,
        "docs/reference/{name} is out of date; run this test with MUSTER_UPDATE_REFERENCE=1"
    );
}

/// Every command that talks to a service has these, and the page says so once.
const SHARED: [&str; 3] =
    ["The kubeconfig [default", "The kubeconfig's context", "The namespace [default"];

fn command(words: &[&str]) -> String {
    let help = program(words[0]).env_clear().args(&words[1..]).arg("-h").succeed();
    let listed = help.split_once("\nCommands:\n").map_or("", |(_, rest)| rest);
    let below = listed.lines().take_while(|line| !line.is_empty());
    let below =
        below.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let is_kept = |line: &&str| {
        !SHARED.iter().any(|shared| line.contains(shared))
            && !line.contains("Print help")
            && !line.contains("Print this message")
    };
    let text: Vec<_> = help.lines().filter(is_kept).map(str::trim_end).collect();
    let text = text.join("\n").replace("Options:\n\n", "");
    let own = format!(
        "\n## {}\n\n```\n{}\n```\n",
        words.join(" "),
        text.trim_end_matches("Options:").trim_end()
    );
    own + &below.map(|name| command(&[words, &[name]].concat())).collect::<String>()
}

#[test]
fn the_commands_page_is_current() {
    let head = "# Commands\n\nMade from the programs' help. Commands that talk to a service also take `--kubeconfig`, \
        `--context` and `-n`,\n[as kubectl does](../command-line.md#finding-the-service).\n";
    assert_current(
        "commands.md",
        &(head.to_owned() + &command(&["muster"]) + &command(&["muster-agent"])),
    );
}

/// A row for each field below `schema`, down to `depth` levels.
fn fields(path: &str, schema: &Value, depth: usize) -> String {
    let (path, schema) = match schema.get("items") {
        Some(item) => (format!("{path}[]"), item),
        None => (path.to_owned(), schema),
    };
    let row = |(name, field): (&String, &Value)| {
        let text =
            |key: &str| field[key].as_str().unwrap_or("any").replace('\n', " ").replace('|', "\\|");
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into()));
        let mut kind =
            text("type") + if is_required && path.starts_with("spec") { ", required" } else { "" };
        if let Some(values) = field["enum"].as_array() {
            let named = values.iter().filter_map(Value::as_str).filter(|value| !value.is_empty());
            kind += &format!(
                ": {}",
                named.map(|value| format!("`{value}`")).collect::<Vec<_>>().join(", ")
            );
        }
        let (path, meaning) =
            (format!("{path}.{name}"), field.get("description").map(|_| text("description")));
        // Kubernetes' own selectors are explained by Kubernetes.
        let is_opened = depth > 1 && !name.ends_with("Selector") && !name.ends_with("Ref");
        let below = if is_opened { fields(&path, field, depth - 1) } else { String::new() };
        format!("| `{path}` | {kind} | {} |\n{below}", meaning.unwrap_or_default())
    };
    schema["properties"].as_object().into_iter().flatten().map(row).collect()
}

#[test]
fn the_resources_page_is_current() {
    let mut page = "# Resources\n\nMade from the resources' types. `kubectl explain` also has the deeper fields of a status.\n".to_owned();
    for definition in Site::start().get("crds")["items"].as_array().unwrap() {
        let (spec, version) = (&definition["spec"], &definition["spec"]["versions"][0]);
        let schema = &version["schema"]["openAPIV3Schema"];
        let [kind, group, name, about] =
            [&spec["names"]["kind"], &spec["group"], &version["name"], &schema["description"]]
                .map(|it| it.as_str().unwrap());
        let about = about.trim_end_matches(" Served by Muster.");
        page += &format!(
            "\n## {kind}\n\n`{group}/{name}`. {about}\n\n| Field | Type | Meaning |\n|---|---|---|\n"
        );
        page += &(fields("spec", &schema["properties"]["spec"], 3)
            + &fields("status", &schema["properties"]["status"], 1));
    }
    assert_current("resources.md", &page);
}

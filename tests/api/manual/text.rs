//! What can be checked of every page without following it.

use crate::lab::{Run, Site, code_blocks, program, workspace};

fn pages() -> Vec<(String, String)> {
    let files = std::fs::read_dir(workspace().join("docs")).unwrap();
    let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    let names = names.chain(["README.md".into()]).filter(|name| name.ends_with(".md"));
    names
        .map(|name| (name.clone(), std::fs::read_to_string(workspace().join(name)).unwrap()))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(heading.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
    };
    let readme = std::fs::read_to_string(workspace().join("README.md")).unwrap();
    for (name, text) in pages() {
        assert!(name == "README.md" || readme.contains(&name), "the README does not list {name}");
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let own = workspace().join(&name);
            let file = if file.is_empty() { own } else { own.with_file_name(file) };
            let has_heading =
                |text: String| text.lines().filter_map(anchor).any(|it| it == heading);
            let is_good = file.exists()
                && (heading.is_empty() || std::fs::read_to_string(file).is_ok_and(has_heading));
            assert!(is_good, "{name} links to {link}");
        }
    }
}

#[test]
fn every_command_and_flag_exists() {
    let mut seen = std::collections::BTreeSet::new();
    for (name, text) in pages() {
        let blocks = code_blocks(&name, "sh").concat().replace("\\\n", " ");
        let prose =
            text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
        for line in blocks.lines().chain(prose).flat_map(|line| line.split(['|', '#', '>', ';'])) {
            let mut words = line.split_whitespace().skip_while(|word| *word == "sudo");
            let Some(first @ ("muster" | "muster-agent")) = words.next() else { continue };
            let words: Vec<_> = words.collect();
            if !seen.insert((first.to_owned(), words.join(" "))) {
                continue;
            }
            let (mut command, mut help) = (Vec::new(), program(first).arg("help").succeed());
            for word in &words {
                if word.starts_with("--") {
                    let flag = word.split('=').next().unwrap();
                    let is_listed = help.split([' ', '\n', '[']).any(|listed| listed == flag);
                    assert!(is_listed, "{name}: {line} has the flag {flag}");
                } else if help.contains("\nCommands:") && !word.starts_with('-') {
                    command.push(*word);
                    let found = program(first).arg("help").args(&command).attempt();
                    help = found.unwrap_or_else(|why| panic!("{name}: {line}: {why}"));
                }
            }
        }
    }
    assert!(seen.len() > 80, "only {} commands were found", seen.len());
}

#[test]
fn every_manifest_is_accepted() {
    let site = Site::start();
    let all = pages().into_iter().flat_map(|(name, _)| code_blocks(&name, "yaml"));
    let mut count = 0;
    for manifest in all {
        let head = match manifest.split(':').next().unwrap() {
            "spec" => {
                "apiVersion: agent-install.openshift.io/v1beta1\nkind: InfraEnv\nmetadata: {name: part}\n"
            }
            "  autoscaling" | "  rollout" => {
                "apiVersion: muster.internal/v1\nkind: NodePool\nmetadata: {name: part}\nspec:\n  clusterName: a\n  installProfileRef: {name: a}\n"
            }
            _ => "",
        };
        let whole = format!("{head}{manifest}");
        site.kubectl("apply --validate=strict -f -").attempt_with(whole.as_bytes()).unwrap();
        count += 1;
    }
    assert!(count >= 6);
}

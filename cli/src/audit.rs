//! `muster audit`.

use jiff::Timestamp;
use kube::Api;
use kube::api::ListParams;
use muster_assisted_api::resources::{AuditRecord, AuditRecordSpec};
use serde_json::json;

use crate::connection::Connection;
use crate::output::Output;
use crate::{table, times};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster audit worker-0 erase
  muster audit --user alice --since 7d -o json")]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    /// Only the records that hold all of these, such as a host's name or a disk's serial number
    words: Vec<String>,
    /// Only those of this token
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only those of the last span, such as 48h or 7d, or since a time, such as 2030-01-31T18:00Z
    #[arg(long, value_name = "SPAN", value_parser = times::past)]
    since: Option<Timestamp>,
    /// Only the newest N of those
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { connection, words, user, since, last, output } = arguments;
    let named = connection.namespace.clone();
    let site = connection.open().await?;
    let words = Vec::from_iter(words.iter().map(|word| word.to_lowercase()));
    let is_wanted = |AuditRecord { spec, .. }: &AuditRecord| {
        let text = json!(spec).to_string().to_lowercase();
        user.as_ref().is_none_or(|user| *user == spec.user)
            && since.is_none_or(|since| spec.time >= since)
            && words.iter().all(|word| text.contains(word))
    };
    let api = Api::all(site.client.clone());
    let list = async |namespace: Option<&String>| {
        let label_selector = namespace.map(|it| format!("{}={it}", AuditRecord::NAMESPACE_LABEL));
        let selection = ListParams { label_selector, ..ListParams::default() };
        muster_service::audit_records(&api, selection, &is_wanted).await
    };
    let records = match list(named.as_ref()).await {
        // A token that is confined sees its own namespace.
        Err(kube::Error::Api(status)) if status.code == 403 && named.is_none() => {
            list(Some(&site.namespace)).await?
        }
        other => other?,
    };
    let older = last.map_or(0, |last| records.len().saturating_sub(last));
    let records = Vec::from_iter(records.into_iter().skip(older).map(|record| record.spec));
    let head = ["TIME", "USER", "FROM", "ACTION", "NAMESPACE", "OBJECT", "DETAILS"];
    output.print(&records, |records| table::render(head, records.iter().map(row)))
}

fn row(record: &AuditRecordSpec) -> [String; 7] {
    let first = |all: [&String; 2]| all.into_iter().find(|it| !it.is_empty()).cloned();
    let disks = record.disks.iter().map(|disk| {
        format!("the disk {}", first([&disk.identity.serial, &disk.id]).unwrap_or_default())
    });
    let name = first([&record.hostname, &record.name]).unwrap_or_default();
    [
        format!("{:.0}", record.time),
        record.user.clone(),
        first([&record.address, &record.client]).unwrap_or_default(),
        format!("{:?}", record.action).to_lowercase(),
        record.namespace.clone(),
        format!("{}/{name}", record.kind.to_lowercase()),
        Vec::from_iter(disks.chain(record.details.iter().cloned())).join(", "),
    ]
    .map(|cell| if cell.is_empty() { "-".into() } else { cell })
}

//! A machine's hardware event log.

use crate::resource::{Resource, list};
use crate::{Bmc, Result};

/// What makers call that log, best first. A BMC has others too, such as one of its own logins.
const NAMES: [&str; 5] = ["iml", "sel", "platformlog", "eventlog", "log1"];

/// A log holds about a thousand entries, and a page fifty or more.
const MAX_PAGES: usize = 40;

/// One entry of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogEntry {
    /// When it was made, by the BMC's clock, as the BMC writes that.
    pub created: String,
    /// Whether its severity is `Warning` or `Critical`.
    pub is_warning: bool,
    /// What happened.
    pub message: String,
}

impl Bmc {
    /// Reads the event log, in the BMC's own order. It is empty where the BMC has none.
    pub async fn event_log(&mut self) -> Result<Vec<LogEntry>> {
        let system = self.system().await?;
        let mut service = self.log_service(&system).await?;
        if service.is_none()
            && let Some(manager) = self.managers(&system).await?.first()
        {
            service = self.log_service(manager).await?;
        }
        let mut next = service.and_then(|it| it.link("/Entries").map(str::to_owned));
        let mut entries = Vec::new();
        for _ in 0..MAX_PAGES {
            let Some(page) = self.connection.find(next.as_deref()).await? else { break };
            // Unlike other collections, this one holds its members whole.
            entries.extend(list(page.at("/Members")).iter().filter_map(|body| {
                let entry = Resource { body: body.clone(), url: page.url.clone(), etag: None };
                Some(LogEntry {
                    created: entry.text("/Created")?,
                    is_warning: matches!(
                        entry.at("/Severity").as_str(),
                        Some("Warning" | "Critical")
                    ),
                    message: entry.text("/Message")?,
                })
            }));
            next = page.at("/Members@odata.nextLink").as_str().map(str::to_owned);
        }
        Ok(entries)
    }

    async fn log_service(&mut self, owner: &Resource) -> Result<Option<Resource>> {
        let Some(all) = self.connection.find(owner.link("/LogServices")).await? else {
            return Ok(None);
        };
        let links = self.connection.member_links(&all).await?;
        let has_name = |link: &&String, name: &str| {
            link.trim_end_matches('/').to_lowercase().ends_with(&format!("/{name}"))
        };
        let link = NAMES.iter().find_map(|name| links.iter().find(|link| has_name(link, name)));
        self.connection.find(link.map(String::as_str)).await
    }
}

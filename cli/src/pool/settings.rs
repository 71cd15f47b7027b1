//! A pool's spec, from flags.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::objects::label;

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// Take only hosts with these labels
    #[arg(long, short = 'l', value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    selector: Vec<(String, String)>,
    /// Spread a pool's hosts over the values of this label [default: topology.kubernetes.io/zone]
    #[arg(long, value_name = "LABEL")]
    spread: Option<String>,
    /// Take only hosts with this many logical processors
    #[arg(long, value_name = "N")]
    min_cpu: Option<u16>,
    /// Take only hosts with this much RAM, such as 64Gi
    #[arg(long, value_name = "SIZE", value_parser = size)]
    min_memory: Option<String>,
    /// A label for the Nodes. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    node_label: Vec<(String, String)>,
    /// Restart, then REIMAGE, then replace a host whose Node stays unhealthy; --auto-repair=false ends that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_repair: Option<bool>,
}

fn size(text: &str) -> anyhow::Result<String> {
    Ok(muster_assisted_api::quantity::parse(text).map(|_| text.into())?)
}

impl Settings {
    /// The fields that were given, with those of `more` that are not null.
    pub(crate) fn spec(&self, more: Value) -> Value {
        let map = |labels: &[(String, String)]| {
            (!labels.is_empty()).then(|| BTreeMap::from_iter(labels.to_vec()))
        };
        let own = json!({
            "agentLabelSelector": map(&self.selector).map(|labels| json!({"matchLabels": labels})),
            "topologyKey": self.spread,
            "minCPU": self.min_cpu,
            "minMemory": self.min_memory,
            "nodeLabels": map(&self.node_label),
            "management": self.auto_repair.map(|is_on| json!({"autoRepair": is_on})),
        });
        let fields = [own, more].into_iter().filter_map(|it| it.as_object().cloned()).flatten();
        fields.filter(|(_, value)| !value.is_null()).collect()
    }
}

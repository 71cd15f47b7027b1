//! `muster host expect`.

use anyhow::{Context, ensure};
use muster_assisted_api::resources::AgentClassification;
use muster_lifecycle::hardware_of;
use serde_json::json;

use super::select;
use crate::connection::Site;
use crate::objects::{self, Objects};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The good host
    host: String,
    /// The name of the AgentClassification to make
    #[arg(long, value_name = "NAME", value_parser = objects::name)]
    class: String,
    /// A jq query that is true for the inventories of the class [default: the same maker and model]
    #[arg(long, value_name = "QUERY")]
    query: Option<String>,
    /// Overwrite the class if it exists
    #[arg(long)]
    replace: bool,
    /// Print the object, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(
    site: &Site,
    Arguments { host, class, query, replace, dry_run }: Arguments,
) -> anyhow::Result<()> {
    let agent = select::one(site, &host).await?;
    let hardware =
        agent.hardware().with_context(|| format!("{host} has not reported its hardware"))?;
    let (maker, model) =
        (&hardware.system_vendor.manufacturer, &hardware.system_vendor.product_name);
    ensure!(
        query.is_some() || !model.is_empty(),
        "{host} reports no model; say which hosts are meant with --query"
    );
    // A JSON string is a jq string too.
    let of_model = || {
        format!(
            "(.systemVendor.manufacturer // \"\") == {} and .systemVendor.productName == {}",
            json!(maker),
            json!(model)
        )
    };
    let spec = json!({"labelKey": class, "labelValue": "true", "query": query.unwrap_or_else(of_model), "expectedHardware": hardware_of(hardware)});
    let mut objects = Objects::default();
    objects.add::<AgentClassification>(&class, json!({"spec": spec}));
    if dry_run { objects.print() } else { objects.create(site, replace).await }
}

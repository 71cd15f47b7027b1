//! `muster profile`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Subcommand;
use indicatif::ProgressBar;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use muster_assisted_api::resources::{Condition, ImageSource, InstallProfile, LocalReference};
use muster_assisted_api::{quantity, text};
use muster_lifecycle::{ImageFacts, RootDeviceHints};
use serde_json::{Map, Value, json};

use crate::connection::{Connection, Site};
use crate::objects::{self, Objects};
use crate::output::{Output, print};
use crate::systems::{self, System};
use crate::table;

/// The service looks at a profile that is not ready again within this long. Until then, the status of one that was
/// replaced by the same spec still tells of its old Secrets.
const RECHECK: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one in a process")]
enum Command {
    /// Make a profile, and wait until the service has fetched and checked its image.
    #[command(after_help = "Examples:
  muster profile create debian --os debian-13
  muster profile create debian --image https://images.example.com/debian-13.qcow2 \\
      --checksum https://images.example.com/SHA512SUMS --user-data cloud-config.yaml
  muster profile create debian --image oci://registry.example.com/os/debian:13 --pull-secret registry")]
    Create(Create),
    /// List the profiles.
    List(Output),
    /// Delete a profile. No host is changed.
    Delete {
        /// The profile
        name: String,
    },
}

#[derive(clap::Args)]
struct Create {
    /// The profile
    #[arg(value_parser = objects::name)]
    name: String,
    /// Take this system's latest image for x86-64 from its makers, in place of --image, --checksum and --first-boot
    #[arg(long, value_name = "SYSTEM", value_parser = systems::parser(), conflicts_with_all = ["image", "checksum", "first_boot", "pull_secret", "auth_file"])]
    os: Option<System>,
    /// A whole-disk image, at an HTTP, HTTPS or oci:// URL that the service can reach. #NAME chooses among several disks
    #[arg(long, value_name = "URL", required_unless_present = "os")]
    image: Option<String>,
    /// sha256:HEX, sha512:HEX, or the URL of a sums file. Only an oci:// image needs none
    #[arg(long, value_name = "SUM")]
    checksum: Option<String>,
    /// The image for arm64 hosts, where --image is for x86-64 ones. The same login is used for both
    #[arg(long, value_name = "URL")]
    arm64_image: Option<String>,
    /// Its checksum
    #[arg(long, value_name = "SUM", requires = "arm64_image")]
    arm64_checksum: Option<String>,
    /// The Secret with the login to the image's registry, as `kubectl create secret docker-registry` makes it
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,
    /// Make that Secret from the file that `podman login` or `docker login` wrote. It gets every login in the file
    #[arg(long, value_name = "FILE", conflicts_with = "pull_secret")]
    auth_file: Option<PathBuf>,
    /// How the image takes its hostname, keys and network
    #[arg(long, value_parser = ["cloud-init", "ignition", "none"], default_value = "cloud-init")]
    first_boot: String,
    /// Your own cloud-init user data or Ignition config
    #[arg(long, value_name = "FILE")]
    user_data: Option<PathBuf>,
    /// Which disk to take where none is named, as in rootDeviceHints: model=BOSS, minSizeGigabytes=400, rotational=false
    #[arg(long, value_name = "KEY=VALUE", value_parser = hint)]
    disk_hint: Vec<(String, Value)>,
    /// A second disk, to be one RAID 1 array with the first. It is described as in --disk-hint
    #[arg(long, value_name = "KEY=VALUE", value_parser = hint)]
    mirror_disk_hint: Vec<(String, Value)>,
    /// One more argument for the installed system's kernel. It can be repeated
    #[arg(long, value_name = "ARGUMENT")]
    kernel_argument: Vec<String>,
    /// Take the image's own argument KEY=VALUE out, or all with that KEY, before any is added. It can be repeated
    #[arg(long, value_name = "ARGUMENT")]
    delete_kernel_argument: Vec<String>,
    /// Let this check of the image hold no host back. It can be repeated
    #[arg(long, value_name = "CHECK", value_parser = ["architecture", "drivers", "first-boot", "mirror"])]
    skip_check: Vec<String>,
    /// Give its hosts the resident, which reports their health and can bring them back to discovery with no BMC
    #[arg(long)]
    resident: bool,
    /// Overwrite the profile if it exists. Installs that have started are not changed
    #[arg(long)]
    replace: bool,
    /// Do not ask, where a pool's policy rolls the new image out
    #[arg(long, short, requires = "replace")]
    yes: bool,
    /// Do not wait for the image
    #[arg(long)]
    no_wait: bool,
    /// Print the objects, and write nothing. It needs no service
    #[arg(long)]
    dry_run: bool,
}

/// A value is text, unless its key wants a number or a truth.
pub(crate) fn hint(text: &str) -> anyhow::Result<(String, Value)> {
    let (key, value) = text.split_once('=').context("give KEY=VALUE")?;
    let is_taken = |value: &Value| {
        serde_json::from_value::<RootDeviceHints>(json!({key: value}))
            .is_ok_and(|it| !it.is_empty())
    };
    let value = [value.into()].into_iter().chain(serde_json::from_str(value)).find(is_taken);
    let known = "give one of deviceName, hctl, model, vendor, serialNumber, wwn, minSizeGigabytes and rotational, with its value";
    Ok((key.into(), value.context(known)?))
}

pub(crate) async fn run(Arguments { connection, command }: Arguments) -> anyhow::Result<()> {
    match command {
        Command::Create(create) if create.dry_run => create.objects().await?.print(),
        Command::Create(create) => {
            let (objects, site) = (create.objects().await?, connection.open().await?);
            if create.replace {
                crate::pool::confirm_policies(
                    &site,
                    |pool| pool.spec.install_profile_ref.name == create.name,
                    create.yes,
                )
                .await?;
            }
            objects.create(&site, create.replace).await?;
            if let Some(system) = create.os {
                print(&format!("Its hosts take your SSH keys as the user {}.\n", system.user))?;
            }
            if create.no_wait {
                Ok(())
            } else {
                await_image(&site, &create.name, create.replace).await
            }
        }
        Command::List(output) => {
            let profiles = connection.open().await?.list::<InstallProfile>().await?;
            output.print(&profiles, |profiles| {
                table::render(["NAME", "FIRST BOOT", "IMAGE", "STATE"], profiles.iter().map(row))
            })
        }
        Command::Delete { name } => {
            objects::delete::<InstallProfile>(&connection.open().await?, &name).await
        }
    }
}

impl Create {
    async fn objects(&self) -> anyhow::Result<Objects> {
        for sum in self.checksum.iter().chain(&self.arm64_checksum).filter(|it| !it.contains("://"))
        {
            sum.parse::<muster_writer::Checksum>()
                .context("give a checksum, or the URL of a sums file")?;
        }
        let mut objects = Objects::default();
        let (image, first_boot) = match self.os {
            Some(system) => (json!(system.image().await?), system.first_boot),
            None => (json!(self.image(&mut objects)?), &*self.first_boot),
        };
        let mut spec = json!({"image": image, "firstBoot": first_boot});
        if let Some(file) = &self.user_data {
            let (name, text) = (format!("{}-user-data", self.name), crate::files::read_text(file)?);
            objects.add::<Secret>(&name, json!({"stringData": {"userData": text}}));
            spec["userDataRef"] = json!({"name": name});
        }
        if let Some(url) = &self.arm64_image {
            let is_in_registry = ImageSource::name_in_registry(url).is_some();
            ensure!(
                is_in_registry || self.arm64_checksum.is_some(),
                "give --arm64-checksum; only an oci:// image needs none"
            );
            let mut arm =
                ImageSource::new(url.clone(), self.arm64_checksum.clone().unwrap_or_default());
            arm.pull_secret_ref = serde_json::from_value(json!(
                image.get("pullSecretRef").filter(|_| is_in_registry)
            ))?;
            spec["arm64Image"] = json!(arm);
        }
        for (field, hints) in
            [("rootDeviceHints", &self.disk_hint), ("mirrorDeviceHints", &self.mirror_disk_hint)]
        {
            if !hints.is_empty() {
                spec[field] = Map::from_iter(hints.clone()).into();
            }
        }
        if self.resident {
            spec["resident"] = true.into();
        }
        let changes = [("delete", &self.delete_kernel_argument), ("append", &self.kernel_argument)];
        let changes = changes.into_iter().flat_map(|(operation, values)| {
            values.iter().map(move |value| json!({"operation": operation, "value": value}))
        });
        let skipped = self.skip_check.iter().map(|check| json!(check)).collect();
        for (field, items) in
            [("kernelArguments", Vec::from_iter(changes)), ("skipChecks", skipped)]
        {
            if !items.is_empty() {
                spec[field] = items.into();
            }
        }
        muster_lifecycle::kernel_arguments::check(&serde_json::from_value(spec.clone())?)?;
        objects.add::<InstallProfile>(&self.name, json!({"spec": spec}));
        Ok(objects)
    }

    /// Adds its pull secret to `objects`, if one is to be made.
    fn image(&self, objects: &mut Objects) -> anyhow::Result<ImageSource> {
        let (url, checksum) = (self.image.clone(), self.checksum.clone());
        let mut image = ImageSource::new(url.unwrap_or_default(), checksum.unwrap_or_default());
        if ImageSource::name_in_registry(&image.url).is_none() {
            ensure!(self.checksum.is_some(), "give --checksum; only an oci:// image needs none");
            ensure!(
                self.pull_secret.is_none() && self.auth_file.is_none(),
                "--pull-secret and --auth-file are only for an oci:// image; put a web server's login in the URL"
            );
        }
        let mut name = self.pull_secret.clone();
        if let Some(file) = &self.auth_file {
            let data = json!({".dockerconfigjson": crate::files::read_text(file)?});
            let secret = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": data});
            objects.add::<Secret>(name.insert(format!("{}-pull-secret", self.name)), secret);
        }
        image.pull_secret_ref = name.map(|name| LocalReference { name });
        Ok(image)
    }
}

fn row(object: &InstallProfile) -> [String; 4] {
    let first_boot = json!(object.spec.first_boot).as_str().unwrap_or_default().into();
    let file = object.spec.image.url.split('?').next().unwrap_or_default().rsplit('/').next();
    let profile = muster_lifecycle::Profile::of(object);
    let state = match (muster_lifecycle::first_boot_objection(&profile), profile.image) {
        (Some(why), _) => {
            format!("Holds its hosts: {}", why.split("; ").next().unwrap_or_default())
        }
        (None, image) => image.map_or_else(|why| why, |_| "Ready".into()),
    };
    [object.name_any(), first_boot, file.unwrap_or_default().into(), state]
}

fn describe(image: &ImageFacts, object: &InstallProfile) -> String {
    let modes = match image.boot_modes.join(" or ") {
        none if none.is_empty() => "means that cannot be told".into(),
        modes => modes,
    };
    let mut lines = vec![format!(
        "The image is good. It needs a disk of {} with {}-byte sectors, and boots by {modes}.",
        quantity::decimal(image.min_disk_bytes),
        image.sector_size,
    )];
    lines.push(format!("Its checksum is {}.", image.checksum));
    let system = &image.system;
    let known = [("", &system.release), ("Linux ", &system.kernel), ("for ", &system.architecture)];
    let known = Vec::from_iter(
        known.into_iter().filter_map(|(word, it)| Some(format!("{word}{}", it.as_ref()?))),
    );
    lines.extend((!known.is_empty()).then(|| format!("It holds {}.", known.join(", "))));
    lines
        .extend(system.unreadable.iter().map(|what| format!("Not checked against hosts: {what}.")));
    let objection = muster_lifecycle::first_boot_objection(&muster_lifecycle::Profile::of(object));
    lines.extend(objection.map(|why| format!("No host will install it yet: {why}.")));
    lines.iter().map(|line| text::plain(line) + "\n").collect()
}

async fn await_image(site: &Site, name: &str, was_replaced: bool) -> anyhow::Result<()> {
    let start = Instant::now();
    let spinner = ProgressBar::new_spinner().with_message("Waiting for the service");
    loop {
        let object = site.api::<InstallProfile>().get_opt(name).await?.context("it was deleted")?;
        if let Ok(image) = muster_lifecycle::Profile::of(&object).image {
            spinner.finish_and_clear();
            let arm = object.status.as_ref().and_then(|it| it.arm64_image.as_ref());
            let arm = arm.map(|image| format!("For arm64 hosts:\n{}", describe(image, &object)));
            return print(&(describe(&image, &object) + &arm.unwrap_or_default()));
        }
        let status =
            object.status.filter(|it| it.observed_generation == object.metadata.generation);
        match status.as_ref().and_then(|status| Condition::find(&status.conditions, "Ready")) {
            Some(ready)
                if ready.reason != "Fetching" && (!was_replaced || start.elapsed() > RECHECK) =>
            {
                spinner.finish_and_clear();
                bail!(
                    "{}. The service keeps trying; to change it, give --replace",
                    text::plain(&ready.message)
                );
            }
            Some(ready) => spinner.set_message(text::plain(&ready.message)),
            None => spinner.tick(),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

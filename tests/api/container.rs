//! The Containerfile's image, run as the manifest's Deployment would run it.

mod full {
    use serde_json::json;

    use crate::api::{approval, populate};
    use crate::lab::{
        Daemon, Folder, HOST, Kubernetes, Run, Site, build_container_image, buildah, eventually,
    };

    #[test]
    fn the_image_builds_without_a_registry_and_serves_from_a_pod() {
        let folder = Folder::new();
        let buildah = |arguments: &str| buildah(&folder, arguments);
        build_container_image(&folder);
        let container = buildah("from --pull-never localhost/muster").succeed();

        let mut site = Site::bare_cluster();
        site.install("manifest", 1);
        let pod = site.get("-n muster-system deployment/muster")["spec"]["template"]["spec"]["containers"][0].take();
        let account = site.path("account");
        std::fs::create_dir(&account).unwrap();
        std::fs::write(
            account.join("token"),
            site.kubectl("-n muster-system create token muster").succeed(),
        )
        .unwrap();
        std::fs::write(account.join("namespace"), "muster-system").unwrap();
        std::fs::write(account.join("ca.crt"), std::fs::read(site.cluster().ca()).unwrap())
            .unwrap();
        let run = || {
            let mut run = buildah(&format!(
                "run --env KUBERNETES_SERVICE_HOST={HOST} --env KUBERNETES_SERVICE_PORT={}",
                Kubernetes::PORT
            ));
            run.arg(format!(
                "--volume={}:/run/secrets/kubernetes.io/serviceaccount:ro",
                account.display()
            ));
            run.args([&container, "--", "muster"])
                .args(pod["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
            run
        };
        assert!(run().fail().contains("no load balancer's address"));
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": HOST}]}}});
        site.kubectl(&format!(
            "-n muster-system patch service muster --subresource status -p {status}"
        ))
        .succeed();
        let mut service = Daemon::start(&mut run(), &site.path("service.log"));
        eventually(|| {
            service.assert_running();
            site.muster("status").attempt()
        });
        assert_eq!(buildah(&format!("run {container} -- id -u")).succeed(), "65532");

        let ca = site
            .kubectl("-n muster-system get secret muster-ca -o")
            .arg(r#"go-template={{index .data "ca.crt" | base64decode}}"#)
            .succeed();
        std::fs::write(site.path("data/ca.crt"), ca).unwrap();
        site.enter_namespace();
        let _hosts = populate(&site, "--hosts 1");
        assert_eq!(&std::fs::read(site.download_iso("lab")).unwrap()[32769..32774], b"CD001");
        let agent = site.await_agent();
        site.patch(&agent.object(), approval());
        site.await_stage(&agent, "Done");
    }
}

"""Takes an infra-env, and the one host of the InfraEnv `lab`, through their lives with upstream's generated client.

That refuses an answer which lacks a required field, or has a value outside an enumeration.
"""

import json
import os
import sys
import time

from assisted_service_client import ApiClient, Configuration, api, models
from assisted_service_client.rest import ApiException

configuration = Configuration()
configuration.host, configuration.ssl_ca_cert = f"{sys.argv[1]}/api/assisted-install", sys.argv[2]
configuration.api_key["Authorization"] = os.environ["AI_TOKEN"]
client = ApiClient(configuration=configuration)
installer, events = api.InstallerApi(api_client=client), api.EventsApi(api_client=client)


def networks(address: str) -> list[models.HostStaticNetworkConfig]:
    ipv4 = {"enabled": True, "address": [{"ip": address, "prefix-length": 24}]}
    document = {"interfaces": [{"name": "eth0", "type": "ethernet", "state": "up", "ipv4": ipv4}]}
    ports = [{"mac_address": "02:00:00:00:00:99", "logical_nic_name": "eth0"}]
    return [models.HostStaticNetworkConfig(network_yaml=json.dumps(document), mac_interface_map=ports)]


def infra_envs_life() -> None:
    settings = models.InfraEnvCreateParams(name="rack", pull_secret="{}", static_network_config=networks("192.0.2.7"))
    made = installer.register_infra_env(settings)
    assert "192.0.2.7" in made.static_network_config, made
    assert installer.get_infra_env_download_url(made.id).url == made.download_url

    changes = models.InfraEnvUpdateParams(additional_ntp_sources="a.test, b.test", static_network_config=networks("192.0.2.8"))
    installer.update_infra_env(made.id, changes)
    changed = installer.get_infra_env(made.id)
    assert changed.additional_ntp_sources == "a.test,b.test", changed
    assert len(json.loads(changed.static_network_config)) == 1 and "192.0.2.8" in changed.static_network_config

    installer.deregister_infra_env(made.id)
    try:
        installer.get_infra_env(made.id)
    except ApiException as error:
        assert error.status == 404, error
    else:
        raise AssertionError("the infra-env is still there")


def hosts_life() -> None:
    (lab,) = installer.list_infra_envs()
    (host,) = installer.v2_list_hosts(lab["id"])
    ids = lab["id"], host["id"]
    disk = [{"id": "/dev/sda", "role": "install"}]
    changed = installer.v2_update_host(*ids, models.HostUpdateParams(host_role="worker", disks_selected_config=disk))
    assert (changed.role, changed.installation_disk_path) == ("worker", "/dev/sda"), changed

    installer.v2_install_host(*ids)
    deadline = time.monotonic() + 300
    while (seen := installer.v2_get_host(*ids)).status != "installed":
        assert time.monotonic() < deadline, seen
        time.sleep(0.5)
    assert seen.progress.current_stage == "Done", seen

    names = [event["name"] for event in events.v2_list_events(host_ids=[host["id"]])]
    assert names.index("Enrolled") < names.index("Approved") < names.index("InstallStarted"), names
    (found,) = events.v2_list_events(infra_env_id=lab["id"], message="is approved", order="descending", limit=1)
    assert (found["name"], found["host_id"]) == ("Approved", host["id"]), found
    installer.v2_deregister_host(*ids)


infra_envs_life()
hosts_life()

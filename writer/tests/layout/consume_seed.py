"""Has the real cloud-init consume the seed in ROOT/seed/nocloud, and prints what it would then do.

All its state is under ROOT, the hostname is only noted, and no device or address is searched for data.
"""

import inspect
import json
import logging
import os
import subprocess
import sys
from pathlib import Path

from cloudinit import distros, dmi, helpers, stages, util
from cloudinit.config import cc_set_hostname
from cloudinit.distros import ug_util
from cloudinit.sources import DataSourceNoCloud

root = sys.argv[1]
folders = {"cloud_dir": root, "run_dir": root + "/run"}
image_config = {
    "users": ["default"],
    "datasource": {"NoCloud": {"fs_label": None}},
    "vendor_data": {"enabled": True},
    "system_info": {"distro": "debian", "default_user": {"name": "debian"}, "paths": folders},
}
dmi.read_dmi_data = lambda key: None
util.get_cmdline = lambda: ""
hostnames = [None]
distros.Distro.set_hostname = lambda distro, *names: hostnames.append(distro._select_hostname(*names))

# Scripts find a systemctl that only keeps a log.
os.makedirs(root + "/bin", exist_ok=True)
util.write_file(root + "/bin/systemctl", f'#!/bin/sh\necho "$*" >>{root}/systemctl.log\n', 0o755)
os.environ["PATH"] = root + "/bin:" + os.environ["PATH"]
util.write_file(root + "/run/instance-data-sensitive.json", "{}")


class Init(stages.Init):
    def _read_cfg(self, extra_fns):
        paths = helpers.Paths(folders, self.datasource)
        return helpers.ConfigMerger(paths=paths, datasource=self.datasource, base_cfg=image_config).cfg


def set_hostname():
    # Older releases also pass a logger.
    logger = [logging.getLogger()] * (len(inspect.signature(cc_set_hostname.handle).parameters) - 4)
    cc_set_hostname.handle("set_hostname", init.cfg, init.cloudify(), *logger, [])


init = Init()
source = DataSourceNoCloud.DataSourceNoCloud(init.cfg, init.distro, init.paths)
assert source._get_data()
init.datasource = source
init._reset()
init.instancify()
init.update()
# As in a real boot: once from the meta-data alone, and again after the rest is read.
if "local-hostname" in source.metadata:
    set_hostname()
init.consume_data()
set_hostname()

scripts = init.paths.get_ipath_cur("scripts")
if os.path.isdir(scripts + "/vendor"):
    for name in os.listdir(scripts + "/vendor"):
        subprocess.run([f"{scripts}/vendor/{name}"], check=True)

users, _ = ug_util.normalize_users_groups(init.cfg, init.distro)
result = {
    "instance": source.get_instance_id(),
    "hostname": hostnames[-1],
    "keys": source.get_public_ssh_keys(),
    "users": sorted(users),
    "default_user": ug_util.extract_default(users)[0],
    "config": init.cfg,
    "scripts": [Path(file.path).read_text() for file in os.scandir(scripts) if file.is_file()],
    "network": source.network_config,
}
json.dump(result, sys.stdout)

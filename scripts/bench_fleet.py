"""The measurements of `scripts/bench fleet`, which runs this in a network of its own."""

import base64
import hashlib
import http.client
import json
import os
import random
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

AGENTS = "/apis/agent-install.openshift.io/v1beta1/namespaces/lab/agents"
# Two polls, so that every host's is renewed within it.
WAITING_SECONDS = 50
APPROVALS = 200


def run(command: str, given: str = "") -> str:
    return subprocess.run(command.split(), input=given, text=True, check=True, stdout=subprocess.PIPE).stdout


def wait_for(test: Callable[[], object], pause: float = 0.05) -> None:
    deadline = time.monotonic() + 300
    while not test():
        if time.monotonic() > deadline:
            sys.exit("gave up waiting; see the logs in " + os.getcwd())
        time.sleep(pause)


def succeeds(command: str) -> bool:
    return subprocess.run(command.split(), capture_output=True, check=False).returncode == 0


@contextmanager
def daemon(command: str, log: str) -> Iterator[subprocess.Popen[bytes]]:
    with open(log, "ab") as output, subprocess.Popen(command.split(), stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


class Client:
    """One HTTPS connection, so that asking takes little from what is measured."""

    def __init__(self, port: int, ca: str, token: str) -> None:
        self.port, self.ca, self.token = port, ca, token

    def connect(self) -> Callable[..., http.client.HTTPResponse]:
        context = ssl.create_default_context(cafile=self.ca)
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context)

        def ask(path: str, patch: object = None) -> http.client.HTTPResponse:
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/merge-patch+json"}
            connection.request("PATCH" if patch else "GET", path, json.dumps(patch) if patch else None, headers)
            response = connection.getresponse()
            if response.status != 200:
                sys.exit(f"{path}: {response.read()!r}")
            return response

        return ask

    def revision(self) -> int:
        return int(json.load(self.connect()(f"{AGENTS}?limit=1"))["metadata"]["resourceVersion"])


@dataclass
class Figures:
    idle_mib: float
    early_peak_mib: float
    loaded_mib: float
    enrolment_seconds: float
    enrolment_cpu: float
    waiting_cores: float
    waiting_writes: int
    approval_seconds: float
    agent_bytes: int


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def start_cluster(stack: ExitStack) -> Client:
    Path("tokens.csv").write_text("admin,admin,1,system:masters\n")
    run("openssl ecparam -name prime256v1 -genkey -noout -out accounts.key")
    stack.enter_context(daemon("etcd --data-dir=etcd", "etcd.log"))
    api_server = """kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=. --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=accounts.key
        --service-account-signing-key-file=accounts.key"""
    stack.enter_context(daemon(api_server, "api-server.log"))
    wait_for(lambda: succeeds("curl -f --cacert apiserver.crt https://127.0.0.1:6443/readyz"), 0.5)
    run("kubectl config set-cluster c --server=https://127.0.0.1:6443 --certificate-authority=apiserver.crt --embed-certs")
    run("kubectl config set-credentials u --token=admin")
    run("kubectl config set-context c --cluster=c --user=u")
    run("kubectl config use-context c")
    run("kubectl apply -f -", run("muster manifest"))
    run("kubectl wait crd --all --for condition=Established")
    token = run("kubectl -n muster-system create token muster").strip()
    Path("service.kubeconfig").write_text(Path("data/kubeconfig").read_text().replace("token: admin", f"token: {token}"))
    return Client(6443, "apiserver.crt", "admin")


def make_infra_env(stack: ExitStack) -> None:
    # A partition table with one partition, which is all that a profile asks of an image.
    image = bytearray(2 << 20)
    image[:2], image[446:462], image[510:512] = b"\xeb\xfe", base64.b16decode("80000000EF0000000008000000080000"), b"\x55\xaa"
    Path("tiny.raw").write_bytes(image)
    stack.enter_context(daemon("python3 -m http.server 8000 --bind 127.0.0.1", "web.log"))
    source = {"url": "http://127.0.0.1:8000/tiny.raw", "checksum": f"sha256:{hashlib.sha256(image).hexdigest()}"}
    run("kubectl create namespace lab")
    for version, kind, spec, condition in [
        ("muster.internal/v1", "InstallProfile", {"image": source}, "Ready"),
        ("agent-install.openshift.io/v1beta1", "InfraEnv", {"installProfileRef": {"name": "lab"}}, "ImageCreated"),
    ]:
        run("kubectl -n lab create -f -", json.dumps({"apiVersion": version, "kind": kind, "metadata": {"name": "lab"}, "spec": spec}))
        run(f"kubectl -n lab wait {kind}/lab --for condition={condition}")
    Path("config.json").write_text(run("muster infraenv config lab -n lab"))


def approval_delays(api: Client) -> list[float]:
    """From sending each patch until a watch shows that its host has asked for leave to write."""
    enrolled = re.findall(r"enrolled as (\S+)", Path("hosts.log").read_text())
    names = random.Random(1).sample(enrolled, min(APPROVALS, len(enrolled)))
    sent: dict[str, float] = {}
    delays: dict[str, float] = {}
    events = api.connect()(f"{AGENTS}?watch=1&resourceVersion={api.revision()}")

    def watch() -> None:
        while len(delays) < len(names):
            agent: dict[str, Any] = json.loads(events.readline())["object"]
            if agent["status"].get("install", {}).get("begun"):
                delays.setdefault(agent["metadata"]["name"], time.monotonic() - sent[agent["metadata"]["name"]])

    threading.Thread(target=watch, daemon=True).start()
    ask = api.connect()
    for name in names:
        sent[name] = time.monotonic()
        ask(f"{AGENTS}/{name}", {"spec": {"approved": True, "role": "worker", "installation_disk_id": "/dev/sda"}}).read()
        time.sleep(0.1)
    wait_for(lambda: len(delays) == len(names))
    return sorted(delays.values())


def measure(hosts: int, on_cluster: bool) -> Figures:
    with ExitStack() as stack:
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(KUBECONFIG=os.path.abspath("data/kubeconfig"), HOME=os.getcwd())
        cluster = start_cluster(stack) if on_cluster else None
        storage = "--kubeconfig service.kubeconfig" if cluster else "--embedded"
        pid = stack.enter_context(daemon(f"muster serve --data-dir data --listen 127.0.0.1:8443 {storage}", "service.log")).pid
        wait_for(lambda: succeeds("curl -f --cacert data/ca.crt https://127.0.0.1:8443/readyz"))
        service = Client(8443, "data/ca.crt", run("kubectl config view --raw -o jsonpath={.users[0].user.token}"))
        api = cluster or service
        make_infra_env(stack)
        time.sleep(15)
        idle, early_peak = mib(pid, "VmRSS"), mib(pid, "VmHWM")

        ask, start, cpu = service.connect(), time.monotonic(), cpu_seconds(pid)
        stack.enter_context(daemon(f"muster-agent simulate --config config.json --hosts {hosts}", "hosts.log"))
        wait_for(lambda: f'muster_hosts{{state="known-unbound"}} {hosts}\n' in ask("/metrics").read().decode())
        enrolment, enrolment_cpu = time.monotonic() - start, cpu_seconds(pid) - cpu

        # The last labels and Events follow the inventory.
        time.sleep(10)
        revision, cpu = api.revision(), cpu_seconds(pid)
        time.sleep(WAITING_SECONDS)
        waiting, writes = (cpu_seconds(pid) - cpu) / WAITING_SECONDS, api.revision() - revision
        size = len(json.dumps(json.load(api.connect()(f"{AGENTS}?limit=1"))["items"][0], separators=(",", ":")))
        delays = approval_delays(api)
        delay = delays[len(delays) * 99 // 100 - 1]
        return Figures(idle, early_peak, mib(pid, "VmHWM"), enrolment, enrolment_cpu, waiting, writes, delay, size)


def syncs_per_second() -> float:
    with tempfile.TemporaryFile() as file:
        start = time.monotonic()
        for _ in range(200):
            os.write(file.fileno(), bytes(4096))
            os.fdatasync(file.fileno())
        return 200 / (time.monotonic() - start)


def main() -> None:
    if sys.argv[1:] not in ([], ["cluster"]):
        sys.exit("usage: scripts/bench fleet [cluster]")
    on_cluster = len(sys.argv) > 1
    count = 1000 if on_cluster else 5000
    floor, few, many = syncs_per_second(), measure(count // 10, on_cluster), measure(count, on_cluster)
    rate = count / many.enrolment_seconds
    rows = [
        ("Idle, in MiB", many.idle_mib, 40),
        (f"{count // 10} hosts, in MiB", few.loaded_mib, 80),
        (f"{count} hosts, in MiB", many.loaded_mib, 512),
        (f"{count} waiting hosts, in cores", many.waiting_cores, 0.1),
        (f"Their writes to the store in {WAITING_SECONDS} s", many.waiting_writes, 0),
        ("Enrolment with inventory, in hosts a second", rate, -500),
        ("From the patch to the host acting, 99th percentile, in s", many.approval_seconds, 1),
        ("Ten times the hosts: times the enrolment time", many.enrolment_seconds / few.enrolment_seconds, 10),
        ("Ten times the hosts: times the memory", many.loaded_mib / few.loaded_mib, 10),
    ]
    print("| Measure | Muster | Bar on the embedded store |\n|---|---|---|")
    for name, value, bar in rows:
        is_met = value >= -bar if bar < 0 else value <= bar
        print(f"| {name} | {value:.3g} | {abs(bar)}{'' if on_cluster else ', met' if is_met else ', missed'} |")
    print(f"\nAn Agent is {many.agent_bytes} bytes of JSON. An enrolment takes {many.enrolment_cpu / count * 1000:.2f} ms of the service's CPU.")
    print(f"Before the first host, memory peaks at {many.early_peak_mib:.1f} MiB, while the profile's image is repacked.")
    print(f"The disk takes {floor:.0f} lone syncs a second; the enrolment rate is {rate / floor:.2f} times that.")


main()

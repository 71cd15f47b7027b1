"""The measurements of `scripts/bench fleet`, which runs this in a network of its own."""

import json
import os
import random
import re
import resource
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench_site import (
    AGENTS,
    APPROVAL,
    Client,
    cpu_seconds,
    daemon,
    enter_new_folder,
    make_infra_env,
    run,
    start_service,
    succeeds,
    wait_for,
)

# Two polls, so that every host's is renewed within it.
WAITING_SECONDS = 50
APPROVALS = 200
# The same hosts for both services.
AGENT = shutil.which("muster-agent")


@dataclass
class Figures:
    idle_mib: float
    idle_data_mib: float
    early_peak_mib: float
    loaded_mib: float
    enrolment_seconds: float
    enrolment_cpu: float
    waiting_cores: float
    waiting_writes: int
    approval_seconds: float
    agent_bytes: int


def current_revision(api: Client) -> int:
    return int(json.load(api.connect()(f"{AGENTS}?limit=1"))["metadata"]["resourceVersion"])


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


def approval_delays(api: Client) -> list[float]:
    """From sending each patch until a watch shows that its host has asked for leave to write."""
    enrolled = re.findall(r"enrolled as (\S+)", Path("hosts.log").read_text())
    names = random.Random(1).sample(enrolled, min(APPROVALS, len(enrolled)))
    sent: dict[str, float] = {}
    delays: dict[str, float] = {}
    events = api.connect()(f"{AGENTS}?watch=1&resourceVersion={current_revision(api)}")

    def watch() -> None:
        while len(delays) < len(names):
            agent: dict[str, Any] = json.loads(events.readline())["object"]
            if agent["status"].get("install", {}).get("begun"):
                delays.setdefault(agent["metadata"]["name"], time.monotonic() - sent[agent["metadata"]["name"]])

    threading.Thread(target=watch, daemon=True).start()
    ask = api.connect()
    for name in names:
        sent[name] = time.monotonic()
        ask(f"{AGENTS}/{name}", APPROVAL, "PATCH").read()
        time.sleep(0.1)
    wait_for(lambda: len(delays) == len(names))
    return sorted(delays.values())


def measure(hosts: int, on_cluster: bool) -> Figures:
    with ExitStack() as stack:
        enter_new_folder(stack)
        cluster = start_cluster(stack) if on_cluster else None
        storage = "--kubeconfig service.kubeconfig" if cluster else "--embedded"
        pid, service = start_service(stack, f"{storage} --max-unapproved {hosts}")
        api = cluster or service
        make_infra_env(stack)
        Path("config.json").write_text(run("muster infraenv config lab -n lab"))
        time.sleep(15)
        idle, idle_data, early_peak = (mib(pid, field) for field in ("VmRSS", "RssAnon", "VmHWM"))

        ask, start, cpu = service.connect(), time.monotonic(), cpu_seconds(pid)
        stack.enter_context(daemon(f"{AGENT} simulate --config config.json --hosts {hosts}", "hosts.log"))
        wait_for(lambda: f'muster_hosts{{state="known-unbound"}} {hosts}\n' in ask("/metrics").read().decode(), 0.2)
        enrolment, enrolment_cpu = time.monotonic() - start, cpu_seconds(pid) - cpu

        # The last labels and Events follow the inventory.
        time.sleep(10)
        revision, cpu = current_revision(api), cpu_seconds(pid)
        time.sleep(WAITING_SECONDS)
        waiting, writes = (cpu_seconds(pid) - cpu) / WAITING_SECONDS, current_revision(api) - revision
        size = len(json.dumps(json.load(api.connect()(f"{AGENTS}?limit=1"))["items"][0], separators=(",", ":")))
        delays = approval_delays(api)
        delay = delays[len(delays) * 99 // 100 - 1]
        return Figures(idle, idle_data, early_peak, mib(pid, "VmHWM"), enrolment, enrolment_cpu, waiting, writes, delay, size)


def syncs_per_second() -> float:
    with tempfile.TemporaryFile() as file:
        start = time.monotonic()
        for _ in range(200):
            os.write(file.fileno(), bytes(4096))
            os.fdatasync(file.fileno())
        return 200 / (time.monotonic() - start)


def main() -> None:
    if sys.argv[1:] not in ([], ["cluster"], ["large"]):
        sys.exit("usage: scripts/bench fleet [cluster | large]")
    on_cluster, is_large = sys.argv[1:] == ["cluster"], sys.argv[1:] == ["large"]
    # Each host is an open file of the service. The table says how many there were.
    count = min(1000 if on_cluster else 20000 if is_large else 5000, resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 200)
    floor, many = syncs_per_second(), measure(count, on_cluster)
    os.environ["PATH"] = f"{os.environ['MUSTER_RELEASED_PROGRAMS']}:{os.environ['PATH']}"
    released, is_usual = measure(count, on_cluster), not sys.argv[1:]
    # A negative target is a least value, and None is none.
    rows: list[tuple[str, Callable[[Figures], float], float | None]] = [
        ("Idle, in MiB", lambda it: it.idle_mib, 30 if is_usual else None),
        ("Of that, not pages of programs", lambda it: it.idle_data_mib, None),
        (f"{count} hosts, in MiB", lambda it: it.loaded_mib, 170 if is_usual else None),
        (f"{count} waiting hosts, in cores", lambda it: it.waiting_cores, 0.1 if is_usual else None),
        (f"Their writes to the store in {WAITING_SECONDS} s", lambda it: it.waiting_writes, None if on_cluster else 0),
        ("Enrolments a second", lambda it: count / it.enrolment_seconds, -1000 if is_usual else -100 if on_cluster else None),
        ("The service's CPU for one enrolment, in ms", lambda it: it.enrolment_cpu / count * 1000, 1 if is_usual else None),
        ("From the patch to the host acting, 99th percentile, in ms", lambda it: it.approval_seconds * 1000, None if on_cluster else 50),
    ]
    print("| Measure | Muster | The release | Ratio | Target |\n|---|---|---|---|---|")
    for name, read, bar in rows:
        value, before = read(many), read(released)
        ratio = f"{value / before:.2f}" if before else ""
        verdict = "" if bar is None else f"{abs(bar)}, {'met' if (value >= -bar if bar < 0 else value <= bar) else 'missed'}"
        print(f"| {name} | {value:.4g} | {before:.4g} | {ratio} | {verdict} |")
    rate = count / many.enrolment_seconds
    print(f"\nAn Agent is {many.agent_bytes} bytes of JSON, and {released.agent_bytes} in the release.")
    print(f"Before the first host, memory peaks at {many.early_peak_mib:.1f} MiB, while the profile's image is repacked.")
    print(f"The disk takes {floor:.0f} lone syncs a second; the enrolment rate is {rate / floor:.2f} times that.")


main()

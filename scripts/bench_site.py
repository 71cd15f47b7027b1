"""What the benchmarks of the service share: a site on loopback, a client for it, and its CPU time."""

import base64
import ctypes
import hashlib
import http.client
import json
import os
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

AGENTS = "/apis/agent-install.openshift.io/v1beta1/namespaces/lab/agents"
APPROVAL = {"spec": {"approved": True, "role": "worker", "installation_disk_id": "/dev/sda"}}
PATIENCE_SECONDS = 300


def run(command: str, given: str = "") -> str:
    return subprocess.run(command.split(), input=given, text=True, check=True, stdout=subprocess.PIPE).stdout


def wait_for(test: Callable[[], object], pause: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not test():
        if time.monotonic() > deadline:
            ends = (f"{log}: …{log.read_text(errors='replace')[-500:]}" for log in Path().glob("*.log"))
            sys.exit("\n".join(["gave up waiting", *ends]))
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
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=PATIENCE_SECONDS)

        def ask(path: str, body: object = None, method: str = "GET") -> http.client.HTTPResponse:
            media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media_type}
            connection.request(method, path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            if response.status not in (200, 201):
                sys.exit(f"{path}: {response.read()!r}")
            return response

        return ask


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, because /proc counts in steps of 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        sys.exit("the service has ended")
    return time.clock_gettime(clock.value)


def enter_new_folder(stack: ExitStack) -> None:
    os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
    os.environ.update(KUBECONFIG=os.path.abspath("data/kubeconfig"), HOME=os.getcwd())


def start_service(stack: ExitStack, storage: str, address: str = "127.0.0.1") -> tuple[int, Client]:
    """Gives the service's process id, and its operator's client."""
    service = stack.enter_context(daemon(f"muster serve --data-dir data --listen {address}:8443 {storage}", "service.log"))
    wait_for(lambda: succeeds("curl -f --cacert data/ca.crt https://127.0.0.1:8443/readyz"))
    return service.pid, Client(8443, "data/ca.crt", run("kubectl config view --raw -o jsonpath={.users[0].user.token}"))


def make_infra_env(stack: ExitStack, noise_mib: int = 0) -> dict[str, str]:
    """Makes a namespace, a profile and an InfraEnv, all called lab, and gives the profile's image."""
    # A partition table with one partition, which is all that a profile asks of an image.
    image = bytearray(2 << 20)
    image[:2], image[446:462], image[510:512] = b"\xeb\xfe", base64.b16decode("80000000EF0000000008000000080000"), b"\x55\xaa"
    image += os.urandom(noise_mib << 20)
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
    return source

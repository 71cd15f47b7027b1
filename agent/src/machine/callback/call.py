"""Makes the call back to Muster once, where there is no curl."""

import http.client
import socket
import ssl
import sys
from pathlib import Path


def read(name: str) -> str:
    return Path(name).read_text().strip()


def call() -> int:
    host, _, port = read("address").rpartition(":")
    plain = socket.create_connection((host.strip("[]"), int(port)), timeout=30)
    connection = http.client.HTTPConnection(read("name"))
    trust = ssl.create_default_context(cafile="ca.crt")
    connection.sock = trust.wrap_socket(plain, server_hostname=read("name"))
    header, _, value = read("authorization").partition(": ")
    connection.request("POST", read("path"), headers={header: value})
    return connection.getresponse().status


try:
    status = call()
except (OSError, http.client.HTTPException) as error:
    sys.exit(f"cannot reach Muster: {error}")
if status // 100 != 2:
    sys.exit(f"Muster answered with status {status}")

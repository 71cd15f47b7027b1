"""Prints the licence notices of every crate that is linked into the packages named as arguments."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

TARGET = "x86_64-unknown-linux-gnu"
NOTICE_NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    roots = [f"--package={name}" for name in sys.argv[1:]]
    tree = cargo("tree", *roots, f"--target={TARGET}", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    holders: dict[str, list[str]] = defaultdict(list)
    for crate in json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={TARGET}"))["packages"]:
        if crate["source"] is None or (crate["name"], f"v{crate['version']}") not in linked:
            continue
        name = f"{crate['name']} {crate['version']}"
        print(f"{name}: {crate['license'] or 'see below'}")
        # A -sys crate keeps the notices of its C library in that library's folder.
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if file.name.upper().startswith(NOTICE_NAMES) and file.suffix != ".rs" and file.is_file():
                holders[file.read_text(errors="replace").strip()].append(name)
    for text, names in holders.items():
        print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(names))}\n\n{text}")


main()

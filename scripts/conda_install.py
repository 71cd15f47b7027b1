"""Installs conda-forge packages where there is no micromamba: conda_install.py FOLDER PACKAGE..."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, packages: list[str]) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(sys.argv[1], sys.argv[2:]))

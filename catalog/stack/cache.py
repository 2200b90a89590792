"""The per-user cache of installed programs. The package build uses it too, for Node."""

import asyncio
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from catalog.errors import Unavailable
from catalog.settings.stack import StackSettings


def say(message: str) -> None:
    """Report progress where it cannot mix with a command's results."""
    print(message, file=sys.stderr, flush=True)


def cache_root() -> Path:
    """Return this kind of machine's part of the cache: hosts may share a home folder."""
    root = StackSettings.load().cache_dir or user_cache_path("torch-catalog")
    return root.expanduser().absolute() / f"{sys.platform}-{platform.machine()}"


def installed(name: str, title: str, install: Callable[[Path], None]) -> Path:
    """Return the folder `name` in the cache, after `install` has filled it once.

    Conda's programs hold their own path, so a folder cannot be filled elsewhere and renamed.
    A mark written last makes it whole instead; a folder without one is thrown away.
    """
    folder = cache_root() / name
    mark = folder / ".complete"
    if mark.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_name(f"{name}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another process to install {title}")
            lock.acquire()
        try:
            if not mark.exists():
                say(f"Installing {title} in {folder}")
                shutil.rmtree(folder, ignore_errors=True)
                install(folder)
                mark.touch()
        finally:
            lock.release()
    except OSError as error:
        raise Unavailable(
            f"Could not install {title}: {error}. "
            "Set CATALOG_CACHE_DIR to a folder that you can write to, with 2 GB free."
        ) from error
    return folder


def conda_prefix(name: str, title: str, *specs: str) -> Path:
    """Return a folder that holds the conda packages `specs`, with their programs in `bin`."""

    async def solve_and_install(prefix: Path) -> None:
        from rattler import Gateway, VirtualPackage, install, solve

        downloads = cache_root() / "downloads"
        records = await solve(
            [StackSettings.load().conda_channel],
            specs,
            gateway=Gateway(cache_dir=downloads / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
        await install(
            records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
        )

    def install_packages(prefix: Path) -> None:
        try:
            asyncio.run(solve_and_install(prefix))
        except Exception as error:  # rattler's errors have no common base
            raise Unavailable(
                f"Could not install {title}: {str(error).strip()}\n"
                "The first start needs the network, or a mirror in CATALOG_CONDA_CHANNEL. "
                "Run the command again to go on from here."
            ) from error

    return installed(name, title, install_packages)

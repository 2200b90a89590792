"""Install what the tests lack, and run them. Arguments go to pytest."""

import os
import platform
import shutil
import sys

from environment import BIN, PYTHON, ROOT, install, run

BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def install_browser():
    if any(map(shutil.which, BROWSERS)):
        return
    if os.geteuid() == 0 and shutil.which("apt-get") and _is_debian():
        run("apt-get", "update", "-qq")
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get", "install", "-qq", "--no-install-recommends", BROWSERS[0], env=env)
    else:
        run(PYTHON, "-m", "playwright", "install", "chromium")


def _is_debian():
    return platform.freedesktop_os_release()["ID"] == "debian"  # Ubuntu's chromium is a snap


def main():
    os.environ["CATALOG_DASHBOARD"] = "require"
    install("dev")
    install_browser()
    arguments = sys.argv[1:] or ["--numprocesses=2", "--dist=loadgroup"]
    run(BIN / "pytest", *arguments, cwd=ROOT)


if __name__ == "__main__":
    main()

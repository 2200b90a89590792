"""Install what the tests lack, and run them. Arguments go to pytest."""

import os
import platform
import shutil
import sys

from environment import BIN, PYTHON, ROOT, install, run

CHROMIUM = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FIREFOX = ("firefox-esr", "firefox")


def install_browsers():
    """Playwright has its own Chromium to fall back on. The tests drive the system's Firefox."""
    missing = [names[0] for names in (CHROMIUM, FIREFOX) if not any(map(shutil.which, names))]
    if missing and os.geteuid() == 0 and shutil.which("apt-get") and _is_debian():
        run("apt-get", "update", "-qq")
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get", "install", "-qq", "--no-install-recommends", *missing, env=env)
        return
    if CHROMIUM[0] in missing:
        run(PYTHON, "-m", "playwright", "install", "chromium")
    if FIREFOX[0] in missing:
        print("Firefox is not on PATH, so tests/dashboard/test_firefox.py will fail.")


def _is_debian():
    return platform.freedesktop_os_release()["ID"] == "debian"  # Ubuntu's chromium is a snap


def main():
    os.environ["CATALOG_DASHBOARD"] = "require"
    install("dev")
    install_browsers()
    arguments = sys.argv[1:] or ["--numprocesses=2", "--dist=loadgroup"]
    run(BIN / "pytest", *arguments, cwd=ROOT)


if __name__ == "__main__":
    main()

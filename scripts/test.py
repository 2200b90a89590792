"""Install what the tests lack, and run them. Other arguments go to pytest."""

import argparse
import os
import platform
import shutil
import subprocess

from environment import BIN, PYTHON, ROOT, install, run

CHROMIUM = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FIREFOX = ("firefox-esr", "firefox")
CORE = ("tests/tracer", "tests/analysis", "tests/axes", "tests/test_document.py")
LOWEST_VENV = ROOT / ".venv-lowest"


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


def install_lowest():
    """Return the python of an environment with each direct dependency at its lowest version."""
    # The oldest releases have wheels only for the oldest Python that is supported.
    run(BIN / "uv", "venv", "--clear", "--python", "3.11", LOWEST_VENV)
    options = ["--python", LOWEST_VENV, "--resolution", "lowest-direct", "--compile-bytecode"]
    # torchao would bring a later torch, and the oldest matters more.
    overrides = LOWEST_VENV / "overrides.txt"
    overrides.write_text("torch==2.6.0\ntorchao; sys_platform == 'never'\n")
    options += ["--overrides", overrides]
    run(BIN / "uv", "pip", "install", *options, "--editable", ".[dev]", cwd=ROOT)
    return LOWEST_VENV / "bin/python"


def newest_neo4j():
    script = "from catalog.stack.programs import newest_neo4j; print(newest_neo4j())"
    return subprocess.check_output([PYTHON, "-c", script], text=True).strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    tier = parser.add_mutually_exclusive_group()
    tier.add_argument("--quick", action="store_true", help="only the library's core, no server")
    tier.add_argument("--all", action="store_true", help="also installs, upgrades, kills, proxies")
    parser.add_argument("--lowest", action="store_true", help="on the lowest declared versions")
    parser.add_argument("--newest-neo4j", action="store_true", help="on Maven's newest Neo4j")
    options, arguments = parser.parse_known_args()

    os.environ["CATALOG_DASHBOARD"] = "require"
    install("dev")
    python = install_lowest() if options.lowest else PYTHON
    if options.newest_neo4j:
        os.environ["CATALOG_NEO4J_VERSION"] = newest_neo4j()
        os.environ.pop("CATALOG_TEST_HOME", None)  # A later Neo4j would convert it for good.
        print("Testing on Neo4j", os.environ["CATALOG_NEO4J_VERSION"])
    if not arguments:
        arguments = ["--numprocesses=2", "--dist=loadgroup", *(CORE if options.quick else ())]
    if options.lowest:
        arguments += ["--ignore=tests/sources/test_quantization.py"]
    if options.quick:
        arguments += ["-m", "not server and not slow"]
    else:
        arguments += [] if options.all else ["-m", "not slow"]
        install_browsers()
    # With two test processes on few cores, torch's idle threads spin while others wait.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    run(python.with_name("pytest"), *arguments, cwd=ROOT)


if __name__ == "__main__":
    main()

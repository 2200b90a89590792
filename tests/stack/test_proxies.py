"""The reverse proxies of docs/access.md, with only hosts, ports and certificates changed."""

import getpass
import grp
import os
import re
import shutil
import uuid
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import sync_playwright

import catalog
from catalog.stack import processes
from catalog.stack.cache import conda_prefix
from catalog.stack.ports import free_port
from catalog.stack.processes import Service
from tests.dashboard.conftest import BROWSERS
from tests.stack.containers import ROOT
from tests.stack.tls import self_signed
from tests.stacks import wait_until

pytestmark = pytest.mark.slow

DOCS = (ROOT / "docs/access.md").read_text()
# Over nginx's default limit on a body.
LARGE_FILE = b"def build(): pass\n" + b"# padding\n" * 200_000


def nginx(folder, port, api, certificate, key):
    (server,) = re.findall(r"```nginx\n(.*?)```", DOCS, re.DOTALL)
    for documented, here in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "catalog.example.com": "localhost",
        "/etc/ssl/catalog.pem": certificate,
        "/etc/ssl/catalog.key": key,
        "127.0.0.1:8474": api,
    }.items():
        assert documented in server
        server = server.replace(documented, str(here))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"user {getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name};\n"
        f"daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}\n"
        f"http {{ access_log off; {scratch}\n{server}}}"
    )
    program = conda_prefix("nginx", "nginx", "nginx") / "bin/nginx"
    return [str(program), "-e", "stderr", "-c", str(folder / "nginx.conf")]


def caddy(folder, port, api, certificate, key):
    """The command's equivalent: it would ask for a certificate, or add one to the system's."""
    assert "caddy reverse-proxy --from catalog.example.com --to 127.0.0.1:8474" in DOCS
    (folder / "Caddyfile").write_text(
        "{\nadmin off\nauto_https off\nskip_install_trust\npersist_config off\n}\n"
        f"https://localhost:{port} {{\nbind 127.0.0.1\ntls {certificate} {key}\n"
        f"reverse_proxy {api}\n}}\n"
    )
    return [str(conda_prefix("caddy", "Caddy", "caddy") / "bin/caddy"), "run"]


@pytest.fixture(params=[nginx, caddy], ids=["nginx", "caddy"])
def url(request, stack, tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    port, (certificate, key) = free_port(), self_signed(tmp_path)
    command = request.param(tmp_path, port, stack.url.removeprefix("http://"), certificate, key)
    folders = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    proxy = Service("proxy", tmp_path, command, folders)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    url = f"https://localhost:{port}"

    def answers():
        assert not proxy.poll_exit(), proxy.log_tail()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/api/v1/health", verify=False, trust_env=False).is_success

    proxy.start()
    try:
        wait_until(answers)
        yield url
    finally:
        processes.stop([proxy.identity], 0)


def test_a_client_and_a_browser_work_through_the_proxy(url, stack):
    name = f"proxied-{uuid.uuid4().hex[:8]}"
    with catalog.Client(url, stack.token) as client:
        client.publish(ROOT / "tests/stored/graph-v1.json", name)
        assert [item["path"] for item in client.feeders(name, "head")["items"]] == ["taken"]
    headers = {"Authorization": f"Bearer {stack.token}"}
    with httpx.Client(verify=False, trust_env=False, timeout=120) as http:
        sent = http.post(f"{url}/api/v1/uploads", content=LARGE_FILE, headers=headers)
    assert sent.json()["bytes"] == len(LARGE_FILE)

    with sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, BROWSERS)), None)
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        page = browser.new_context(ignore_https_errors=True).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{url}/login#token={stack.token}")
        page.wait_for_url(lambda address: "/login" not in address)
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        send = "([path, method]) => fetch('/api/v1' + path, {method}).then(r => r.status)"
        assert page.evaluate(send, [f"/models/{name}", "DELETE"]) == 204
        assert page.evaluate(send, ["/session", "DELETE"]) == 204
        assert page.evaluate(send, ["/models", "GET"]) == 401

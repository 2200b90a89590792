"""Each form of CATALOG_REDIS_URL means the same to Celery and to the health checks."""

import tempfile

import kombu.pools
import pytest

from catalog.errors import InvalidInput, Unavailable
from catalog.jobs.broker import Broker
from catalog.settings.connections import ConnectionSettings
from catalog.stack import processes, programs
from catalog.stack.health import fault
from catalog.stack.ports import free_port
from catalog.stack.processes import Service
from tests.stack.tls import self_signed
from tests.stacks import wait_until

pytestmark = pytest.mark.server


def health_fault(url):
    return fault("redis", {"connections": {"CATALOG_REDIS_URL": url}})


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    """Redis on a Unix socket and on TLS, with a certificate for `localhost` that no one trusts."""
    home, port = tmp_path_factory.mktemp("redis"), free_port()
    (home / "logs").mkdir()
    certificate, key = self_signed(home)
    with tempfile.TemporaryDirectory() as short:  # A socket's path has a small limit.
        (home / "redis.conf").write_text(
            f"bind 127.0.0.1\nport 0\ntls-port {port}\ntls-cert-file {certificate}\n"
            f'tls-key-file {key}\ntls-auth-clients no\nunixsocket {short}/r\nrequirepass "p@/;s"\n'
        )
        command = [str(programs.redis_server()), "redis.conf"]
        server = Service("redis", home, command, {"LC_ALL": "C"})
        server.start()
        login = ":p%40%2F%3Bs@"
        found = {
            "unix": f"unix://{login}{short}/r",
            "login": login,
            "port": port,
            "ca": certificate,
        }
        try:
            wait_until(lambda: server.poll_exit() or not health_fault(found["unix"]))
            yield found
        finally:
            processes.stop([server.identity], 0)


@pytest.fixture(autouse=True)
def fresh_connections():
    """kombu shares a process's connections between addresses that differ only in TLS options."""
    yield
    kombu.pools.reset()


@pytest.mark.parametrize(
    "url",
    [
        "{unix}",
        "{unix}?db=2",
        "rediss://{login}localhost:{port}/1?ssl_ca_certs={ca}",
        "rediss://{login}localhost:{port}?ssl_ca_certs={ca}&ssl_cert_reqs=CERT_REQUIRED",
        "rediss://{login}127.0.0.1:{port}?ssl_ca_certs={ca}&ssl_check_hostname=false",
        "rediss://{login}127.0.0.1:{port}?ssl_cert_reqs=none",
        "rediss://{login}127.0.0.1:{port}?ssl_cert_reqs=CERT_NONE",
    ],
)
def test_a_message_arrives(addresses, url):
    url = url.format(**addresses)
    assert health_fault(url) is None
    broker = Broker(ConnectionSettings(redis_url=url))
    broker.check()
    broker.send("job", "a-queue")
    assert broker._redis.lpop("a-queue")
    broker.close()


@pytest.mark.parametrize(
    "url",
    ["rediss://{login}localhost:{port}", "rediss://{login}127.0.0.1:{port}?ssl_ca_certs={ca}"],
)
def test_an_untrusted_or_misnamed_server_is_refused(addresses, url):
    url = url.format(**addresses)
    assert "certificate" in health_fault(url)
    broker = Broker(ConnectionSettings(redis_url=url))
    for use in (broker.check, lambda: broker.send("job", "a-queue")):
        with pytest.raises(Unavailable):
            use()
    broker.close()


@pytest.mark.parametrize(
    "url",
    ["s3cret", "redis://:s3cret@x:port", "rediss://x?ssl_cert_reqs=y", "redis://x?ssl_ca_certs=y"],
)
def test_a_malformed_address_is_named_and_not_quoted(url):
    with pytest.raises(InvalidInput, match="CATALOG_REDIS_URL") as refusal:
        Broker(ConnectionSettings(redis_url=url))
    assert "s3cret" not in str(refusal.value)

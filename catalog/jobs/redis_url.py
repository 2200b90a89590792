"""Reads CATALOG_REDIS_URL once, so that Celery and the health checks connect in the same way."""

import ssl
from typing import Any
from urllib.parse import quote

import redis
from redis.connection import parse_url

from catalog.errors import InvalidInput

_CERT_REQS = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}


class RedisAddress:
    """A `redis://`, `rediss://` or `unix://` URL. TLS checks the certificate and the host name."""

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = dict(parse_url(url))
        except ValueError:  # Its text may quote the password.
            raise InvalidInput(
                "CATALOG_REDIS_URL should be like redis://:password@host:6379, the same with "
                "rediss:// for TLS, or unix:///path/to/redis.sock"
            ) from None
        self._tls = {name: value for name, value in self._options.items() if name[:4] == "ssl_"}
        if self._options.get("connection_class") is redis.SSLConnection:
            mode = self._tls.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
            if mode not in _CERT_REQS:
                raise InvalidInput("ssl_cert_reqs in CATALOG_REDIS_URL must be required or none.")
            self._tls["ssl_cert_reqs"] = _CERT_REQS[mode]
            self._tls["ssl_check_hostname"] = mode != "none" and self._tls.get(
                "ssl_check_hostname", True
            )
        elif self._tls:
            raise InvalidInput("CATALOG_REDIS_URL has ssl_ options, so it must start rediss://.")

    def pool(self, **timeouts: Any) -> redis.ConnectionPool:
        return redis.ConnectionPool(**(timeouts | self._options | self._tls))

    def celery_settings(self) -> dict[str, Any]:
        options, db = self._options, self._options.get("db", 0)
        login = ":".join(quote(options.get(key, ""), safe="") for key in ("username", "password"))
        if "path" in options:
            url = f"redis+socket://{login}@{quote(options['path'])}?virtual_host={db}"
        else:
            host = options.get("host", "localhost")
            host = f"[{host}]" if ":" in host else host
            url = f"redis://{login}@{host}:{options.get('port', 6379)}/{db}"
        return {"broker_read_url": url, "broker_write_url": url, "broker_use_ssl": self._tls}

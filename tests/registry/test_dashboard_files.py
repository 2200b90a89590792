import asyncio

import httpx
import pytest

from catalog_api.app import create_routes
from catalog_api.dashboard import Dashboard
from tests.registry.support import refused


@pytest.fixture(scope="module")
def app():
    return create_routes()


@pytest.fixture
def get(app, tmp_path):
    """Ask for a path, from a server whose built dashboard would be in tmp_path/static."""
    app.router.default = Dashboard(app.router.not_found, tmp_path / "static")

    async def fetch(path):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.get(f"http://catalog{path}")

    return lambda path: asyncio.run(fetch(path))


@pytest.fixture
def built(tmp_path):
    (tmp_path / "static/assets").mkdir(parents=True)
    (tmp_path / "static/index.html").write_text("<p>page")
    (tmp_path / "static/assets/app-1a2b.js").write_text("run()")
    (tmp_path / "secret").write_text("secret")


@pytest.mark.parametrize(
    "path",
    ["/", "/login", "/models/llama-3.1/2?layer=a.b", "/models/app.js", "/%2e%2e/secret", "/%00"],
)
def test_every_page_is_the_one_page(get, built, path):
    response = get(path)
    assert response.text == "<p>page"
    assert response.headers["cache-control"] == "no-cache"


def test_assets_are_cached_for_good_and_never_fall_back(get, built):
    response = get("/assets/app-1a2b.js")
    assert response.text == "run()"
    assert "javascript" in response.headers["content-type"]
    assert response.headers["content-encoding"] == "gzip"
    assert "immutable" in response.headers["cache-control"]
    for path in ("/assets/old.js", "/assets/%2e%2e/%2e%2e/secret", "/api/v2/models", "/health"):
        refused(get(path), 404)


def test_without_a_build_the_page_says_how_to_add_one(get):
    assert "npm run build" in get("/").text


def test_the_page_is_open_and_under_a_strict_policy(api):
    response = api.anonymous.get(f"{api.url}/models/a.b/1")
    assert response.headers["content-type"].startswith("text/html")
    policy = response.headers["content-security-policy"]
    assert "default-src 'self'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert response.headers["x-content-type-options"] == "nosniff"

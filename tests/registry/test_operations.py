from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from fastapi import FastAPI
from fastapi.middleware import Middleware
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from catalog.errors import Conflict, Unavailable
from catalog.projection.stored import plan_questions
from catalog.projection.write import plan_write
from catalog.settings.connections import ConnectionSettings, StoreSettings
from catalog.storage import migrations
from catalog.storage.database import Database
from catalog_api.problems import Reread
from catalog_api.upkeep import warm_up
from tests.registry.support import Relay, document, ok, publish, refused, running_api
from tests.stacks import wait_until


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.slow
def test_the_api_answers_503_while_a_service_is_out_of_reach(services, api, tmp_path, name):
    with (
        closing(Relay(services.env["CATALOG_NEO4J_URL"])) as neo4j,
        closing(Relay(services.env["CATALOG_REDIS_URL"])) as redis,
    ):
        neo4j.cut()
        env = {**services.env, "CATALOG_NEO4J_URL": neo4j.url, "CATALOG_REDIS_URL": redis.url}
        with running_api(tmp_path, until="/health", **env) as second:

            def check_down():
                ok(second.anonymous.get("/health"))
                assert "neo4j" in refused(second.anonymous.get("/ready"), 503)
                response = second.http.post(f"/models/{name}/publish", json={"graph": document()})
                assert "Neo4j" in refused(response, 503)
                assert response.headers["retry-after"]
                refused(second.http.get("/models"), 503)

            check_down()
            neo4j.mend()
            second.wait_for("/ready")
            publish(second.http, name)

            neo4j.cut()
            check_down()
            neo4j.mend()
            assert publish(second.http, name)["version"] == 2

            # An outage that no request saw leaves dead connections in the pool.
            for request in (second.http.get, lambda path: second.http.patch(path, json={})):
                neo4j.cut()
                neo4j.mend()
                ok(request(f"/models/{name}"))

            redis.cut()
            assert "Not available: redis." in refused(second.anonymous.get("/ready"), 503)
            assert samples(second.http)["catalog_service_up", "redis"] == 0
            ok(second.http.get(f"/models/{name}"))

            # Revoking through one process holds in the other as soon as it returns.
            person = second.person("reader")
            ok(person.get("/session"))
            ok(api.http.delete(f"/tokens/{person.name}"))
            refused(person.get("/session"), 401)


@pytest.mark.slow
def test_a_silent_server_is_unavailable_and_does_not_hold_up_every_thread(services):
    with closing(Relay(services.env["CATALOG_NEO4J_URL"])) as neo4j:
        connection = ConnectionSettings(
            neo4j_url=neo4j.url, neo4j_password=services.env["CATALOG_NEO4J_PASSWORD"]
        )
        with closing(Database(connection, StoreSettings(connect_timeout_seconds=1))) as db:

            def failure(_=None):
                try:
                    db.read("RETURN 1")
                except Unavailable as error:
                    return error

            neo4j.silence()
            assert failure()
            with ThreadPoolExecutor(8) as pool:
                failures = list(pool.map(failure, range(8)))
            assert all(failures)
            # Only a thread that waited for the server has the driver's error as its cause.
            assert sum(error.__cause__ is not None for error in failures) < 8
            neo4j.mend()
            wait_until(lambda: failure() is None)


@pytest.fixture
def restored_schema(store):
    yield
    store.db.write("MATCH (s:Schema) SET s.version = $n", n=len(migrations.MIGRATIONS))


def test_migrations_run_once_in_order_and_resume(store, restored_schema, monkeypatch):
    ran = []

    def flaky(_):
        ran.append("flaky")
        if ran.count("flaky") == 1:
            raise RuntimeError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(
            migrations, "MIGRATIONS", [*migrations.MIGRATIONS, lambda _: ran.append("a"), flaky]
        )
        with pytest.raises(RuntimeError):
            migrations.migrate(store)
        migrations.migrate(store)
        migrations.migrate(store)
    assert ran == ["a", "flaky", "flaky"]
    with pytest.raises(Conflict, match="Upgrade torch-catalog"):
        migrations.migrate(store)


def test_the_api_refuses_a_newer_database(services, store, restored_schema, tmp_path):
    store.db.write("MATCH (s:Schema) SET s.version = 999")
    with running_api(tmp_path, until=None, **services.env) as old:
        assert old.process.wait(120) == 2
    assert any("schema version 999" in line["message"] for line in old.log())


def test_metrics_count_requests_by_route_and_not_by_name(http, name):
    route = ("catalog_http_requests_total", "/models/{name}", "404", "GET")
    before = samples(http).get(route, 0)
    refused(http.get(f"/models/{name}"), 404)
    publish(http, name)
    after = samples(http)
    assert after[route] == before + 1
    assert after["catalog_service_up", "neo4j"] == 1
    assert after["catalog_versions", "ready"] >= 1
    assert name not in str(after)


def test_each_request_is_one_json_line_in_the_log(api, http):
    request = http.get("/models/line%0Abreak%1B[2J").headers["x-request-id"]
    (line,) = wait_until(lambda: [line for line in api.log() if line.get("request") == request])
    assert line["path"] == "/api/v1/models/line\nbreak\x1b[2J"
    assert (line["status"], line["actor"], line["service"]) == (404, "admin", "api")


def test_the_warm_up_changes_nothing(store):
    warm_up(store)
    plan_questions(store)
    plan_write(store)
    assert store.db.read("MATCH (n:Graph|Module {graph: ''}) RETURN n") == []


def test_a_read_that_meets_a_half_deleted_record_is_run_again():
    records = [{}, {}, {"number": 1}]
    app = FastAPI(middleware=[Middleware(Reread)])
    app.api_route("/", methods=["GET", "POST"])(lambda: records.pop(0)["number"])
    with TestClient(app, raise_server_exceptions=False) as client:
        assert client.post("/").status_code == 500
        assert client.get("/").json() == 1

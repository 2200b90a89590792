"""The docs and the public surface, checked against the code."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import catalog

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SETTINGS = runpy.run_path(str(ROOT / "scripts" / "settings_page.py"))
# Read by the shell, by the build or by the tests, and by no service.
NOT_SETTINGS = {"CATALOG_HOME", "CATALOG_TEST_HOME", "CATALOG_DASHBOARD"}


def test_the_settings_page_is_current():
    assert SETTINGS["PAGE"].read_text() == SETTINGS["render"](), "Run scripts/settings_page.py"


def test_each_setting_has_one_meaning_and_some_help():
    fields = [item for section in SETTINGS["sections"]() for item in section.model_fields.items()]
    assert len(dict(fields)) == len(fields)
    assert [name for name, field in fields if not field.description] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_settings_and_files_that_exist(page):
    text = page.read_text()
    known = SETTINGS["render"]() + (ROOT / "docker-compose.yml").read_text()
    named = set(re.findall(r"CATALOG_[A-Z0-9_]*[A-Z0-9]\b", text))
    assert named - set(re.findall(r"CATALOG_\w+", known)) - NOT_SETTINGS == set()
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_public_names():
    assert catalog.__all__ == [
        "CatalogError",
        "Client",
        "Graph",
        "Profile",
        "compare",
        "profile",
        "record",
        "trace",
    ]
    assert all(getattr(catalog, name) for name in catalog.__all__)


def test_all_but_tracing_works_without_loading_torch():
    script = (
        "import sys, catalog, catalog_api.app, catalog_workers.__main__;"
        "catalog.Client, catalog.Graph, catalog.Profile; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

"""The folders that record.py wrote, one for each release."""

import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
each_release = pytest.mark.parametrize(
    "release", sorted(path.parent for path in HERE.glob("*/surface.json")), ids=lambda p: p.name
)


def recorded(release, name):
    return json.loads((release / name).read_text())


def within(now, then):
    """Return `now` without the keys, at any depth, that were added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: within(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(within, now, then))
    return now

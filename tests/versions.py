"""Marks what the oldest supported release of a library cannot do, for `test.py --lowest`."""

from importlib.metadata import version

import pytest
from packaging.version import Version


def is_older(library, release):
    return Version(version(library)) < Version(release)


def fails_before(library, release, reason):
    return pytest.mark.xfail(is_older(library, release), reason=reason)

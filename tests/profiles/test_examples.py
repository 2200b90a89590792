import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("6_first_nan.py", "batch_norm in layer2.0.bn1"),
        ("7_where_two_models_part.py", "layer3.1.bn2"),
    ],
)
def test_an_example_finds_what_it_planted(name, found, capsys):
    runpy.run_path(str(EXAMPLES / name))
    assert found in capsys.readouterr().out

"""The tutorial, followed from top to bottom. What it shows is what the commands print."""

import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_shows_real_output(served, name):
    # The shared stack may have had a model of the tutorial's name.
    page = PAGE.read_text().replace("tutorial", name)
    model, shown, printed = Path("model.py"), [], []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            model.write_text(block)
        elif language == "diff":
            old, new = ("".join(re.findall(rf"(?m)^\{sign}(.*\n)", block)) for sign in "-+")
            assert old in model.read_text()
            model.write_text(model.read_text().replace(old, new))
        elif language == "console":
            for command, output in re.findall(r"(?m)^\$ catalog (.*)\n((?:(?!\$ ).*\n)*)", block):
                shown.append((command, output))
                status = int(output.startswith("error:"))
                printed.append((command, served(*shlex.split(command), status=status).out))
    assert len(shown) > 5 and printed == shown

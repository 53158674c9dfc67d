"""The tutorial's commands print what it shows, and every link in the docs leads somewhere."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_command_prints_the_output_below_it(tmp_path):
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    steps = [step.partition("\n") for step in re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]]
    assert len(steps) > 10
    environment = os.environ | {"PATH": f"{Path(os.environ['FRAGMENTA']).parent}{os.pathsep}{os.environ['PATH']}"}
    for command, _, expected in steps:
        output = subprocess.check_output(
            command, shell=True, cwd=tmp_path, env=environment, stderr=subprocess.STDOUT, text=True
        )
        assert output == expected, command


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)

"""The guides' commands run as they are printed, and their pages open in a real browser."""

import os
import re
import subprocess

import pytest
from support import EXAMPLES, IOTWIN, ROOT, peer

from iotwin.cli.main import build_app

DOCS = sorted((ROOT / "docs").glob("*.md"))
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --dump-dom"
)


def commands_of(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S))


def open_in_browser(page, profile):
    flags = [*BROWSER_FLAGS.split(), f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run(
        [peer("chromium"), *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert 'class="verdict' in done.stdout, done.stderr
    # The page forbids itself every outside resource, so reaching for one shows in the console.
    assert ":CONSOLE" not in done.stderr, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("guide", [p for p in DOCS if commands_of(p)], ids=lambda page: page.stem)
def test_guide(guide, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    variables = {"EXAMPLES": str(EXAMPLES), "PATH": f"{IOTWIN.parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands_of(guide)],
        cwd=home,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    for page in home.rglob("*.html"):
        open_in_browser(page, tmp_path / "profile")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", *DOCS], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_manual_lists_every_page_and_command():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS if f"docs/{page.name}" not in readme] == []
    app, reference = build_app(), (ROOT / "docs" / "commands.md").read_text()
    names = [entry.name for entry in (*app.registered_commands, *app.registered_groups)]
    assert [name for name in names if f"`{name}" not in reference] == []

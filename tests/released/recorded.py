"""What release 3b0eb4a stored and said, and how to ask this installation the same."""

import json
import re
import shlex
import shutil
from pathlib import Path

from support import FIXTURES, in_process

import iotwin

RELEASED = FIXTURES / "released-3b0eb4a"
# The directory in which the fixtures were made. A study names its storage by its whole path.
MADE_IN = "/srv"
EARLIER = (
    "workload-v1.yaml",
    "results-v1",
    "kit-results-v1",
    "trace-v1",
    "study-1",
    "ior-output",
)


def recorded(name):
    return json.loads((RELEASED / name).read_text())


def unpack(folder):
    """Fills a folder with all that the recorded command lines name."""
    shutil.copytree(RELEASED / "stored", folder, dirs_exist_ok=True)
    for study in folder.glob("*/study.json"):
        study.write_text(study.read_text().replace(f'"{MADE_IN}', f'"{folder}'))
    for name in EARLIER:
        (folder / name).symlink_to(FIXTURES / name)
    (folder / "examples").symlink_to(FIXTURES.parents[1] / "examples")
    demo_log = next(Path(iotwin.__file__).parent.rglob("demo.darshan"))
    (folder / "logs").mkdir()
    shutil.copy(demo_log, folder / "logs")
    (folder / "scratch").mkdir()
    return folder


def ask(line, folder="."):
    """The exit status and output of a command line, in this process to spare the start-up."""
    done = in_process(*shlex.split(line), cwd=folder)
    assert done.stdout, done.stderr
    return done.returncode, done.stdout.replace(str(Path(folder).resolve()), MADE_IN)


def ask_json(line, folder="."):
    options, separator, tool = line.partition(" -- ")
    status, output = ask(f"{options} --json{separator}{tool}", folder)
    return status, json.loads(output)


def flags(command):
    """The options that a command's help lists, each followed by `=` if it takes a value."""
    options = ask(f"{command} --help")[1].partition("\nOptions:\n")[2]
    rows = re.findall(r"^  ((?:--?[\w-]+(?:, | / )?)+)( \S)?", options, re.MULTILINE)
    return {
        flag + ("=" if value else "") for names, value in rows for flag in re.split(", | / ", names)
    }


def fields(document, path=""):
    """Every nested field's path, such as `.phases[].name`."""
    if isinstance(document, list):
        return {found for item in document for found in fields(item, f"{path}[]")}
    if isinstance(document, dict):
        below = (fields(value, f"{path}.{key}") for key, value in document.items())
        return {f"{path}.{key}" for key in document}.union(*below)
    return set()


def schema_keys(schema):
    """The keys that a Workload may hold, as paths that do not depend on the definitions' names."""

    def walk(node, path, within):
        if not isinstance(node, dict):
            return
        if (reference := node.get("$ref")) and reference not in within:
            yield from walk(schema["$defs"][reference.split("/")[-1]], path, {*within, reference})
        for key, value in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from walk(value, f"{path}.{key}", within)
        for choice in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
            yield from walk(choice, path, within)
        for value in (
            node.get("additionalProperties"),
            *node.get("patternProperties", {}).values(),
        ):
            yield from walk(value, f"{path}.*", within)
        yield from walk(node.get("items"), f"{path}[]", within)

    return set(walk(schema, "", set()))

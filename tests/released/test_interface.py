"""Every released command, flag, JSON field and Workload key still exists. More may be added."""

import json

import pytest
from released.recorded import ask, ask_json, fields, flags, recorded, schema_keys, unpack
from support import shared

import iotwin

FLAGS = recorded("flags.json")
FIELDS = recorded("fields.json")
FINDING = "confidence evidence files kind remedy seconds_lost targets title"
# Fields that these lines may lack, and that other lines hold the product to.
OPTIONAL = {
    # A live search has no gain when the default happens to win. The replayed one always has it.
    "tune --resume tune": {".gain.estimate", ".gain.high", ".gain.low"},
    # The one finding that was released for it was wrong: reads at 49 MiB/s are no cache hits.
    "diagnose public/darshan/mpi_io_test_with_dxt": {
        f".jobs[].findings[].{name}" for name in FINDING.split()
    },
}


def lost(released, present):
    return sorted(set(released.split()) - present)


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_remains(command):
    assert lost(FLAGS[command], flags(command)) == []


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        pytest.param(kind, line, marks=[] if kind == "quick" else [pytest.mark.slow])
        for kind, lines in FIELDS.items()
        for line in lines
    ],
)
def test_every_json_field_remains(kind, line, tmp_path):
    if kind == "public data":
        (tmp_path / "public").symlink_to(shared("."))
    status, document = ask_json(line, unpack(tmp_path))
    released = FIELDS[kind][line]
    assert status == released["status"]
    assert lost(released["fields"], fields(document) | OPTIONAL.get(line, set())) == []


def test_every_key_of_the_schema_remains():
    assert lost(recorded("schema-keys.json"), schema_keys(json.loads(ask("schema")[1]))) == []


def test_every_python_name_remains():
    names = "InputError IotwinError Run RunError analyse compare read_run replicate run show"
    assert lost(names, {name for name in iotwin.__all__ if getattr(iotwin, name)}) == []


def test_a_loss_is_noticed():
    assert lost("--rank= --rank --gone -n=", flags("show")) == ["--gone", "--rank"]
    assert lost(".a[].b .a[].c .b", fields({"a": [{"b": 1}], "c": 2})) == [".a[].c", ".b"]

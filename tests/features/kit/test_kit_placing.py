"""Roots and placement in a kit's scripts. Lustre's and BeeGFS's tools are stand-ins."""

import os
import subprocess

import lustre_stand_in as stand_in
import pytest
from bed.fixtures import cephfs
from support import workload

from iotwin.features.kit.command import make_kit
from iotwin.running.engine import engine_path
from iotwin.running.placement.cephfs import CephFS
from iotwin.running.placement.layout import Layout

MIB = 2**20
BEEGFS = """case $* in
  *info*) printf '%s\\n' '+ Chunksize: 512K' '+ Number of storage targets: desired: 4; actual: 2' \\
    '+ Storage targets:' '  + 101 @ one [ID: 1]' '  + 201 @ two [ID: 2]' ;;
  *) echo "$*" >>$CALLS ;;
esac"""


def run_placed(folder, family, *words, storage=None, status=0, ranks=2, **tools):
    steps = 'steps: [{open: "f[rank]", do: [write: 4k]}]'
    text = f"ranks: {ranks}\nfiles: {{f: {{path: 'a b/f{{i}}', {family}}}}}\n{steps}"
    make_kit(workload(text), folder / "kit")
    for name, script in tools.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    environment = os.environ | {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "CALLS": f"{folder}/calls",
    }
    command = ["kit/run.sh", "--dir", storage or "disk", "--engine", engine_path(), *words]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done.stderr


def df(kind):
    return f'echo; [ "$1" != -PT ] || echo "device {kind}"'


def calls(folder):
    return [line.partition(" /")[0] for line in (folder / "calls").read_text().splitlines()]


def kept(folder):
    return sorted((path.name, path.stat().st_size) for path in folder.glob("*/a b/*"))


def test_files_go_to_their_roots(tmp_path):
    run_placed(tmp_path, "root: 'tier{i}'", "--dir", "tier1=fla sh", "--keep")
    assert (kept(tmp_path / "disk"), kept(tmp_path / "fla sh")) == ([("f0", 4096)], [("f1", 4096)])


def test_files_go_to_their_directory_targets(tmp_path):
    for name in "xy":
        (tmp_path / name).mkdir()
    run_placed(tmp_path, "place: {target: i + 1}", "--target", "x", "--target", "y", "--keep")
    assert (kept(tmp_path / "x"), kept(tmp_path / "y")) == ([("f1", 4096)], [("f0", 4096)])


@pytest.fixture
def on_lustre(tmp_path, monkeypatch):
    """The storage's default is two stripes of 4 MiB in the pool `flash`."""
    stand_in.install(tmp_path, monkeypatch)
    stand_in.set_layout(tmp_path / "disk", 4 * MIB, 2, pool="flash")


@pytest.mark.parametrize(
    "place, words, expected",
    [
        ("stripe_size: 1m", [], [(MIB, [3, 2], "flash")] * 2),
        ("stripes: 1", ["--target=0,2"], [(4 * MIB, [0], ""), (4 * MIB, [2], "flash")]),
        ("stripes: -1", ["--target=flash"], [(4 * MIB, [3, 2], "flash")] * 2),
    ],
)
def test_lustre_is_asked_through_lfs(tmp_path, on_lustre, place, words, expected):
    run_placed(tmp_path, f"place: {{{place}}}", "--keep", *words, df=df("lustre"))
    files = sorted(path for path in (tmp_path / "disk").rglob("*") if path.is_file())
    assert list(map(stand_in.layout_of, files)) == expected


@pytest.mark.parametrize("words", [[], ["--target=2"]])
def test_a_refusal_takes_no_file_out_of_its_pool(tmp_path, on_lustre, words):
    lfs = (tmp_path / "lfs").read_text().partition("\n")[2]
    failing = f'case $* in setstripe*"-p flash"*) exit 22 ;; esac\n{lfs}'
    place = "place: {stripes: 1}"
    said = run_placed(tmp_path, place, *words, status=2, df=df("lustre"), lfs=failing)
    assert "lustre refused the layout" in said


def test_a_layout_that_is_not_granted_stops_the_run(tmp_path, on_lustre):
    said = run_placed(tmp_path, "place: {stripes: 8}", status=2, df=df("lustre"))
    assert "asked for stripe count 8" in said and "gave stripe count 2" in said
    assert not any((tmp_path / "disk").iterdir())


def test_a_run_must_fit_lustres_quota(tmp_path, on_lustre, monkeypatch):
    monkeypatch.setenv("QUOTA", "300* 200 307 6d")
    said = run_placed(tmp_path, "", status=2, df=df("lustre"), id="echo 1000")
    assert "a quota leaves 7 KiB" in said and "needs 8 KiB" in said


def test_only_root_chooses_beegfs_targets(tmp_path):
    tools = {"df": df("beegfs"), "beegfs": BEEGFS, "id": "echo 1000"}
    assert "only root" in run_placed(tmp_path, "", "--target=101", status=2, **tools)


def test_beegfs_is_told_all_targets_of_a_file(tmp_path):
    place = "place: {stripes: 2, stripe_size: 512k}"
    tools = {"df": df("beegfs"), "beegfs": BEEGFS, "id": "echo 0"}
    run_placed(tmp_path, place, "--target=101,201", ranks=1, **tools)
    assert calls(tmp_path) == [
        "entry create file --num-targets=2 --chunk-size=524288 --targets=101,201"
    ]


@pytest.mark.cluster
@pytest.mark.parametrize("stripes, expected", [("3", [3, 3]), ("i + 2", [2, 3])])
def test_cephfs_grants_the_layouts(tmp_path, stripes, expected):
    storage, place = cephfs() / tmp_path.name, f"place: {{stripes: {stripes}, stripe_size: 192k}}"
    run_placed(tmp_path, place, "--keep", storage=storage)
    for path, count in zip(sorted(storage.glob("*/a b/*")), expected, strict=True):
        assert CephFS().read(path).fulfils(Layout(count, 192 * 1024))

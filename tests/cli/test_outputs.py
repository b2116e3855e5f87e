"""Every command that writes meets the same hazards, in paths that are not UTF-8."""

import errno
import os
import shutil
import time
from contextlib import chdir
from inspect import signature
from pathlib import Path

import pytest
from cli.writers import ODD, WRITERS, command, contents, lay_inputs
from support import FIXTURES
from typer.main import get_command

import iotwin
from iotwin.cli.main import build_app
from iotwin.features.mix import command as mixing
from iotwin.features.tune import command as tuning
from iotwin.page import html
from iotwin.page.blocks import Page, Toned
from iotwin.running import runs, storing
from iotwin.running.results.stored import read_results
from iotwin.running.watching import run_watched
from iotwin.support import output as outputs
from iotwin.support.errors import InputError, RunError
from iotwin.support.inventory import INVENTORY

# Their processes write by themselves, or they make a new folder; each is tried further down.
OTHER_WRITERS = {("record", "-o"), ("trace", "-o"), ("demo", "-o")}
NOT_OUTPUTS = {"--dir", "--job", "--map", "--only", "--original"}


def every(chosen=lambda writer: True, *, works=False):
    """With `works`, the command gets as far as writing, which for some takes MPI."""
    return pytest.mark.parametrize(
        "writer",
        [
            pytest.param(one, id=one.line + one.ending, marks=[pytest.mark.slow] * works)
            for one in WRITERS
            if chosen(one)
        ],
    )


def is_first_of_its_option(writer):
    return writer is next(one for one in WRITERS if one.option == writer.option)


_LAUNCHED = {}


def once(launch):
    """Like launches give like measurements, and are the dearest part of these tests."""

    def recalled(what, *others):
        kind = len(what) if isinstance(what, list) else what.workload.training is None
        if (key := (launch.__name__, kind)) not in _LAUNCHED:
            _LAUNCHED[key] = launch(what, *others)
        return _LAUNCHED[key]

    return recalled


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    lay_inputs(folder := tmp_path_factory.mktemp("inputs") / ODD)
    return folder


@pytest.fixture(autouse=True)
def home(inputs, tmp_path, monkeypatch):
    (tmp_path / ODD).symlink_to(inputs)
    monkeypatch.setattr(html, "_svg", lambda chart: "")
    # A search takes 14 runs at least, and only adds to a study that is already in place.
    monkeypatch.setattr(tuning, "finish_tuning", lambda *_: Page("", Toned(""), [], [], {}))
    monkeypatch.setattr(runs, "execute", once(runs.execute))
    monkeypatch.setattr(mixing, "execute_together", once(mixing.execute_together))
    before = contents(inputs)
    with chdir(tmp_path):
        yield
    assert contents(inputs) == before
    assert not [*tmp_path.rglob(".iotwin-draft-*"), *tmp_path.rglob(".iotwin-old*")]


def earlier(writer, path, text="earlier"):
    """An output that --force may replace."""
    path.parent.mkdir(exist_ok=True)
    if writer.ending:
        path.write_text(text)
    else:
        with outputs.output_directory(path, force=True) as draft:
            (draft / "file").write_text(text)
    return contents(path)


def options_of(group, prefix=""):
    for name, one in group.commands.items():
        if hasattr(one, "commands"):
            yield from options_of(one, f"{name} ")
        for option in one.params:
            is_path = "Path" in str(signature(one.callback).parameters[option.name].annotation)
            if option.opts[0][0] == "-" and (is_path or option.name in ("output", "export")):
                yield prefix + name, option.opts[0]


def test_every_option_that_takes_a_path_is_tried_or_known_not_to_write():
    found = {pair for pair in options_of(get_command(build_app())) if pair[1] not in NOT_OUTPUTS}
    for name in iotwin.__all__:
        if name.islower() and "output" in signature(getattr(iotwin, name)).parameters:
            found.add((f"iotwin.{name}", "output"))
    assert found == {writer.option for writer in WRITERS} | OTHER_WRITERS


@every()
def test_what_is_there_stays_without_force(writer):
    given, place = writer.names("out")
    before = earlier(writer, place)
    assert writer(given)[0] == 2
    assert contents(Path()) == before


@every(lambda writer: writer.reads and writer.has_force)
def test_an_input_is_not_replaced(writer, inputs):
    given, place = writer.names("out")
    place.parent.mkdir(exist_ok=True)
    read = inputs / writer.reads
    place.symlink_to(read if writer.ending else read.parent)
    if not writer.ending:
        # As if iotwin had written the inputs, so that nothing else speaks against replacing them.
        outputs.write_inventory(read.parent)
    try:
        status, said = writer(given, force=True)
    finally:
        if not writer.ending:
            (read.parent / INVENTORY).unlink()
    assert status == 2 and " input" in said, said


@every(lambda writer: writer.has_force and not writer.ending)
@pytest.mark.parametrize("name", ["file", "mine"])
def test_peoples_work_in_an_output_is_not_discarded(writer, name):
    given, place = writer.names("out")
    earlier(writer, place)
    (place / name).write_text("Earlier")
    before = contents(Path())
    status, said = writer(given, force=True)
    assert status == 2 and f"holds '{name}'" in said
    assert contents(Path()) == before


@every(lambda writer: writer.runs and writer.has_force and not writer.ending)
def test_storage_inside_the_output_is_refused_before_the_run(writer):
    if writer.side != "{o}":
        Path("out").mkdir()
        Path("out/1").symlink_to("../scratch")
    status, said = writer("scratch" if writer.side == "{o}" else "out", force=True)
    assert status == 2 and "would hold the run's own files" in said
    assert not Path("scratch").exists()


@every(works=True)
def test_a_link_is_followed_and_its_target_keeps_its_mode(writer):
    given, place = writer.names(f"out {ODD}")
    target = Path(f"target {ODD}").absolute()
    target.mkdir() if not writer.ending else target.write_text("earlier")
    target.chmod(mode := 0o640 if writer.ending else 0o700)
    place.parent.mkdir(exist_ok=True)
    place.symlink_to(target)
    identity = target.stat().st_ino
    status, said = writer(given, force=bool(writer.ending))
    assert status == writer.status, said
    assert place.is_symlink() and target.stat().st_mode & 0o777 == mode
    assert contents(target) and b"earlier" not in contents(target).values()
    assert writer.ending or target.stat().st_ino == identity
    if writer.runs and not writer.ending and not writer.line.startswith("tune"):
        status, said = command("report", place, "--json")
        assert status == 0, said


@every(is_first_of_its_option, works=True)
def test_of_two_commands_with_one_output_both_keep_their_results(writer, monkeypatch):
    given, place = writer.names("out")
    confirm, rivals = outputs.confirm_output, []

    def overtaken(path):
        if path == place:
            with monkeypatch.context() as alone:
                alone.setattr(outputs, "confirm_output", lambda path: None)
                rivals.append(earlier(writer, place, "rival"))
        confirm(path)

    monkeypatch.setattr(outputs, "confirm_output", overtaken)
    status, said = writer(given, force=writer.has_force)
    [beside] = place.parent.glob(f"{place.name}.new-*")
    assert status == 2 and beside.name in said
    assert rivals == [contents(place)] and any(contents(beside).values())


@every(lambda writer: writer.has_force and is_first_of_its_option(writer), works=True)
def test_a_full_disk_under_force_keeps_the_old_output(writer, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    given, place = writer.names("out")
    before = earlier(writer, place)
    monkeypatch.setattr(os, "fsync", full)
    status, said = writer(given, force=True)
    assert status and "No space left" in said
    assert contents(place) == before


@pytest.mark.parametrize(
    "line",
    [
        "diagnose {i}/logs --export a.csv --export a.findings.csv",
        "diagnose {i}/logs --export a/b.csv -o a",
        "report {i}/trace --export a.json.gz -o ./a.json.gz",
        "feed {i}/training.yaml --dir scratch --results a -o a",
    ],
)
def test_two_outputs_cannot_share_a_name(line):
    status, said = command(*line.format(i=ODD).split(), "--force")
    assert status == 2 and "a name of its own" in said and not contents(Path())


def test_a_page_may_lie_among_the_inputs_but_not_replace_one():
    shutil.copytree(FIXTURES / "results-v1", "results")
    for _ in range(2):
        assert command("burst", "results", "--size=1GB", "-o", "results/a.html", "--force")[0] == 0
    status, said = command("report", "results", "--export", "results/rows.parquet", "--force")
    assert status == 2 and "is a part of the input results" in said


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_output_whose_inventory_has_only_names(is_edited):
    shutil.copytree(FIXTURES / "results-v1", "out", copy_function=shutil.copy)
    if is_edited:
        os.utime("out/workload.yaml", (time.time() + 60,) * 2)
    status, said = command("kit", f"{ODD}/w.yaml", "-o", "out", "--force")
    assert (status, "has been changed" in said) == (2 * is_edited, is_edited)
    assert Path("out/rows.parquet").exists() == is_edited


def test_the_working_directory_can_be_filled_and_replaced():
    Path("here/lost+found").mkdir(parents=True)
    with chdir("here"):
        for text in ("first", "second"):
            with outputs.output_directory(Path(), force=text == "second") as draft:
                (draft / text).touch()
            assert {*os.listdir()} == {INVENTORY, "lost+found", text}


@pytest.mark.parametrize("moves", range(4))
def test_an_interrupt_while_replacing_leaves_the_old_directory(moves, monkeypatch):
    before, rename, count = earlier(WRITERS[-1], Path("out")), Path.rename, iter(range(99))

    def interrupted(source, target):
        rename(source, target)
        if next(count) == moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        earlier(WRITERS[-1], Path("out"), "later")
    assert contents(Path("out")) == before


def test_a_failed_run_under_force_keeps_the_old_results(monkeypatch):
    before, results = earlier(WRITERS[-1], Path("out")), iotwin.read_run(f"{ODD}/results")

    def failing(*arguments, **options):
        return read_results(Path(ODD, "results")), RunError("it broke")

    monkeypatch.setattr(storing, "run_workload", failing)
    status, said = WRITERS[-1]("out", force=True)
    [beside] = Path().glob("out.incomplete-*")
    assert status == 1 and beside.name in said and contents(Path("out")) == before
    assert iotwin.read_run(beside).rows.equals(results.rows)


@pytest.mark.parametrize(("name", "ending"), [("record", "a-1-2.calls"), ("trace", "a.h5trace")])
@pytest.mark.parametrize(("status", "writes"), [(3, False), (0, False), (3, True), (0, True)])
def test_only_a_success_replaces_a_recording_or_trace(name, ending, status, writes, monkeypatch):
    def run(words, environment):
        if writes:
            new.write_bytes(b"")
        return status

    (old := Path("out/11", ending)).parent.mkdir(parents=True)
    old.write_text("earlier")
    new, mine = old.with_name("b" + ending), Path("out/notes")
    mine.touch()
    monkeypatch.setattr(f"iotwin.features.{name}.command.run_command", run)
    assert command(name, "-o", "out", "--", "true")[0] == 2
    ended, said = command(name, "-o", "out", "--force", "--", "true")
    has_won = writes and not status
    assert (ended, old.exists(), new.exists()) == (status, not has_won, has_won) and mine.exists()
    assert len([*Path().glob(f"out.new-*/11/{new.name}")]) == (writes and not has_won)
    assert ("in out stays" in said) != has_won


def test_two_recordings_at_once_are_not_taken_for_one_job():
    def second():
        return run_watched(lambda: 0, Path("out"), lambda folder: [], "recording", True).status

    with pytest.raises(InputError, match="another command is writing"):
        run_watched(second, Path("out"), lambda folder: [], "recording", True)


def test_the_demo_takes_no_directory_that_holds_something():
    before = earlier(WRITERS[-1], Path("out"))
    assert command("demo", "-o", "out")[0] == 2 and contents(Path()) == before

"""A stored file that is cut or lost changes no figure unless the reader says so."""

import shutil
from dataclasses import replace

import pytest
from support import EXAMPLES, FIXTURES

from iotwin.features.mix.stored import read_mix, write_mix
from iotwin.features.tune.command import finish_tuning, tuning_result
from iotwin.recording.readers import own
from iotwin.recording.readers.hdf5.directory import process_files
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.recording.readers.own.images import read_contents
from iotwin.recording.readers.process_list import PROCESS_LIST, list_processes
from iotwin.running.results.stored import read_results
from iotwin.running.storing import store_results
from iotwin.running.studies.tables import read_tables
from iotwin.running.suites.results import read_suite_results
from iotwin.support.errors import InputError
from iotwin.support.inventory import write_inventory
from iotwin.support.output import check_output
from iotwin.support.overlaps import one_command
from iotwin.workload.file import format_workload, read_workload, write_workload


def store_run(folder):
    results = read_results(FIXTURES / "results-v1")
    store_results(replace(results, placement=results.latency), folder, force=False)


def store_mix(folder):
    write_mix(read_mix(FIXTURES / "mix-results-1"), folder, force=False)


def store_study(folder):
    """Its inventory is of the time before any instance ran."""
    planned = shutil.ignore_patterns("0*.*", "attempt-*", ".*")
    shutil.copytree(FIXTURES / "study-1", folder, ignore=planned)
    write_inventory(folder)
    shutil.copytree(
        FIXTURES / "study-1", folder, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True
    )


def store_suite(folder):
    shutil.copytree(FIXTURES / "suite-results-1" / "run", folder)
    for results in folder.glob("study/runs/*/*.results"):
        stored = read_results(results)
        shutil.rmtree(results)
        store_results(stored, results, force=False)


def store_trace(folder):
    shutil.copytree(FIXTURES / "trace-v2", folder)
    shutil.copy(folder / "mixture.h5trace", folder / "second.h5trace")
    list_processes(folder, process_files(folder))


def store_recording(folder):
    shutil.copytree(FIXTURES / "recording-1", folder)
    list_processes(folder, own.written_files(folder))


def store_tuning(folder):
    shutil.copytree(FIXTURES / "released-3b0eb4a" / "stored" / "tune", folder)


def of_run(results):
    tables = results.rows, results.latency, results.placement
    return (
        results.manifest,
        format_workload(results.workload),
        [t is None or t.rows() for t in tables],
    )


def of_study(folder):
    tables = read_tables(folder)
    figures = tables.instances.select("run", "instance", "phase", "bytes").sort("*").rows()
    conditions = tables.study.run(1).plan().conditions
    workloads = [format_workload(tables.study.workload(one)) for one in conditions]
    return (figures, tables.study.manifest, workloads), tables.cautions


def of_suite(folder):
    found = read_suite_results(folder)
    settings = [setting for entry in found.entries for setting in entry.settings]
    return (found.label, found.suite, [x.repeats for x in settings]), [x.broken for x in settings]


def of_tuning(folder):
    page = tuning_result(folder)
    return (page.verdict, page.data | {"cautions": None}), page.cautions


def of_trace(folder):
    trace = Trace(folder)
    return sum(map(len, trace.batches())), trace.is_complete


def of_recording(folder):
    found = read_contents(folder)
    return sorted(one.events for one in found.images if not one.is_launcher), found.cut_short


# How to store one, and how to read its figures and what it says against them.
FORMATS = {
    "results": (store_run, lambda folder: (of_run(read_results(folder)), None)),
    "mix": (store_mix, lambda at: ([of_run(x) for two in read_mix(at).runs for x in two], None)),
    "study": (store_study, of_study),
    "suite": (store_suite, of_suite),
    "tuning": (store_tuning, of_tuning),
    "trace": (store_trace, of_trace),
    "recording": (store_recording, of_recording),
}


def cuts(content, count):
    """At ends of lines, where text stays valid, and evenly; None removes the file."""
    lines = [at + 1 for at, byte in enumerate(content[:-1]) if byte == ord("\n")]
    even = range(0, len(content), len(content) // count + 1)
    return [None, *sorted({*lines[:: -(len(lines) // count + 1)], *even, len(content) - 2})]


def silent_cuts(name, folder, count):
    store, read = FORMATS[name]
    store(folder)
    figures, doubts = read(folder)
    tried, silent = 0, []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        # Of a study's many instances, the first stands for all.
        if path.stem.isdecimal() and int(path.stem) > 1:
            continue
        content = path.read_bytes()
        for cut in cuts(content, count):
            path.unlink() if cut is None else path.write_bytes(content[:cut])
            tried += 1
            try:
                found = read(folder)
            except InputError:
                continue
            if found[0] != figures and found[1] == doubts:
                silent.append((str(path.relative_to(folder)), cut))
        path.write_bytes(content)
    return tried, silent


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_no_cut_and_no_loss_is_silent(name, tmp_path):
    tried, silent = silent_cuts(name, tmp_path / name, 1)
    assert tried > 5 and silent == []


def test_a_search_that_has_lost_a_batch_gives_no_verdict(tmp_path):
    store_tuning(folder := tmp_path / "tune")
    (folder / "runs" / "0001").rename(folder / "runs" / "0002")
    for command in (tuning_result, finish_tuning):
        with pytest.raises(InputError, match="runs/0001 is missing"):
            command(folder)
    assert "Run 1 is missing" in read_tables(folder).cautions[0]


def test_the_list_of_processes_is_an_input_that_no_output_replaces(tmp_path):
    store_recording(folder := tmp_path / "recording")
    with one_command(), pytest.raises(InputError, match="is also an input"):
        check_output(folder / PROCESS_LIST, force=True)
        read_contents(folder)


def test_a_written_workload_shows_every_cut_and_can_be_edited(tmp_path):
    path, original = tmp_path / "w.yaml", read_workload(EXAMPLES / "bursts.yaml")
    write_workload(original, path)
    text = path.read_text()
    for cut in range(0, len(text) - 1, 3):
        path.write_text(text[:cut])
        with pytest.raises(InputError):
            read_workload(path)
    lines = text.splitlines(keepends=True)
    added = "- compute: 1s\n"
    for edited in (
        text + added,
        text.replace("# end", added + "# end"),
        "".join(lines[1:-1]) + added,
    ):
        path.write_text(edited, newline="\r\n")
        assert len(read_workload(path).steps) == len(original.steps) + 1

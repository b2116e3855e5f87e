import re

import pytest

from iotwin.plan.plan import lower
from iotwin.running.studies.store import digest_of
from iotwin.running.suites.file import is_suite_file, read_suite
from iotwin.running.suites.planning import plan_suite
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload, parse_workload

WORKLOAD = """iotwin: 1
ranks: 4
params: {size: 64k, suite: 1}
files: {out: {path: "out{i}"}}
steps: [{phase: write, open: "out[rank]", do: [write: {bytes: size, transfer: 4k}]}]
"""


def planned(folder, entry="", top="", workload=WORKLOAD):
    (folder / "job.yaml").write_text(workload)
    text = f"suite: 1\nname: Bid\n{top}\nworkloads:\n- {{name: job, workload: job.yaml, {entry}}}\n"
    (folder / "suite.yaml").write_text(text)
    return plan_suite(read_suite(folder / "suite.yaml"))


def plans(suite):
    return [lower(suite.workloads[setting.digest]) for _, setting in suite.suite.settings()]


@pytest.mark.parametrize(
    "entry, shapes",
    [
        ("", [(1, 4)]),
        ("nodes: 2", [(2, 2)]),
        ("ranks_per_node: 1", [(4, 1)]),
        ("vary: {nodes: [4, 2]}", [(4, 2), (2, 2)]),
        ("vary: {ranks_per_node: [2, 3]}", [(2, 2), (2, 3)]),
        ("ranks_per_node: 3, vary: {nodes: [1, 2]}", [(1, 3), (2, 3)]),
    ],
)
def test_the_smallest_setting_has_the_own_ranks_unless_told(tmp_path, entry, shapes):
    suite = planned(tmp_path, entry)
    found = [setting.shape for _, setting in suite.suite.settings()]
    assert [(shape.nodes, shape.ranks_per_node) for shape in found] == shapes
    assert [plan.ranks for plan in plans(suite)] == [nodes * each for nodes, each in shapes]


@pytest.mark.parametrize("scaling, factors", [("weak", [1, 1, 4, 4]), ("strong", [1, 1, 1, 1])])
def test_nodes_scale_and_interfaces_change(tmp_path, scaling, factors):
    suite = planned(tmp_path, f"scaling: {scaling}, vary: {{nodes: [1, 4], api: [posix, mpiio]}}")
    written = [{api: one.bytes_written for api, one in p.totals.items()} for p in plans(suite)]
    assert written == [
        {api: factor * 4 * 65536}
        for api, factor in zip(["posix", "mpiio"] * 2, factors, strict=True)
    ]
    assert suite.suite.entries[0].scaling == scaling


def test_an_entry_overrides_rules_key_by_key_and_memory_is_held(tmp_path):
    top = "rules: {durable: true, repeats_within: 5%}"
    suite = planned(tmp_path, "rules: {durable: false, memory_full: 80%}", top)
    rules = suite.suite.entries[0].rules
    assert (rules.durable, rules.repeats_within) == (False, 0.05)
    assert plans(suite)[0].program.hold_memory.percent == 80


def test_the_digest_follows_what_is_run_and_not_its_spelling(tmp_path):
    digest = planned(tmp_path).suite.digest
    assert planned(tmp_path, workload=WORKLOAD + "# A remark.\n").suite.digest == digest
    others = [
        planned(tmp_path, workload=WORKLOAD.replace("4k}", "8k}")),
        *(planned(tmp_path, entry) for entry in ("weight: 2", "params: {size: 1m}", "stripes: 2")),
        planned(tmp_path, top="rules: {durable: true}"),
    ]
    assert len({digest, *(other.suite.digest for other in others)}) == 6
    assert is_suite_file(tmp_path / "suite.yaml") and not is_suite_file(tmp_path / "job.yaml")


@pytest.mark.parametrize(
    "entry, complaint",
    [
        ("wieght: 2", "suite.yaml:5: unknown key 'wieght'"),
        ("require: {write_bandwidth: 2s}", "suite.yaml:5: write_bandwidth"),
        ("vary: {api: [posx]}", "suite.yaml:5: api: unknown value 'posx'"),
        ("vary: {stripes: [0, default]}", "suite.yaml:5: a value under 'vary' is listed twice"),
        ("vary: {sise: [1k]}", "no parameter 'sise'"),
        ("nodes: 2, vary: {nodes: [1]}", "both fixed and varied"),
        ("nodes: 3", "4 ranks do not divide by 3 nodes"),
        ("repeats: 1, rules: {repeats_within: 5%}", "needs at least 2 repeats"),
        ("}\n- {name: job, workload: burst", "suite.yaml:6: 'job' is listed twice"),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, entry, complaint):
    with pytest.raises(InputError, match=complaint):
        planned(tmp_path, entry)


def test_a_setting_has_the_digest_that_its_stored_results_will_have(tmp_path):
    entry = "{name: flow, workload: producer-consumer, params: {scale: 0.00003}}"
    (tmp_path / "suite.yaml").write_text(f"suite: 1\nname: Bid\nworkloads: [{entry}]")
    ((digest, planned),) = plan_suite(read_suite(tmp_path / "suite.yaml")).workloads.items()
    assert digest_of(format_workload(parse_workload(format_workload(planned)))) == digest


def test_a_twin_that_only_runs_smaller_tells_nothing_of_its_job(tmp_path):
    sizes = [1000 + rank for rank in range(36)] + [777]
    twin = WORKLOAD.replace("ranks: 4", "ranks: 37").replace("bytes: size", "bytes: 'size[rank]'")
    twin = twin.replace("params: {size: 64k, suite: 1}", f"tables: {{size: {sizes}}}")

    def told(entry):
        suite = planned(tmp_path, entry, workload=twin)
        assert suite.suite.losses
        texts = [*suite.suite.losses, *map(format_workload, suite.workloads.values())]
        return any(re.search(r"\b37\b", text) for text in texts)

    assert not told("nodes: 1, vary: {ranks_per_node: [2, 3]}")
    assert told("nodes: 1, vary: {ranks_per_node: [2, 37]}")


@pytest.mark.parametrize("threshold", ["read_bandwidth: 1MB/s", "utilisation: 90%"])
def test_a_threshold_that_no_system_can_meet_is_refused(tmp_path, threshold):
    planned(tmp_path, "require: {write_bandwidth: 1MB/s}")
    with pytest.raises(InputError, match="no such figure"):
        planned(tmp_path, f"require: {{{threshold}}}")


def test_utilisation_cannot_be_demanded_without_compute(tmp_path):
    with pytest.raises(InputError, match="needs compute gaps"):
        planned(tmp_path, "require: {utilisation: 90%}", "time_scale: 0")


@pytest.mark.parametrize("rate", ["2500", "2500/s", "2.5k ops/s", "2.5 kIOPS"])
def test_a_metadata_rate_may_have_its_unit_and_the_file_be_utf_16(tmp_path, rate):
    entry = f"{{name: a, workload: ior, require: {{metadata_rate: {rate}}}}}"
    path = tmp_path / "suite.yaml"
    path.write_text(f"suite: 1\nname: Bid\nworkloads: [{entry}]\n", "utf-16")
    assert is_suite_file(path)
    assert read_suite(path).workloads[0].require.metadata_rate == 2500

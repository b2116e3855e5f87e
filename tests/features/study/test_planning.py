"""Study files, templates and the order of instances. Nothing here runs."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iotwin.features.study.command import plan_study
from iotwin.features.study.study_file import read_study
from iotwin.features.study.templates import bottlenecks
from iotwin.running.placement import assignment
from iotwin.running.schedulers.interface import limit_minutes
from iotwin.running.schedulers.script import batch_script
from iotwin.running.studies.planning import plan_run
from iotwin.running.studies.siting import hosts_for, settings_for
from iotwin.running.studies.spec import Shape, StudyFile, doublings
from iotwin.support.errors import InputError


@pytest.fixture
def write(tmp_path):
    for name in "abcd":
        (tmp_path / name).mkdir()
    (tmp_path / "map.csv").write_text("target,server\na,x\nb,x\nc,y\nd,y\n")

    def study_file(text):
        (tmp_path / "s.yaml").write_text(text + "\ndir: scratch\n")
        return str(tmp_path / "s.yaml")

    return study_file


SWEEP = """
workload: burst
vary: {burst: [1000, 3kB], ranks_per_node: [1, 2]}
targets: [a, b, c, d]
runs: 5
rounds: 2
spacing: 1h
"""


def test_the_cost_counts_every_instance(write, tmp_path):
    cost = plan_study(write(SWEEP)).cost
    assert (cost.instances, cost.settings, cost.nodes, cost.ranks_per_node) == (40, 4, 1, 2)
    assert cost.bytes_written == 10 * (1000 + 2000 + 3000 + 6000)
    assert (cost.disk_bytes, cost.least_seconds) == (6000, 4 * 3600)
    assert not (tmp_path / "scratch").exists()


def test_a_workload_keeps_its_ranks_unless_the_study_sizes_it(write, tmp_path):
    (tmp_path / "w.yaml").write_text("iotwin: 1\nranks: 3\nsteps: [{barrier: all}]")
    assert plan_study(write("workload: w.yaml")).cost.ranks_per_node == 3
    assert plan_study(write("workload: w.yaml\nnodes: 1")).cost.ranks_per_node == 1


def test_an_option_fixes_what_the_file_varies(write):
    proposal = read_study(write(SWEEP), {"params": {"burst": "7"}, "ranks_per_node": 3})
    assert [(s.params, s.shape.ranks_per_node) for s in proposal.settings] == [({"burst": "7"}, 3)]


def test_rounds_are_shuffled_by_seed_and_each_target_comes_first_equally_often(write):
    def instances(seed):
        planned = plan_study(write(SWEEP), {"seed": seed})
        manifest, conditions = planned.proposal.manifest, planned.design.conditions
        return [i for run in (1, 2, 3, 4) for i in plan_run(manifest, conditions, run, 3).instances]

    first = instances(1)
    assert first == instances(1) != instances(2)
    rounds = [tuple(i.condition for i in first[n : n + 4]) for n in range(0, 48, 4)]
    assert {tuple(sorted(order)) for order in rounds} == {(0, 1, 2, 3)}
    assert len(set(rounds)) > 4
    assert set(Counter((i.condition, i.turn % 4) for i in first).values()) == {3}


def test_targets_are_chosen_by_server(write):
    manifest = read_study(write(SWEEP + "map: map.csv"), {}).manifest

    def chosen(spread, turn):
        placement = settings_for(manifest, Shape(spread=spread), turn).placement
        return "".join(placement.targets), placement.start_target

    assert chosen("across-servers", 5) == ("acbd", 1)
    assert [chosen("one-server", turn) for turn in range(3)] == [("ab", 0), ("cd", 0), ("ab", 1)]


def test_small_jobs_move_through_the_allocation():
    assert hosts_for(["a", "b", "c"], 2, 5) == ["c", "a"]
    assert doublings(1) == [1]
    assert doublings(12) == [1, 2, 4, 8, 12]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workload: burst\nround: 3", r"s.yaml:2: unknown key 'round'\n  Did you mean 'rounds'"),
        ("template: many-pair", r"s.yaml:1: no template.*\n  Did you mean 'many-pairs'"),
        ("template: many-pairs", "needs at least 2 targets"),
        ("template: client-striping", "needs striping"),
        ("template: server-saturation\ntargets: [a]", "that of 'a' is unknown"),
        ("workload: burst\nvary:\n  nodes: [1, 0]", "s.yaml:3: nodes: .* greater than or equal"),
        ("workload: burst\nvary: {brust: [1, 2]}", "Did you mean 'burst'"),
        ("workload: burst\nvary: {burst: [1, 1]}", "listed twice"),
        ("workload: burst\nvary: {burst: []}", "s.yaml:2"),
        ("workload: burst\nnodes: 1\nvary: {nodes: [1]}", "both fixed and varied"),
        ("workload: burst\nnodes: 2", "need 2 nodes, but this is one machine"),
        ("workload: burst\nranks_per_node: 99999", "too many for the"),
        ("workload: burst\nstripes: 2", "cannot be honoured"),
        ("workload: burst\nspacing: 5m", "Minutes are 'min'"),
        ("workload: burst\nslurm: {time: soon}", "is no time limit"),
        ("workload: burst\nslurm: {options: [--job-name=x]}", "needs --job-name for itself"),
        ("workload: burst\nslurm: {template: map.csv}", "map.csv: a batch template begins"),
        ("workload: burst\nruns: 9999\nrounds: 9999", "too many"),
        ("workload: absent.yaml", "neither a file nor a preset"),
        ("study: 2", "format 2 is newer"),
        ("iotwin: 1", "not a study file"),
        ("runs: 1", "neither a 'template' nor a 'workload'"),
    ],
)
def test_mistakes_are_named(write, text, message):
    with pytest.raises(InputError, match=message):
        plan_study(write(text))


VALUES = st.recursive(
    st.sampled_from(["0", "2", "-1", "x", "1e99", "burst", "true", "~", "'~x/'", '"\\0"', "''"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{{}: {}}}".format, st.sampled_from(["nodes", "time", "template"]), inner)
    ),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(list(StudyFile.model_fields)), VALUES, max_size=2))
def test_any_study_file_is_read_or_refused(tmp_path, keys):
    keys = {"workload": "burst", "dir": "d"} | keys
    (tmp_path / "s.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    try:
        assert read_study(str(tmp_path / "s.yaml"), {}).settings
    except InputError as error:
        assert error.place


@pytest.mark.parametrize("name", [template.name for template in bottlenecks.TEMPLATES])
def test_each_template_fits_a_lustre_cluster(name, tmp_path, monkeypatch):
    monkeypatch.setattr(assignment, "file_system_type", lambda directory: "lustre")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "8")
    (tmp_path / "map.csv").write_text(
        "target,server\n" + "".join(f"{n},{n % 2}\n" for n in range(6))
    )
    site = {"dir": tmp_path, "targets": ["0-5"], "map": tmp_path / "map.csv", "ranks_per_node": 4}
    sizes = {"weak-scaling": {"scale": "0.001"}}.get(name)
    proposal = read_study(name, site | ({"params": sizes} if sizes else {}))
    assert max(setting.shape.nodes for setting in proposal.settings) <= 8
    assert max(setting.shape.ranks_per_node for setting in proposal.settings) <= 4
    largest = {key: values[-1:] for key, values in proposal.vary.items()}
    if "burst" in largest:
        largest["burst"] = ["1MiB"]
    small = {"vary": largest, "runs": 1, "rounds": 1} | ({"params": sizes} if sizes else {})
    assert plan_study(name, site | small).cost.bytes_written > 0


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("1:30", 2), ("1:30:00", 90), ("2-12", 3600), ("1-0:05", 1445), ("2h", 120)],
)
def test_time_limits_mean_what_they_do_to_slurm(text, minutes):
    assert limit_minutes(text) == minutes


def test_a_users_text_stays_text_in_the_batch_script():
    modules = ["hdf5/1.14; reboot"]
    template = "#!/bin/sh\n# ${HOME} {nodes}\n{modules}\n{command}\n"
    lines = batch_script(template, modules, ["x", "a $(b) {run}"], nodes=2).splitlines()
    assert lines[1] == "# ${HOME} 2"
    assert lines[3:] == ["module load 'hdf5/1.14; reboot' || exit", "x 'a $(b) {run}'"]


@pytest.mark.parametrize("name", ["slow-targets", "many-pairs", "time-series", "xgc"])
def test_a_template_keeps_within_the_ranks_that_it_is_given(write, name):
    proposal = read_study(write(f"template: {name}\ntargets: [a, b, c, d]"), {"ranks_per_node": 2})
    assert max(setting.shape.ranks_per_node for setting in proposal.settings) == 2

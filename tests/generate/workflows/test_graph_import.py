import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared
from workflow_support import imported, imported_text, moved, run, sizes_below

from iotwin.cli.options import parse_directories
from iotwin.plan.declarations import Binding
from iotwin.plan.graph.structure import structure_of
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload, parse_workload

MONTAGE = "montage-chameleon-2mass-005d-001.json"
GRAPH = """TASK T1 sim_1 2
TASK T2 ana_1 0.5
DATA D1 out 1.5 TEMP
DATA D2 out 2
PARENT T1 CHILD D1
PARENT D1 CHILD T2
PARENT T2 CHILD D2
NS_PARENT D2 NS_CHILD T1
"""
STAGED = "READ\nf:A,B\nWRITE\nf:A,B\ng:A\nSTAGES\n1:f\n2:g\n"


def wfformat(tasks, files, version="1.5"):
    specification = {
        "tasks": [{"name": task["id"], **task} for task in tasks],
        "files": [{"id": name, "sizeInBytes": size} for name, size in files.items()],
    }
    document = {"schemaVersion": version, "workflow": {"specification": specification}}
    return json.dumps(document, indent=1)


@pytest.mark.parametrize("is_newest", [True, False])
def test_wfformat_without_a_version_is_known_by_its_layout(is_newest, tmp_path):
    tasks = [{"id": "a", "outputFiles": ["x"]}, {"id": "b", "inputFiles": ["x"]}]
    workflow = json.loads(wfformat(tasks, {"x": 5000}))["workflow"]
    if not is_newest:
        uses = {"a": "output", "b": "input"}.items()
        files = [(name, [{"name": "x", "size": 5000, "link": link}]) for name, link in uses]
        workflow = {"tasks": [{"name": name, "files": own} for name, own in files]}
    (path := tmp_path / "no-version.json").write_text(json.dumps({"workflow": workflow}))
    structure = structure_of(workload := imported(path))
    assert len(structure.tasks) == 2 and [datum.size for datum in structure.data] == [5000]
    assert any("no schemaVersion" in note for note in workload.notes)


def volumes(workload, **params):
    (totals,) = lower(workload, Binding(params=params)).totals.values()
    return totals.bytes_read, totals.bytes_written


def public_samples():
    files = [*shared("wemul").rglob("*"), *shared("wfformat").rglob("*.json")]
    return sorted(path for path in files if path.is_file())


@pytest.mark.parametrize("version", ["1.0", "1.2", "1.3", "1.4", "1.5"])
def test_montage_is_the_same_in_every_schema_version(version):
    structure = structure_of(imported(shared(f"wfformat/v{version}/{MONTAGE}")))
    assert (len(structure.tasks), len(structure.data)) == (58, 111)
    assert sum(datum.size for datum in structure.data) == 218_728_217
    assert len({task.stage for task in structure.tasks}) == 8
    assert structure.tasks[0].nanoseconds == 16_712_000_000


@pytest.mark.slow
def test_montage_leaves_its_files_on_disk(tmp_path):
    path = shared(f"wfformat/v1.5/{MONTAGE}")
    run(imported(path), tmp_path, ranks=4, keep=True)
    listed = json.loads(path.read_text())["workflow"]["specification"]["files"]
    assert sizes_below(tmp_path / "scratch") == {f["id"]: f["sizeInBytes"] for f in listed}


@pytest.mark.slow
def test_every_public_sample_imports_and_runs_on_four_ranks(tmp_path):
    for path in public_samples():
        stored = parse_workload(format_workload(imported(path)))
        results = run(stored, tmp_path, ranks=4, params={"scale": "0.001"}, verify=True)
        assert 0 < sum(moved(results)) < 10**9, path
        assert not any((tmp_path / "scratch").iterdir())


def test_sizes_take_their_unit_from_a_parameter_and_data_is_keyed_by_id(tmp_path):
    assert volumes(imported_text(tmp_path, GRAPH, unit="1kB", iterations=1)) == (1500, 3500)
    assert volumes(imported_text(tmp_path, GRAPH), unit=100, scale="0.1") == (2 * 15 + 20, 70)


def test_a_graph_reads_the_same_however_it_was_saved(tmp_path):
    for text in (GRAPH, STAGED):
        messy = text.replace(" ", " \t ").replace("\n", "  # DATA here\r\n\r\n")
        for keyword in ("TASK", "DATA", "PARENT", "CHILD", "READ", "WRITE", "STAGES"):
            messy = messy.replace(keyword, keyword.title())
        messy = "\ufeff// TASK list\r\n" + messy.replace(",", ", ")
        assert imported_text(tmp_path, messy).graph == imported_text(tmp_path, text).graph


def test_applications_and_both_task_forms(tmp_path):
    text = """APP A sim 3 2
    APP B ana 9 1
    TASK T1 B first 4
    DATA X x 1
    DATA Y y 1
    DATA Z z 1
    PARENT A CHILD X Y Z ACCESS 1
    PARENT X Y Z CHILD B"""
    structure = structure_of(imported_text(tmp_path, text))
    found = {task.id: (task.stage, [e.data for e in task.writes]) for task in structure.tasks}
    assert found == {
        "T1": ("ana", []),
        "A.0": ("sim", ["X"]),
        "A.1": ("sim", ["Y"]),
        "A.2": ("sim", ["Z"]),
    }
    assert len(structure.reads[0]) == 3


def test_a_staged_task_may_write_and_then_read_one_file(tmp_path):
    workload = imported_text(tmp_path, STAGED, block_size=100, segment_count=3)
    assert moved(run(workload, tmp_path)) == (600, 900)


def test_a_file_without_a_stage_follows_its_writers_inputs(tmp_path):
    workload = imported_text(tmp_path, "READ\nf:B\ng:C\nWRITE\nf:A\ng:B\nSTAGES\n5:f")
    assert [task.id for task in structure_of(workload).tasks][2:] == ["B:write6", "C:read6"]
    assert "leaves out" in workload.notes[-1]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (GRAPH.replace("PARENT T2", "PARNET T2"), 7, "unknown keyword 'PARNET'"),
        (GRAPH.replace("D1 CHILD T2", "D1 CHILD T3"), 6, "unknown id 'T3'"),
        (GRAPH.replace("D1 CHILD T2", "D1 CHLID T2"), 6, "CHILD is missing"),
        (GRAPH.replace("D1 CHILD T2", "D1 CHILD D2"), 6, "both data"),
        (GRAPH.replace("D1 CHILD T2", "D1 D2 CHILD T2 ACCESS 1"), 6, "equal length"),
        (GRAPH.replace("out 2", "out"), 4, "size is missing"),
        (GRAPH.replace("1.5 TEMP", "TEMP"), 3, "size is missing"),
        (GRAPH.replace("DATA D2", "DATA T1"), 4, "already declared on line 1"),
        (GRAPH.replace("NS_", ""), 1, "T1 -> D1 -> T2 -> D2 -> T1"),
        (GRAPH.replace("out 2", "out 2 GB"), 4, "no unit of its own"),
        (GRAPH + "APP A sim 2 1\nTASK T3 a late 1", 10, "unknown application 'a'"),
        ("tsk t sim 1\ndata d out 4", 1, "unknown keyword 'tsk'"),
        (STAGED.replace("READ\nf", "READ\nF"), 2, "unknown data item 'F'"),
        (wfformat([{"id": "t", "outputFile": ["a"]}], {"a": 1}), 9, "unknown key 'outputFile'"),
        (wfformat([{"id": "t", "Parents": []}], {}), 9, "unknown key 'Parents'"),
        (wfformat([], {}).replace('"tasks"', '"task"'), 5, "unknown key 'task'"),
        (STAGED.replace("2:g", "2:h"), 8, "unknown data item 'h'"),
        (STAGED.replace("STAGES", "STAGS"), 6, "unknown section"),
        (STAGED + "NONSTRICT\nf:C", 10, "unknown reader"),
        (wfformat([{"id": "t", "inputFiles": ["b"]}], {"a": 1}), 10, "unknown file 'b'"),
        (wfformat([{"id": "t", "parents": ["u"]}], {}), 10, "unknown task 'u'"),
        (wfformat([{"id": "t"}], {"a": None}), 13, "size of 'a' is missing"),
        (wfformat([{"id": "t"}], {"a": -1}), 13, "cannot be -1"),
        (wfformat([{"id": "t", "parents": ["t"]}], {}), 7, "t -> t"),
        (wfformat([], {}, "1.6"), 2, "schemaVersion is 1.6"),
        ('{"workflow": {"steps": []}}', 1, "has no schemaVersion"),
        (wfformat([], {})[:-5], 7, "not JSON"),
    ],
)
def test_a_fault_is_refused_with_its_line(tmp_path, text, line, cause):
    with pytest.raises(InputError, match=f"input:{line}: .*{cause}"):
        imported_text(tmp_path, text)


def test_wfformat_keeps_parents_without_files_and_updates_in_place(tmp_path):
    tasks = [
        {"id": "a", "inputFiles": ["db"], "outputFiles": ["db"], "children": ["b", "c"]},
        {"id": "b", "inputFiles": ["db"]},
        {"id": "c"},
    ]
    a, b, c = structure_of(imported_text(tmp_path, wfformat(tasks, {"db": 5}))).tasks
    assert (a.reads[0].data, a.writes, b.after, c.after) == ("db", b.reads, [], ["a"])


def test_wfformat_reads_the_version_that_the_nearest_ancestor_wrote(tmp_path):
    tasks = [
        {"id": "late", "inputFiles": ["f"], "parents": ["idle", "read"]},
        {"id": "idle", "parents": ["rewrite"]},
        {"id": "rewrite", "outputFiles": ["f"], "parents": ["read"]},
        {"id": "read", "inputFiles": ["f"], "parents": ["make"]},
        {"id": "aside", "inputFiles": ["f"], "parents": ["make"]},
        {"id": "make", "outputFiles": ["f"]},
    ]
    structure = structure_of(imported_text(tmp_path, wfformat(tasks, {"f": 5})))
    files = [[edge.data for edge in (*t.reads, *t.writes)] for t in structure.tasks]
    assert files == [["f@rewrite"], [], ["f@rewrite"], ["f"], ["f"], ["f"]]
    assert [datum.size for datum in structure.data] == [5, 5]


def test_a_dropped_edge_between_tasks_is_noted(tmp_path):
    assert "T2 -> T1" in imported_text(tmp_path, GRAPH + "NS_PARENT T2 NS_CHILD T1").notes[-1]


def test_sections_may_end_in_a_colon(tmp_path):
    text = STAGED.replace("READ", "READ:").replace("WRITE", "WRITE :").replace("GES", "GES:")
    assert imported_text(tmp_path, text).graph == imported_text(tmp_path, STAGED).graph


def test_a_file_may_have_a_tools_name(tmp_path):
    (path := tmp_path / "wemul").write_text(GRAPH)
    path.chmod(0o755)
    assert imported(path).graph == imported_text(tmp_path, GRAPH).graph
    with pytest.raises(InputError, match="one file is imported at a time"):
        imported(tmp_path / "input", path)
    path.write_text("#!/bin/sh\n")
    with pytest.raises(InputError, match="--subtype: is missing"):
        imported(path)


def test_dir_can_name_a_file_whose_id_is_a_path(tmp_path):
    text = wfformat([{"id": "t", "outputFiles": ["/w/k=1", "b"]}], {"/w/k=1": 3, "b": 4})
    roots = parse_directories([f"_w_k_1={tmp_path}/fast"])
    run(imported_text(tmp_path, text), tmp_path, ranks=1, keep=True, roots=roots)
    assert sizes_below(tmp_path / "fast") == {"_w_k=1": 3}


def test_json_may_have_comment_lines_and_numbers_as_text(tmp_path):
    text = "// edited\n" + wfformat([{"id": "t", "outputFiles": ["f"]}], {"f": "12"})
    assert volumes(imported_text(tmp_path, text)) == (0, 12)
    configuration = '// edited\n{"subtype": " pc ", "block_size": 5, "segment_count": "2"}'
    assert volumes(imported_text(tmp_path, configuration)) == (20, 20)


def test_file_names_cannot_leave_the_run(tmp_path):
    files = {"../../up": 1, str(tmp_path / "absolute"): 2, "..": 3, "a/b": 4, "a_b": 5, "{i}": 6}
    text = wfformat([{"id": "t", "outputFiles": list(files)}], files)
    run(imported_text(tmp_path, text), tmp_path, ranks=1, keep=True)
    assert sorted(sizes_below(tmp_path / "scratch").values()) == [1, 2, 3, 4, 5, 6]
    assert {path.name for path in tmp_path.iterdir()} == {"input", "scratch"}


def lowers_or_is_refused(folder, text):
    try:
        plan = lower(parse_workload(format_workload(imported_text(folder, text))))
    except InputError as error:
        assert error.place
    else:
        assert plan.ranks >= 1


WORDS = [
    *GRAPH.split(),
    *STAGED.split(),
    "APP",
    "ACCESS",
    "NONSTRICT",
    ":",
    "-1",
    "1e99",
    "\n",
    "#",
]


@settings(max_examples=120)
@given(st.sampled_from([GRAPH, STAGED]), st.data())
def test_mangled_wemul_files_never_crash(tmp_path_factory, text, data):
    words = text.replace("\n", " \n ").split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(words) - 1))
        words[at : at + 1] = data.draw(st.lists(st.sampled_from(WORDS) | st.text(), max_size=2))
    lowers_or_is_refused(tmp_path_factory.getbasetemp(), " ".join(words))


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "t", "f", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)


@settings(max_examples=150)
@given(st.booleans(), st.data())
def test_mangled_wfformat_never_crashes(tmp_path_factory, flat, data):
    task = {"id": "t", "outputFiles": ["f"], "parents": [], "children": []}
    document = json.loads(wfformat([task], {"f": 1}))
    document["workflow"]["execution"] = {"tasks": [{"id": "t", "runtimeInSeconds": 1}]}
    if flat:
        file = {"name": "f", "size": 1, "link": "input", "path": ""}
        job = {
            "name": "t",
            "id": "t",
            "category": "c",
            "runtime": 1,
            "parents": [],
            "files": [file],
        }
        document = {"schemaVersion": "1.2", "name": "n", "workflow": {"jobs": [job]}}
    slots, pending = [], [document]
    for holder in pending:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            slots.append((holder, key))
            pending += [holder[key]] * isinstance(holder[key], dict | list)
    holder, key = slots[data.draw(st.integers(0, len(slots) - 1))]
    holder[key] = data.draw(JSON_VALUES)
    lowers_or_is_refused(tmp_path_factory.getbasetemp(), json.dumps(document))

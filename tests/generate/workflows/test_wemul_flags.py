import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workflow_support import imported, imported_text, moved, run, sizes_below

from iotwin.generate.workflows.wemul_flags import OPTIONS, SWITCHES
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError

SMALL = "--type data --block_size 100 --segment_count 3 "


def wemul(line, **options):
    return imported("wemul", *shlex.split(SMALL + line), **options)


def totals(workload, **binding):
    ((layer, counts),) = lower(workload, Binding(**binding)).totals.items()
    return layer, counts.files, counts.bytes_read, counts.bytes_written


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--subtype pc", ("mpiio", 2, 600, 600)),
        ("--subtype pc --producer_only --io_api posixio", ("posix", 4, 0, 1200)),
        ("--subtype pc --consumer_only", ("mpiio", 4, 1200, 0)),
        ("--subtype cr --ck_error_rate 0 --num_ck_iter 2", ("mpiio", 3, 1200, 900)),
        ("--subtype cr --ck_error_rate 0 --num_ck_iter 0 --num_ck_ranks 2 "
         "--num_ck_files_per_rank 3", ("mpiio", 6, 4 * 1800, 1800)),
        ("--subtype cr --ck_error_rate 0 --num_ck_iter 3 --enable_staging --use_axl "
         "--stage_out_steps 2 --stage_dir /fast", ("mpiio", 6, 900 + 600, 1200 + 600)),
        ("--subtype app --write_filenames a:b --shared_file_write", ("mpiio", 2, 0, 2400)),
        ("--subtype app --write_filenames a:b --write_block_size 10:20 --file_per_process_write",
         ("mpiio", 4, 0, 30 + 3 * 60)),
        ("--subtype app --read_filenames a:b --ranks_per_file_read 0,3:2-1", ("mpiio", 2, 900, 0)),
        ("--subtype app --write_filenames a:b --num_procs_per_file_write 3:2",
         ("mpiio", 2, 0, 1500)),
        ("--subtype dag --use_ior --multi_task_single_data --dag_write --filename f",
         ("mpiio", 1, 0, 4 * 2**20)),
    ],
)  # fmt: skip
def test_each_mode_moves_what_wemul_would(line, expected):
    assert totals(wemul(line, ranks=4)) == expected


@pytest.mark.parametrize("line", ["--subtype cr", "--subtype cr --ck_error_rate 100"])
def test_a_checkpoint_comes_before_the_crash(line):
    for seed in range(1, 6):
        _, files, read, written = totals(wemul(line, ranks=4, seed=seed))
        assert (read, written) == (1200, 300 * files) and files


def test_inter_node_needs_two_nodes():
    workload = wemul("--subtype pc --inter_node --ranks_per_node 2")
    assert totals(workload, node_of=[0, 0, 1, 1])[1:] == (2, 600, 600)
    with pytest.raises(InputError, match="two nodes"):
        lower(workload)


def test_a_configuration_equals_its_flags_and_finds_its_graph(tmp_path):
    (tmp_path / "staged").write_text("READ\nf:B\nWRITE\nf:A\nSTAGES\n1:f\n")
    keys = {"subtype": "DAG", "dag_file": "staged", "block_size": "100", "segment_count": 3}
    workload = imported_text(tmp_path, json.dumps(keys | {"use_ior": False}))
    assert totals(workload) == ("mpiio", 1, 300, 300)
    assert wemul(f"--subtype dag --dag_file {tmp_path}/staged").graph == workload.graph
    overridden = wemul(f"--config_file {tmp_path}/input --segment_count 5")
    assert totals(overridden)[2] == 500


def test_training_reads_the_input_directory(tmp_path):
    (tmp_path / "sample").write_bytes(b"x" * 7)
    workload = wemul(f"--subtype dl --input_dir {tmp_path} --num_epochs 2")
    assert totals(workload) == ("mpiio", 1, 14, 0)
    assert "--block_size" in workload.notes[-1]


def test_imported_applications_chain_however_they_list_a_file(tmp_path):
    first = wemul("--subtype app --write_filenames a --file_per_process_write", ranks=3)
    second = wemul(
        "--subtype app --read_filenames a.2:a:a.1 --ranks_per_file_read 0:0,1:1 "
        "--write_filenames b --write_input_dirs /p/fast --ranks_per_file_write 0,1"
    )
    run(first, tmp_path, token="chain")
    roots = {"p_fast": tmp_path / "fast"}
    results = run(second, tmp_path, token="chain", params={"wait": "5s"}, roots=roots)
    assert moved(results) == (1200, 600)
    assert sizes_below(tmp_path / "fast") == {"p_fast/b": 300}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "--subtype: is missing"),
        ("--subtype pc --internode", "Did you mean '--inter_node'"),
        ("--subtype pc --block_size banana", "--block_size: 'banana'"),
        ("--subtype pc --block_size", "needs a value"),
        ("--subtype pc --producer_only --consumer_only", "contradicts"),
        ("--subtype cr --ck_error_rate 0", "never end"),
        ("--subtype cr --ck_error_rate 101", "--ck_error_rate"),
        ("--subtype dag", "--dag_file: is missing"),
        ("--subtype app", "no file is read or written"),
        ("--subtype app --write_filenames ../x", "inside the run's directory"),
        ("--subtype app --read_filenames a:b --ranks_per_file_read 0", "1 entry for 2 files"),
    ],
)
def test_bad_flags_are_refused(line, cause):
    with pytest.raises(InputError, match=cause):
        lower(wemul(line))


VALUES = st.sampled_from(["0", "1", "3", "-1", "a", "a:b", "2:1", "0,1:2-1", "", "{", "1e9", "nan"])
FLAGS = st.sampled_from(SWITCHES).map(lambda name: [f"--{name}"]) | st.tuples(
    st.sampled_from([name for name in OPTIONS if name != "input_dir"]), VALUES
).map(lambda pair: [f"--{pair[0]}", pair[1]])


@settings(max_examples=120)
@given(st.sampled_from(["app", "cr", "dag", "pc"]), st.lists(FLAGS, max_size=5))
def test_any_flags_give_a_workload_or_a_refusal(mode, flags):
    words = ["--subtype", mode, "--write_filenames", "w", *(word for f in flags for word in f)]
    try:
        assert lower(imported("wemul", *words)).ranks >= 1
    except InputError as error:
        assert error.place


def test_a_file_of_one_byte_takes_a_fractional_scale():
    line = "--subtype app --write_filenames a --block_size 1 --segment_count 1"
    assert totals(wemul(line, ranks=1), params={"scale": "2.5"}) == ("mpiio", 1, 0, 2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"--block_size {4 * 10**18}", "does not fit in 64 bits"),
        ("--ranks_per_file_write " + ",".join(map(str, range(0, 3000, 2))), "is longer than"),
    ],
    ids=["size", "team"],
)
def test_what_no_workload_can_hold_is_refused(flags, cause):
    with pytest.raises(InputError, match=f"wemul: .*{cause}"):
        wemul(f"--subtype app --write_filenames a {flags}", ranks=3000)

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kept_runs import run_and_keep, sizes_in

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.features.presets.command import new_workload
from iotwin.generate.ior.arguments import read_command_line, read_script
from iotwin.generate.ior.importing import ior_workload
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.support.errors import InputError

SCRIPT = """Anything before the start is skipped.
IOR START
  API = mpiio   # names and values in any case
  blockSize=64k, transferSize=16k
  useFileView=0
  testFile=/scratch/me/data
  writeFile=1
  keepFile=1
RUN
  writeFile=0
  readFile=1
  keepFile=0
run
  writeFile=1
  api=POSIX
  segmentCount=2
IOR STOP
blockSize=nonsense
"""


def imported(line, ranks=4, **params):
    return import_workload(["ior", *line.split()], ImportOptions(ranks, params, None))


def transfers(plan, rank, direction):
    operations = list_operations(plan, rank)
    return [(o["path"], o["offset"], o["bytes"]) for o in operations if o["operation"] == direction]


def test_offsets_follow_iors_formula():
    plan = lower(imported("-b 8k -t 4k -s 2", 3))
    offsets = [(s * 3 + 1) * 8192 + j * 4096 for s in (0, 1) for j in (0, 1)]
    assert transfers(plan, 1, "write") == [("testFile", offset, 4096) for offset in offsets]


@pytest.mark.parametrize("node_of", [[0, 0, 1, 1, 2, 2], [0, 1, 2, 0, 1, 2]])
@pytest.mark.parametrize("flag", ["-C", "-Z"])
def test_reordered_ranks_read_what_another_rank_wrote(flag, node_of):
    plan = lower(imported(f"-F {flag} -b 4k -t 4k", 6), Binding(node_of=node_of))
    writer = {transfers(plan, rank, "write")[0][0]: rank for rank in range(6)}
    sources = [writer[transfers(plan, rank, "read")[0][0]] for rank in range(6)]
    assert all(source != rank for rank, source in enumerate(sources))
    if flag == "-C":
        assert [node_of[source] for source in sources] == [(node + 1) % 3 for node in node_of]


def test_a_script_carries_settings_and_files_forward(tmp_path):
    (tmp_path / "tests.ior").write_text(SCRIPT)
    workload = import_workload([str(tmp_path / "tests.ior")], ImportOptions(2, {}, None))
    moved = {name: p.bytes_read + p.bytes_written for name, p in lower(workload).phases.items()}
    assert {name: size for name, size in moved.items() if size} == {
        "write-1": 2**17,
        "read-2": 2**17,
        "write-3": 2**18,
        "read-3": 2**18,
    }
    assert sizes_in(run_and_keep(workload, tmp_path / "run")) == {"data": 2**18}


@pytest.mark.parametrize(
    "line",
    [
        "-r -a HDF5 -F -m -i 2 -b 8k -t 4k",
        "-D 5 -O stoneWallingWearOut=1 -a HDF5 -c -s 2 -W -w -r -i 2 -T 1 -b 8k -t 4k",
    ],
)
def test_prepared_and_stonewalled_tests_run_and_verify(line, tmp_path):
    assert sizes_in(run_and_keep(imported(line, 2), tmp_path, verify=True))


def test_a_deadline_cuts_a_long_test_short_and_limits_the_reads(tmp_path):
    workload = new_workload("ior", {"block": "1g", "transfer": "4k", "deadline": "5ms"}, ranks=1)
    assert 0 < sizes_in(run_and_keep(workload, tmp_path))["testFile"] < 2**30


def test_an_io500_line_is_counted_without_walking_its_transfers():
    line = "-w -C -Q 1 -g -G 27 -k -e -t 47008 -b 47008 -s 10000000 -D 300"
    plan = lower(imported(f"{line} -O stoneWallingWearOut=1,stoneWallingStatusFile=x", 1000))
    assert plan.totals["posix"].writes == 10**10


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("-a DFS", "-a DFS"),
        ("-M lots", "-M"),
        ("-a MPIIO --mpiio.useFileView", "useFileView"),
        ("-a MPIIO -V", r"-V \(mpiio.useFileView\)"),
        ("-O minTimeDuration=3", "minTimeDuration"),
        ("-zz -a HDF5", "-z"),
        ("-c", r"\(-c\)"),
        ("-b 1.5g", "-b: '1.5g'"),
        ("-b 3k -t 2k", "multiple"),
        ("-t", "-t needs a value"),
        ("-l zeros", "dataPacketType 'zeros'"),
        ("-o a@b", "-o"),
        ("-C -Z", "-C and -Z"),
        ("-D 5 -C", "stoneWallingWearOut"),
        ("--posix.odirekt", "Did you mean 'posix.odirect'"),
        ("-i -3", "repetitions"),
        ("-f /nonexistent/script", "script"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(line, named):
    with pytest.raises(InputError, match=named):
        imported(line)


def test_sizes_are_binary_whatever_their_spelling():
    assert str(imported("-b 4MB -t4KiB").params["block"]) == "4MiB"
    assert str(imported("-b 4MB -t=4kb").params["transfer"]) == "4KiB"


def test_hints_come_from_iors_hints_file(tmp_path):
    (tmp_path / "hints").write_text("# a comment\nIOR_HINT__MPI__romio_cb_write=enable\r\n")
    workload = imported(f"-a MPIIO --mpiio.hintsFileName={tmp_path}/hints")
    assert workload.files["data"].hints == {"romio_cb_write": "enable"}


@pytest.mark.parametrize(
    "line", ["-b 100m -t 1m", "-b 1m -t 1m -s 100", "-b 10m -t 1m -s 10", "-b 100m -t 100m"]
)
def test_scale_multiplies_the_volume(line):
    plan = lower(imported(line, 1, scale="0.05"))
    assert plan.totals["posix"].bytes_written == 5 * 2**20


VALUES = st.sampled_from(["0", "1", "2", "-1", "8k", "1p", "9" * 19, "HDF5", "{x}", "..", "é", ""])
KEYS = st.sampled_from(
    [
        *("api", "blockSize", "segmentCount", "filePerProc", "testFile", "numTasks", "multiFile"),
        *("reorderTasksRandom", "deadlineForStonewalling", "readFile", "interIODelay", "x"),
    ]
)
FLAGS = st.from_regex(r"-[a-eg-zA-TV-Z]{1,2}", fullmatch=True)


@given(st.lists(FLAGS | VALUES | st.text(max_size=5), max_size=6))
def test_any_command_line_is_imported_or_refused(words):
    try:
        plan = lower(ior_workload(read_command_line(words), "ior", ranks=2))
    except InputError:
        return
    assert plan.totals


@given(st.lists(st.just("RUN") | st.builds("{}={}".format, KEYS, VALUES), max_size=6))
def test_any_script_is_imported_or_refused(lines):
    try:
        tests = read_script("\n".join(["IOR START", *lines]), "script")
        plan = lower(ior_workload(tests, "script", ranks=2))
    except InputError:
        return
    assert plan.totals

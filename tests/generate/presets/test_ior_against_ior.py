"""Our calls against those of the real IOR, as strace sees them."""

import re
import subprocess
from collections import defaultdict
from itertools import chain

import pytest
from peers import as_json, done_by
from support import peer

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.plan.declarations import Binding
from iotwin.running.execution import RunSettings
from iotwin.running.runs import run_workload

pytestmark = pytest.mark.slow

RANKS = 3
CALL = re.compile(r"(\w+)\(\d+<([^>]*)>(.*)\) += (\d+)")
COMMAND_LINES = [
    "",
    "-b 64k -t 16k -s 3 -e",
    "-F -b 96k -t 32k -s 2 -C -e",
    "-w -b 47008 -t 47008 -s 5 -Y",
    "-F -u -m -i 2 -b 8k -t 4k -o DIR/out.dat",
    "-wrg -b32k -t=8k -s 2 -i 2 -k -E",
    "-w -W -r -R -C -Q 2 -G 7 -b 16k -t 8k -s 2",
    "-N 2 -b 16k -t 4k -s 2 -O fsync=1,stoneWallingWearOutIterations=5",
    "-D 30 -O stoneWallingWearOut=1 -C -b 16k -t 4k -s 2",
    "-D 30 -b 4k -t 4k -s 6",
    "-D 30 -F -b 16k -t 4k -s 2 -a MPIIO -c",
    "--posix.odirect -b 64k -t 32k -s 2",
    "-M 1% -l timestamp -b 47008 -t 47008 -s 5",
    "-O memoryPerTask=1m -l offset -a MPIIO --posix.odirect -b 8k -t 4k",
    "-a MPIIO -b 128k -t 32k -s 2 -e",
    "-a MPIIO -c -b 128k -t 64k -s 2",
    "-a MPIIO -F -b 64k -t 32k -s 2 -Y",
    "-a HDF5 -b 64k -t 32k -s 3",
    "-a HDF5 -c -b 64k -t 32k -s 2 -e --hdf5.setAlignment=64k --hdf5.collectiveMetadata",
    "-a HDF5 -F -b 32k -t 8k -s 2",
    "-a HDF5 -b 64k -t 32k --hdf5.chunkSize=4096 --hdf5.noFill",
]
RANDOM_COMMAND_LINES = ["-z -b 64k -t 4k -s 2", "-z -F -b 64k -t 4k -s 2", "-ZZ -b 8k -t 4k"]


def tracer(folder):
    folder.mkdir()
    calls = "trace=read,write,pread64,pwrite64,lseek,fsync"
    return ["sh", "-c", f'exec strace -y -s 0 -e {calls} -o "$0/$PMI_RANK" "$@"', str(folder)]


def calls_by_rank(folder, root):
    """(file, call, offset, size) of each rank, in order."""
    ranks = {}
    for trace in folder.iterdir():
        position, calls = defaultdict(int), []
        for call, path, rest, result in CALL.findall(trace.read_text()):
            if not path.startswith(f"{root}/") or "/." in path.removeprefix(str(root.parent)):
                continue
            name, result = path.removeprefix(f"{root}/"), int(result)
            if call == "lseek":
                position[name] = result
            elif call == "fsync":
                # With -Y, IOR's POSIX back end syncs twice in a row.
                calls += [(name, call, 0, 0)] * (calls[-1:] != [(name, call, 0, 0)])
            else:
                offset = int(rest.split()[-1]) if call[0] == "p" else position[name]
                position[name] = offset + result
                if "write" in call and calls[-1:] == [(name, "read", offset, result)]:
                    calls.pop()  # MPI-IO's data sieving, which IOR's HDF5 memory space provokes.
                calls.append((name, call.removeprefix("p").removesuffix("64"), offset, result))
        ranks[int(trace.name)] = calls
    return [ranks[rank] for rank in sorted(ranks)]


def both(line, tmp_path, script=(), view=lambda ranks: ranks):
    """The `view` of IOR's calls and of ours. DIR stands for a directory of the test's."""
    peer("strace")
    real, ours = tmp_path / "real", tmp_path / "ours"
    real.mkdir()
    ours.mkdir()
    words = line.replace("DIR", str(real)).split()
    if script:
        text = "\n".join(["IOR START", *script, "IOR STOP"])
        (tmp_path / "script").write_text(text.replace("DIR", str(tmp_path)))
        words += ["-f", str(tmp_path / "script")]

    def observe(ior):
        command = [peer("mpiexec"), "-n", str(RANKS), *tracer(tmp_path / "a"), ior, *words]
        subprocess.run(command, cwd=real, check=True, capture_output=True, timeout=200)
        return view(calls_by_rank(tmp_path / "a", real))

    expected = done_by("ior", " ".join([line, *script]), observe)
    workload = import_workload(["ior", *words], ImportOptions(RANKS, {}, None))
    settings = RunSettings({"": ours}, wrap=tracer(tmp_path / "b"), keep=True)
    _, failure = run_workload(workload, Binding(), settings, tmp_path)
    assert failure is None
    (root,) = (entry for entry in ours.iterdir() if entry.is_dir())
    return expected, as_json(view(calls_by_rank(tmp_path / "b", root)))


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_every_rank_makes_iors_calls_in_iors_order(line, tmp_path):
    real, ours = both(line, tmp_path)
    if "HDF5" in line:
        # IOR also probes the file's signature and size, which are no part of the pattern.
        real, ours = (
            [[c for c in calls if c[1] != "read" or c[3] > 4096] for calls in ranks]
            for ranks in (real, ours)
        )
    assert real[0]
    assert ours == real


def test_a_later_test_reads_as_far_as_the_status_file_says(tmp_path):
    write = "writeFile=1,deadlineForStonewalling=30,stoneWallingWearOut=1"
    read = "writeFile=0,readFile=1,stoneWallingWearOutIterations=0"
    status = "stoneWallingStatusFile=DIR/status,stoneWallingWearOutIterations=3"
    real, ours = both("-F -k", tmp_path, [write, status, "RUN", read, "RUN"])
    assert [call[1] for call in real[0]] == ["write"] * 3 + ["read"] * 3
    assert ours == real


def test_random_reads_draw_whole_blocks_from_all_that_was_written(tmp_path):
    def blocks_drawn(ranks):
        return [(len(c), sorted(set(zip(c[1::2], c[2::2], strict=True)))) for c in ranks]

    write = "writeFile=1,blockSize=64k,transferSize=64k"
    read = "writeFile=0,readFile=1,randomOffset=2,blockSize=8k,transferSize=4k,segmentCount=200"
    real, ours = both("-F -k", tmp_path, [write, "RUN", read, "RUN"], blocks_drawn)
    assert [(calls, len(blocks)) for calls, blocks in ours] == [(401, 8)] * RANKS
    assert ours == real


@pytest.mark.parametrize("line", RANDOM_COMMAND_LINES)
def test_random_orders_cover_the_same_transfers(line, tmp_path):
    real, ours = both(line, tmp_path, view=lambda ranks: sorted(chain(*ranks)))
    assert real
    assert ours == real

"""Our calls against those of the real IOR, as strace sees them."""

import re
import subprocess
from collections import defaultdict

import pytest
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
    return ranks


def both(line, tmp_path):
    real, ours = tmp_path / "real", tmp_path / "ours"
    real.mkdir()
    ours.mkdir()
    words = line.replace("DIR", str(real)).split()
    command = [peer("mpiexec"), "-n", str(RANKS), *tracer(tmp_path / "a"), peer("ior"), *words]
    subprocess.run(command, cwd=real, check=True, capture_output=True, timeout=200)
    workload = import_workload(["ior", *words], ImportOptions(RANKS, {}, None))
    settings = RunSettings({"": ours}, wrap=tracer(tmp_path / "b"), keep=True)
    _, failure = run_workload(workload, Binding(), settings, tmp_path)
    assert failure is None
    (root,) = (entry for entry in ours.iterdir() if entry.is_dir())
    return calls_by_rank(tmp_path / "a", real), calls_by_rank(tmp_path / "b", root)


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_every_rank_makes_iors_calls_in_iors_order(line, tmp_path):
    peer("strace")
    real, ours = both(line, tmp_path)
    if "HDF5" in line:
        # IOR also probes the file's signature and size, which are no part of the pattern.
        real, ours = (
            {rank: [c for c in calls if c[1] != "read" or c[3] > 4096] for rank, calls in t.items()}
            for t in (real, ours)
        )
    assert real[0]
    assert ours == real


def script(tmp_path, *tests):
    (tmp_path / "script").write_text("\n".join(["IOR START", *tests, "IOR STOP"]))
    return f"-F -k -f {tmp_path}/script"


def test_a_later_test_reads_as_far_as_the_status_file_says(tmp_path):
    peer("strace")
    write = "writeFile=1,deadlineForStonewalling=30,stoneWallingWearOut=1"
    read = "writeFile=0,readFile=1,stoneWallingWearOutIterations=0"
    status = f"stoneWallingStatusFile={tmp_path}/status,stoneWallingWearOutIterations=3"
    real, ours = both(script(tmp_path, write, status, "RUN", read, "RUN"), tmp_path)
    assert [call[1] for call in real[0]] == ["write"] * 3 + ["read"] * 3
    assert ours == real


def test_random_reads_draw_whole_blocks_from_all_that_was_written(tmp_path):
    peer("strace")
    write = "writeFile=1,blockSize=64k,transferSize=64k"
    read = "writeFile=0,readFile=1,randomOffset=2,blockSize=8k,transferSize=4k,segmentCount=200"
    real, ours = both(script(tmp_path, write, "RUN", read, "RUN"), tmp_path)
    for rank in range(RANKS):
        assert len(ours[rank]) == len(real[rank]) == 401
        pairs = [set(zip(c[rank][1::2], c[rank][2::2], strict=True)) for c in (real, ours)]
        assert pairs[0] <= pairs[1]
        assert len(pairs[1]) == 8


@pytest.mark.parametrize("line", RANDOM_COMMAND_LINES)
def test_random_orders_cover_the_same_transfers(line, tmp_path):
    peer("strace")
    real, ours = (
        sorted(call for calls in ranks.values() for call in calls) for ranks in both(line, tmp_path)
    )
    assert real
    assert ours == real

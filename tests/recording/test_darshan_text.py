"""The text of darshan-parser and darshan-dxt-parser reads like the log that it was printed from."""

import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from peers import STORED, done_by
from support import ROOT, peer
from twins import DEMO_LOG, public_path

from iotwin.features.diagnose.job import diagnose_recording
from iotwin.recording.readers.darshan import read_log
from iotwin.recording.reading import find_recordings, read_recording
from iotwin.support.errors import InputError

PARSERS = ("darshan-parser", "darshan-dxt-parser")
LOG = ROOT / "tests" / "fixtures" / "darshan" / "idle-rank.darshan"
TEXT, DXT = (LOG.with_suffix(ending).read_text() for ending in (".txt", ".dxt.txt"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "job.txt"

    def save(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return save


def facts(path):
    recording = read_recording(path, single_calls=True)
    totals = {layer: recording.usage.at(layer).totals() for layer in recording.layers}
    findings = [finding.title for finding in diagnose_recording(recording).findings]
    return recording.job.ranks, totals, findings, recording.missed, recording.files.layouts


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text + DXT,
        lambda text: DXT + text,
        lambda text: "$ darshan-parser job.darshan\n" + text.expandtabs().replace("\n", "\r\n"),
        lambda text: re.sub(r"(?m)^(# (exe|uid|jobid|start_time|end_time)):.*", r"\1: ███", text),
        lambda text: re.sub(r"(?m)\t/my/job.*|^# mount.*\n", "", text),
        lambda text: text.replace("6727754743924691443", "FILE1").replace("/my/job", "<a secret>"),
    ],
    ids=["plain", "joined", "traces first", "pasted", "no job", "no names", "no ids"],
)
def test_text_gives_the_logs_totals_and_findings(saved, change):
    assert facts(saved(change(TEXT))) == facts(LOG)


@pytest.mark.parametrize("redacted", ["", "[id removed]"])
def test_a_record_without_its_id_is_refused(saved, redacted):
    text = re.sub(r"(?m)^(STDIO\s+-?\d+\s+)\d+", rf"\g<1>{redacted}", TEXT)
    with pytest.raises(InputError, match="line cannot be read"):
        read_log(saved(text))


def test_the_text_of_every_layer_reads_like_its_log(saved):
    log = STORED / "hdf5-collective-dxt.darshan"

    def printed(tool):
        return subprocess.check_output([tool, log], text=True, timeout=60, env={"TZ": "UTC"})

    text = "".join(done_by(tool, log.name, printed) for tool in PARSERS)
    assert facts(saved(text)) == facts(log)


# darshan-parser misprints three times of old big-endian logs, so none of those is here.
@pytest.mark.slow
@pytest.mark.parametrize("name", [None, "sample-goodost", "ior_hdf5_example", "x86_64-3.1.5"])
def test_the_real_tools(saved, name):
    log = public_path(name) if name else DEMO_LOG
    tools = map(peer, PARSERS)
    text = "".join(subprocess.check_output([tool, log], text=True, timeout=60) for tool in tools)
    assert facts(saved(text)) == facts(log)


def test_traces_alone_give_the_transfers_and_say_what_they_lack(saved):
    recording = read_recording(saved(DXT, "utf-16"), single_calls=True)
    assert recording.driven.write.bytes.tolist() == [2**20]
    assert recording.timed("posix", "write").bytes.tolist() == [2**20]
    assert "stdio" not in recording.layers
    assert "only DXT" in recording.missed.mended[0]


def test_a_partial_module_stays_partial(saved):
    warned = TEXT + "# *WARNING*: The STDIO module contains incomplete data!\n"
    assert read_log(saved(warned)).partial == ("STDIO",)


@given(st.integers(0, TEXT.rindex("STDIO_F_VARIANCE_RANK_BYTES")))
def test_a_text_that_is_cut_short_is_refused(saved, length):
    with pytest.raises(InputError):
        read_log(saved(TEXT[:length]))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TEXT.replace("POSIX_WRITES\t1", "POSIX_WRITES\tX"), r"job.txt:\d+: .*no number"),
        (TEXT.replace("POSIX_WRITES\t1", "POSIX_WRITES\t2"), "contradicts"),
        (TEXT.replace("POSIX_OPENS", "posix_opens"), "job.txt:30: .*cannot be read"),
        (re.sub(r".*POSIX_OPENS.*\n", "", TEXT), "lacks counters"),
        (TEXT.replace("nprocs: 2", "nprocs: X"), "nprocs"),
        (TEXT + TEXT.replace("nprocs: 2", "nprocs: 3"), "second log"),
        (TEXT + TEXT, "second log"),
        (DXT.replace("write_count: 1", "write_count: 2"), "not as many calls"),
    ],
    ids=["word", "count", "name", "gone", "ranks", "two logs", "twice", "trace"],
)
def test_refusals(saved, text, said):
    with pytest.raises(InputError, match=said):
        read_log(saved(text))


def test_a_logs_forms_count_once(tmp_path):
    log, text, traces, other = (
        tmp_path / name for name in ("a.darshan", "a.txt", "a.dxt", "b.txt")
    )
    shutil.copy(LOG, log)
    text.write_text(TEXT)
    traces.write_text(DXT)
    other.write_text(TEXT.replace("jobid: ", "jobid: 1"))
    assert find_recordings([tmp_path]) == [log, other]
    with pytest.raises(InputError, match="same log"):
        find_recordings([text, traces])

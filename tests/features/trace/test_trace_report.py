"""Reports on traces, and their exports."""

import gzip
import json

import polars as pl
import pytest
from support import iotwin_json
from tracing_support import run_script, trace_events, trace_twin

from iotwin.features.compare.command import compare
from iotwin.features.report.command import report_page
from iotwin.page.html import render_html
from iotwin.page.report_kinds import ReportOptions
from iotwin.support.errors import InputError

HABITS = """
with h5py.File('a.h5', 'w') as f:
    tiny = f.create_dataset('<b>tiny', (1200,), 'f8')
    for n in range(1200): tiny[n] = n
    across = f.create_dataset('across', (32, 2048), 'f4', chunks=(32, 64))
    along = f.create_dataset('along', (32, 2050), 'f4', chunks=(1, 1024))
    for n in range(32): across[n] = [1] * 2048; along[n] = [1] * 2050
    for n in range(25): f['<b>tiny']"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    run_script(HABITS, folder, name="summary", level="summary")
    run_script(HABITS, folder)
    run_script("h5py.File('a.h5')['along'][:2]", folder)
    return folder


def data_of(*inputs, **options):
    return report_page(inputs, ReportOptions(**options)).data


def test_json_of_the_command(folder):
    report = iotwin_json("report", folder / "trace")
    writes = report["operations"]["dataset_write"]
    assert (writes["count"], writes["bytes"]) == (1264, 9600 + 32 * 4 * (2048 + 2050))
    along = next(found for found in report["objects"] if found["name"] == "/along")
    assert along["file"] == str(folder / "a.h5")
    assert (along["bytes_read"], along["bytes_written"]) == (2 * 8200, 32 * 8200)

    seconds = trace_events(folder / "trace").filter(operation="dataset_write")["seconds"]
    assert writes["seconds"] == pytest.approx(seconds.sum())
    assert writes["median"] == pytest.approx(seconds.quantile(0.5, "lower"), rel=0.017)


def test_findings_name_the_objects_at_fault_and_no_others(folder):
    found = {
        finding["kind"]: (finding["calls"], [name.split(":")[-1] for name in finding["objects"]])
        for finding in data_of(folder / "trace")["findings"]
    }
    assert found == {
        "tiny_accesses": (1200, ["/<b>tiny"]),
        "chunk_misaligned": (32, ["/across"]),
        "repeated_opens": (25, ["/<b>tiny"]),
    }


def test_a_slow_rank_is_named(tmp_path):
    script = """
import io, time
class Slow(io.BytesIO):
    def write(self, data):
        time.sleep(0.3 * (len(data) == 800000 and os.environ['PMI_RANK'] == '1'))
        return super().write(data)
with h5py.File(Slow(), 'w') as f: f['x'] = np.zeros(100000)"""
    for rank in "012":
        run_script(script, tmp_path, PMI_RANK=rank)
    (finding,) = data_of(tmp_path / "trace")["findings"]
    assert finding["kind"] == "stragglers" and finding["evidence"].startswith("Rank 1 on")


def test_summaries_have_the_same_totals_in_less_space(folder):
    summary, events = data_of(folder / "summary", folder / "trace")["traces"]
    for field in ("writes", "bytes_written", "write_histogram"):
        assert summary["totals"]["hdf5"][field] == events["totals"]["hdf5"][field]
    assert summary["operations"]["dataset_write"]["median"] is None
    assert summary["tracer"]["bytes"] * 10 < events["tracer"]["bytes"]
    with pytest.raises(InputError, match="needs every event"):
        trace_twin(folder / "summary")


@pytest.mark.parametrize("names", [["trace"], ["summary"], ["trace", "summary"]])
def test_pages_keep_names_as_text(folder, names):
    html = render_html(report_page([folder / name for name in names], ReportOptions()))
    assert "<svg" in html and "<b>tiny" not in html
    assert len(names) > 1 or "&lt;b&gt;tiny" in html


def test_exports(folder, tmp_path):
    paths = [tmp_path / name for name in ("e.parquet", "p.json.gz", "l.prov.json")]
    report = data_of(folder / "trace", export=paths)
    assert pl.read_parquet(paths[0]).equals(trace_events(folder / "trace"))

    slices = json.loads(gzip.decompress(paths[1].read_bytes()))["traceEvents"]
    assert sum(event["ph"] == "X" for event in slices) == report["events"]

    lineage = json.loads(paths[2].read_text())
    writer, reader = lineage["activity"]
    (along,) = (
        key for key, entity in lineage["entity"].items() if entity["prov:label"] == "/along"
    )
    for relation, activity in (("wasGeneratedBy", writer), ("used", reader)):
        found = [
            r["prov:activity"] for r in lineage[relation].values() if r["prov:entity"] == along
        ]
        assert found == [activity]
    assert sorted(tmp_path.iterdir()) == sorted(paths)


@pytest.mark.parametrize(
    ("names", "export", "cause"),
    [
        (["trace"], "e.csv", "picks no format"),
        (["summary"], "p.json", "needs every event"),
        (["trace", "summary"], "e.parquet", "one trace at a time"),
    ],
)
def test_refused_exports(folder, tmp_path, names, export, cause):
    with pytest.raises(InputError, match=cause):
        data_of(*(folder / name for name in names), export=[tmp_path / export])


RESIZES = """
with h5py.File('a.h5', 'w') as f:
    for name in ('grown', 'shrunk', 'later', 'anew'):
        f.create_dataset(name, (2, 4), 'i2', maxshape=(None, 4))
    f['grown'].resize(9, axis=0); f['grown'][8] = 1
    f['shrunk'].resize(9, axis=0); f['shrunk'].resize(5, axis=0)
    f['anew'].resize(9, axis=0); del f['anew']
    f.create_dataset('anew', (2, 4), 'i2', maxshape=(None, 4))"""


@pytest.mark.parametrize(
    ("level", "grown", "shrunk", "later", "text"),
    [("events", [9, 4], [5, 4], [7, 4], "i16 9×4"), ("summary", None, None, None, "i16 (resized)")],
)
def test_a_dataset_has_its_last_shape(tmp_path, level, grown, shrunk, later, text):
    run_script(RESIZES, tmp_path, level=level)
    run_script("with h5py.File('a.h5', 'a') as f: f['later'].resize(7, 0)", tmp_path, level=level)
    page = report_page([tmp_path / "trace"], ReportOptions())
    shapes = {one["name"]: one["shape"] for one in page.data["objects"] if one["kind"] == "dataset"}
    assert shapes == {"/grown": grown, "/shrunk": shrunk, "/later": later, "/anew": [2, 4]}
    assert text in render_html(page)


def test_a_trace_matches_its_twin_also_in_files_that_are_only_opened(tmp_path):
    script = """
with h5py.File('a.h5', 'w') as f: f['x'] = [1, 2]
h5py.File('empty.h5', 'w').close()"""
    run_script(script, tmp_path)
    comparison = compare(tmp_path / "trace", trace_twin(tmp_path / "trace"))
    assert comparison.having("differs") == []

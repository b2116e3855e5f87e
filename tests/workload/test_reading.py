import json
import time

import jsonschema
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import EXAMPLES, FIXTURES, workload

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.support.yaml_text import format_yaml, parse_yaml
from iotwin.workload.file import format_workload, parse_workload, read_workload, workload_schema
from iotwin.workload.parsing import parse, parse_template

HEAD = "ranks: 2\nparams: {size: 4k}\nfiles: {out: {path: 'f{i}'}}\nsteps:\n"
SAMPLES = sorted(EXAMPLES.glob("*.yaml"))


@pytest.mark.parametrize(
    ("steps", "line", "words"),
    [
        ("- opne: out", 5, "Did you mean 'open'"),
        ("- open: otu\n  do: []", 5, "Did you mean 'out'"),
        ("- open: out\n  do:\n  - write: sise", 7, "Did you mean 'size'"),
        ("- open: out\n  do:\n  - write: {bytes: 1, strat: 0}", 7, "Did you mean 'start'"),
        ("- open: out\n  do:\n  - write: {bytes: 1, order: shufled}", 7, "'shuffled'"),
        ("- barrier: all\n- compute: 5", 6, "no unit of time"),
        ("- compute: 5m", 5, "no unit of time"),
        ("- open: out\n  do: [write: 2s]", 6, "is a duration"),
        ("- open: out\n  do: [write: size/2]", 6, "divide with //"),
        ("- open: out\n  do: [write: 0.5]", 6, "not a whole number"),
        ("- compute: 1h + 5m", 5, "durations are mixed"),
        ("- compute: max(1s, 2)", 5, "durations are mixed"),
        ("- compute: 1s if rank else 2", 5, "durations are mixed"),
        ("- compute: 1s * 1s", 5, "two durations are multiplied"),
        ("- barrier: all\ntables: {gap: [1s, 2]}", 6, "durations are mixed"),
        ("- barrier: all\ntables: {gap: 1s 5m}", 6, "durations are mixed"),
        ("- barrier: all\ntables: {t: [4,096]}", 6, "'4,096' would be read as two"),
        ("- barrier: all\ntables: {t: '1 4,096'}", 6, "'4,096' would be read as two"),
        ("- write: 1", 5, "no file is open"),
        ("- {compute: 1s, barrier: all}", 5, "list them under 'do'"),
        ("- compute:", 5, "has no value"),
        ("- open: out\n  do:\n  - write:\n      bytes: 1\n      start:", 9, "'start' has no value"),
        ("- {open: out[rank]}", 5, "quote"),
        ("- for: {k: 2}\n  if: k\n  barrier: all", 6, "move them into 'do'"),
        ("- phase: a\n  do: [{phase: b, barrier: all}]", 6, "inside phase 'a'"),
        ("- barrier: all\n  barrier: all", 6, "appears twice"),
        ("- let: {rank: 1}", 5, "built-in"),
        ("- open: out\n  do: [write: {bytes: 1, collective: true}]", 6, "needs api mpiio"),
    ],
)
def test_errors_name_line_and_remedy(steps, line, words):
    with pytest.raises(InputError) as caught:
        lower(workload(HEAD + steps))
    assert caught.value.place == f"test.yaml:{line}"
    assert words in str(caught.value)


def test_misspelt_key_of_a_family_called_like_a_key():
    with pytest.raises(InputError, match="Did you mean 'origin'"):
        workload("ranks: 1\nfiles: {place: {path: f, orgin: prepared}}\nsteps: []")


def test_parameters_take_units_and_fractions():
    text = "ranks: 1\nparams: {scale: 1, size: 1000*scale}\nfiles: {f: {path: f}}\n"
    scaled = workload(text + "steps: [{open: f, do: [write: size, write: scale*7*0.5]}]")
    assert lower(scaled, Binding(params={"scale": "0.3"})).totals["posix"].bytes_written == 301
    assert lower(scaled, Binding(params={"size": "1 KiB"})).totals["posix"].bytes_written == 1027
    with pytest.raises(InputError, match="Did you mean 'scale'"):
        lower(scaled, Binding(params={"scael": "2"}))


def test_a_product_of_fractions_stays_a_fraction():
    text = "ranks: 1\nparams: {a: 0.5, b: a*0.5}\nfiles: {f: {path: f}}\n"
    assert lower(workload(text + "steps: [{open: f, do: [write: 100*b]}]")).disk_bytes == 25


def test_zero_needs_no_unit_among_durations():
    text = "ranks: 1\ntables: {a: [0, 1s], b: 0 2s}\n"
    steps = "steps: [compute: 'max(0, a[1] + b[1]) if rank == 0 else 0']"
    assert lower(workload(text + steps)).compute_seconds == 3


def test_a_log_or_a_directory_is_named_for_what_it_is(tmp_path):
    (tmp_path / "job.darshan").write_bytes(bytes(99))
    with pytest.raises(InputError, match="iotwin replicate"):
        load_workload(tmp_path / "job.darshan")
    with pytest.raises(InputError, match="is a directory"):
        read_workload(tmp_path)


def test_a_quoted_version_is_a_version():
    assert parse_workload('iotwin: "1"\nranks: 1\nsteps: []').iotwin == 1


def test_newer_format_is_refused_by_name():
    with pytest.raises(InputError, match="format 2 is newer"):
        parse_workload("iotwin: 2\nsomething: new")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    text = "# Größe\n" + (EXAMPLES / "bursts.yaml").read_text()
    (tmp_path / "w.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_workload(tmp_path / "w.yaml").to_dict() == parse_workload(text).to_dict()


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_examples_follow_the_schema_and_read_back(path):
    jsonschema.validate(parse_yaml(path.read_text(), "")[0], workload_schema())
    original = read_workload(path)
    assert parse_workload(format_workload(original)).to_dict() == original.to_dict()


def test_schema_rejects_unknown_keys():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"iotwin": 1, "ranks": 1, "steps": [{"opne": "f"}]}, workload_schema())


def test_format_1_still_opens():
    plan = lower(read_workload(FIXTURES / "workload-v1.yaml"))
    expected = json.loads((FIXTURES / "workload-v1.json").read_text())
    assert {layer: vars(totals) for layer, totals in plan.totals.items()} == expected


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ALIAS_BOMB, "aliases expand"),
        ("a: &a [*a]", "unknown alias"),
        ("a: " + "[" * 100_000, "nested more than"),
        (HEAD + "- compute: " + "(" * 5000 + "1s" + ")" * 4000, "levels of operators"),
        (HEAD + "- compute: " + "1s+" * 2000 + "1s", "levels of operators"),
        (HEAD + "- {for: {k: 1e15}, compute: k*1s}", "distinct iterations"),
        (HEAD + "- {for: {k: 1e17}, open: out, do: [write: 1]}", "beyond any real job"),
        (HEAD + "- {for: {k: -5}, barrier: all}", "at least 0"),
        ("ranks: 1e12\nsteps: []", "more than the limit"),
        ("ranks: 1\ntables: {t: 1*1e12}\nsteps: []", "longer than the limit"),
    ],
    ids=range(10),
)
def test_absurd_input_is_refused_without_work(text, words):
    began = time.process_time()
    with pytest.raises(InputError, match=words):
        lower(workload(text))
    assert time.process_time() - began < 30


TOKENS = st.sampled_from(
    [*"()[],+-*%<>.{}:_ ", "//", "==", "if", "else", "not", "1", "2.5", "k", "s", "e9", "min"]
)


@settings(max_examples=400)
@given(st.one_of(st.lists(TOKENS, max_size=12).map("".join), st.text(max_size=12)))
@example("1_.5")
def test_expression_parser_raises_only_its_own_error(text):
    for read in (parse, parse_template):
        try:
            assert read(text) is not None
        except InputError as error:
            assert error.cause


@settings(max_examples=250)
@given(st.data())
def test_damaged_workloads_raise_only_our_own_error(data):
    text = data.draw(st.sampled_from([p for p in SAMPLES if p.stem != "unequal-files"])).read_text()
    at = data.draw(st.integers(0, len(text)))
    patch = data.draw(
        st.one_of(TOKENS, st.sampled_from(["\n", "0", "~", "&a", "*a", "\t", '"', "[]"]))
    )
    try:
        assert lower(parse_workload(text[:at] + patch + text[at + data.draw(st.integers(0, 9)) :]))
    except InputError as error:
        assert error.place


@given(
    st.lists(st.one_of(st.text(), st.sampled_from(["true", "1", "01", "1.0", "null", "No", ""])))
)
@example(["a\u00a0b"])
def test_any_text_survives_yaml(texts):
    assert parse_yaml(format_yaml({"names": texts}), "")[0] == {"names": texts}

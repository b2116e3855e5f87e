import pytest
from hypothesis import given
from hypothesis import strategies as st

from iotwin.support.errors import InputError
from iotwin.support.units import duration_literal, parse_seconds, parse_size, size_literal
from iotwin.workload.tables import columns_text, parse_table_text, table_text


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4096", 4096),
        ("4k", 4096),
        ("4 KiB", 4096),
        ("1m", 2**20),
        ("1MB", 10**6),
        ("1.5GB", 1_500_000_000),
        ("10gb", 10**10),
        ("4kib", 4096),
        ("512b", 512),
        ("1_000", 1000),
        ("1e6", 10**6),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    "text", ["banana", "-5", "1.5", "4 parsecs", "2s", "", "9999999p", "1,024"]
)
def test_bad_sizes_are_refused(text):
    with pytest.raises(InputError):
        parse_size(text)


@pytest.mark.parametrize("text", ["10Gb", "100 Mb", "4Kb", "1Gib"])
def test_what_could_be_bits_is_refused(text):
    with pytest.raises(InputError, match="bits or bytes"):
        parse_size(text)


def test_m_is_never_taken_for_minutes():
    assert parse_seconds("2min") == 120
    with pytest.raises(InputError, match="Minutes are 'min'"):
        parse_seconds("2m")


@given(st.integers(0, 2**62), st.integers(0, 10**11))
def test_literals_read_back(size, microseconds):
    assert parse_size(size_literal(size)) == size
    assert round(parse_seconds(duration_literal(microseconds / 1e6)) * 1e6) == microseconds


def expand(runs):
    return [
        value for value, count in zip(runs.values, runs.repeats, strict=True) for _ in range(count)
    ]


@given(st.lists(st.sampled_from([0, 1, -7, 2**63 - 1]), max_size=200))
def test_block_tables_read_back(values):
    assert expand(parse_table_text(table_text(values))[""]) == values
    columns = parse_table_text(columns_text({"a": values, "b": values[::-1]}))
    assert (expand(columns["a"]), expand(columns["b"])) == (values, values[::-1])


def test_groups_repeat_rise_and_nest():
    runs = parse_table_text("7 ((0*2 1)*2+10,\n-5)*2-1 # (")[""]
    assert expand(runs) == [7, 0, 0, 1, 10, 10, 11, -5, -1, -1, 0, 9, 9, 10, -6]
    runs = parse_table_text("((7*2 0)*2+(4*2 0))*2+((1*2 -1)*2) 3")[""]
    assert expand(runs) == [7, 7, 0, 11, 11, 0, 8, 8, -1, 12, 12, -1, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(1 2", "never closed"),
        ("(1)*2\n3)*2", "line 2"),
        ("(1 2)", "does not fit"),
        ("()*2", "does not fit"),
        ("(1 2)*2+(1)", "does not fit"),
        ("(1 2)*2+(1 2", "never closed"),
        ("(1)*0", "does not fit"),
        ("(4KiB)*2", "'4KiB' does not fit"),
        ("((1 2)*2000)*2000", "over 2,000,000"),
        (f"(1)*3+{2**62}", "64 bits"),
    ],
)
def test_bad_groups_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_table_text(text)

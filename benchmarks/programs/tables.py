"""Judges and prints what benchmarks/fidelity.py measured."""

from statistics import mean, median

from bed.priced import Counts

TOLERANCE, SPARE_REQUESTS = 0.05, 12
_FAR_OFF = 0.2
_ERRORS = {
    "error": "twin, over the whole launch,",
    "covered_error": "twin, in the span that a log covers,",
    "naive_error": "naive guess",
}


def _medians(rows):
    return {name: median(row[name] for row in rows) for name in rows[0]}


def _quantities(launches):
    return _medians([Counts(**launch["counts"]).quantities() for launch in launches])


def _seconds(launches, span="seconds"):
    return median(launch[span] for launch in launches)


def agree(quantity, program, twin):
    spare = 0 if quantity == "bytes" else SPARE_REQUESTS
    return abs(twin - program) <= max(TOLERANCE * program, spare)


def judge(program, twin, free, bytes_per_second, *, from_log=True):
    """Each of the first three is a list of launches; `free` is the program's on free storage."""
    seconds = _seconds(program)
    transfer = _quantities(free)["bytes"] / bytes_per_second if bytes_per_second else 0
    row = {
        "program_seconds": seconds,
        "twin_seconds": _seconds(twin),
        "error": _seconds(twin) / seconds - 1,
        "naive_error": (_seconds(free) + transfer) / seconds - 1,
    }
    # The twin of a recording plays the program's start too, within its own span.
    if from_log:
        row["covered_error"] = _seconds(twin, "covered") / _seconds(program, "covered") - 1
    if program[0]["counts"]:
        ours, theirs = _quantities(program), _quantities(twin)
        row["quantities"] = {name: [ours[name], theirs[name]] for name in ours}
        row["differing"] = [name for name in ours if not agree(name, ours[name], theirs[name])]
    return row


def _errors(row):
    covered = f"covered {row['covered_error']:+6.1%}, " if "covered_error" in row else ""
    return f"{row['error']:+7.1%} ({covered}naive {row['naive_error']:+6.1%})"


def print_row(storage, row, timed):
    cells = [f"    {storage:8}"]
    if timed:
        cells.append(f"{row['program_seconds']:5.2f} s /{row['twin_seconds']:6.2f} s")
        cells.append(_errors(row))
    for name, (program, twin) in row.get("quantities", {}).items():
        verdict = "FAIL" if name in row["differing"] else "ok"
        cells.append(f"{name} {program:,.0f}/{twin:,.0f} {verdict}")
    print("  ".join(cells))


def print_requests(columns):
    """`columns` maps a heading to launches."""
    counts = [_medians([launch["counts"] for launch in column]) for column in columns.values()]
    print(f"    {'':14}", *(f"{heading:>12}" for heading in columns))
    for name in Counts._fields:
        if any(column[name] for column in counts):
            print(f"    {name:14}", *(f"{column[name]:12,.0f}" for column in counts))


def print_summary(rows, timed):
    for kind in dict.fromkeys(row["kind"] for row in rows):
        own = [row for row in rows if row["kind"] == kind]
        programs = {row["program"] for row in own}
        if counted := {row["program"] for row in own if "differing" in row}:
            passed = counted - {row["program"] for row in own if row.get("differing")}
            print(f"{kind}: the five quantities hold for {len(passed)} of {len(counted)} programs")
        if not timed:
            continue
        for key in filter(own[0].__contains__, _ERRORS):
            worst = max(own, key=lambda row: abs(row[key]))
            print(
                f"{kind}: {_ERRORS[key]} off by"
                f" {mean(abs(row[key]) for row in own):.1%} on average and"
                f" {abs(worst[key]):.1%} at worst ({worst['program']} on {worst['storage']}),"
                f" over {len(own)} rows of {len(programs)} programs"
            )
        for row in (row for row in own if abs(row["error"]) > _FAR_OFF):
            lacks = (
                ", ".join(dict.fromkeys(lack["kind"] for lack in row["lacks"] or ())) or "NOTHING"
            )
            print(f"  {row['program']} on {row['storage']}: {_errors(row)}; lacks {lacks}")

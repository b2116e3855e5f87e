"""What a run's report says of its accelerators."""

from collections.abc import Mapping

from iotwin.page.blocks import Section, Table, Toned
from iotwin.page.words import listed, per_second, with_error
from iotwin.running.results.stored import Results
from iotwin.running.results.training import PassSummary
from iotwin.support.units import counted

HEADLINES = ("Accelerator utilisation", "Samples")
UNOFFICIAL = "Utilisation follows MLPerf Storage's definition. This is no official MLPerf result."
_ENOUGH_STEPS = 500


def training_cells(one: PassSummary) -> dict[str, str]:
    busy = with_error(one.utilisation, one.utilisation_standard_error, "{:.1%}".format)
    rate = with_error(one.samples_per_second, one.samples_per_second_standard_error, per_second)
    return dict(zip(HEADLINES, (busy, rate), strict=True))


def training_sections(passes: Mapping[str, PassSummary]) -> list[Section]:
    if "train" not in passes:
        return []
    train = passes["train"]
    outcome = "at least" if train.is_fed else "less than"
    verdict = f"The accelerators were busy for {outcome} the {train.floor * 100:g}% that is asked."
    columns = {
        name: training_cells(one)
        | {"By epoch": listed([f"{busy:.0%}" for busy in one.utilisation_by_epoch], 5)}
        | {"Share of the whole run": f"{one.share_of_run:.1%}"}
        for name, one in passes.items()
    }
    toned = Toned(verdict, "good" if train.is_fed else "bad")
    return [Section("Training", [toned, Table.side_by_side(columns), UNOFFICIAL])]


def training_cautions(results: Results, passes: Mapping[str, PassSummary]) -> list[str]:
    cautions = []
    if "train" in passes and (steps := passes["train"].steps) < _ENOUGH_STEPS:
        cautions.append(
            f"An epoch has {counted(steps, 'step')}, where MLPerf Storage asks for "
            f"{_ENOUGH_STEPS}. What is read ahead in the first step costs nothing, so short "
            "epochs flatter utilisation."
        )
    if passes and (scale := results.manifest.time_scale) != 1:
        cautions.append(f"Utilisation is that of accelerators that take {scale:g} times as long.")
    return cautions

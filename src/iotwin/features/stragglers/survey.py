"""Everything that Xie et al. derive from synchronised bursts, for one set of measures."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from iotwin.features.stragglers import locality, settings, sharing, through_time
from iotwin.features.stragglers.peak import Peak, estimate_peak, target_bursts
from iotwin.running.machine_map import MachineMap
from iotwin.running.results import bandwidth
from iotwin.running.results.grouped import Floats
from iotwin.running.results.verdicts import judge_components
from iotwin.support.spreadsheet_dates import FIRST_YEAR

GAINS = ("gain_one", "gain_two", "gain_all")


@dataclass(frozen=True)
class Survey:
    """Results are computed when first asked for.

    A study also has bursts that are no pair measures, as to striped files. It gives all of its
    `instances` (run, instance, setting, nodes, targets, bytes, seconds, bytes_per_second) and
    their `ranks`, and apart from them its `reads` (setting, bytes_per_second).
    """

    pairs: pl.DataFrame
    machine: MachineMap | None = None
    instances: pl.DataFrame | None = None
    ranks: pl.DataFrame | None = None
    reads: pl.DataFrame | None = None

    @cached_property
    def scored(self) -> pl.DataFrame:
        scored = bandwidth.pair_scores(self.pairs)
        if self.machine is not None and self.machine.targets["server"].count():
            servers = dict(self.machine.targets.select("target", "server").rows())
            mapped = pl.col("target").replace_strict(servers, default=None, return_dtype=pl.String)
            scored = scored.with_columns(server=pl.coalesce(mapped, pl.col("^server$")))
        if "server" in scored.columns and not scored["server"].count():
            return scored.drop("server")
        return scored

    @cached_property
    def components(self) -> dict[str, pl.DataFrame]:
        return judge_components(self.scored)

    @cached_property
    def estimated_peak(self) -> Peak | None:
        """None if the map gives the peak."""
        if self.machine is not None and self.machine.targets["peak"].count():
            return None
        bursts = target_bursts(self.scored)
        if self.instances is not None:
            single = self.instances.filter(pl.col("targets") == 1).with_columns(unsynced=False)
            bursts = pl.concat([bursts, single.select(bursts.columns)], how="vertical_relaxed")
        return estimate_peak(bursts)

    @cached_property
    def peak(self) -> float | None:
        """Of one target, in bytes per second."""
        if self.machine is not None and self.machine.targets["peak"].count():
            return float(self.machine.targets["peak"].drop_nulls().to_numpy().mean())
        return self.estimated_peak.bytes_per_second if self.estimated_peak else None

    def _effective(self) -> pl.Expr:
        return bandwidth.effective(self.peak) if self.peak else pl.lit(None, pl.Float64)

    @cached_property
    def pair_instances(self) -> pl.DataFrame:
        found = bandwidth.instance_bandwidths(self.scored)
        if "servers" not in found.columns:
            found = found.with_columns(servers=pl.lit(None, pl.UInt32))
        return found

    @cached_property
    def bursts(self) -> pl.DataFrame:
        found = self.pair_instances
        if self.instances is not None:
            servers = found.group_by("run", "instance").agg(pl.col("servers").max())
            found = self.instances.join(
                servers, on=["run", "instance"], how="left", maintain_order="left"
            )
        return found.with_columns(eab=self._effective())

    @cached_property
    def settings(self) -> pl.DataFrame:
        by_node = bandwidth.burst_bandwidths(self.scored, "node").with_columns(eb=self._effective())
        return settings.setting_summary(self.bursts, by_node)

    @cached_property
    def read_settings(self) -> pl.DataFrame:
        return pl.DataFrame() if self.reads is None else settings.read_summary(self.reads)

    @cached_property
    def stages(self) -> pl.DataFrame:
        return settings.stage_summary(self.settings)

    @cached_property
    def gains(self) -> dict[str, dict[str, float]]:
        """Quantiles over instances of the gain from removing stragglers."""
        return {
            gain: {
                name: values.quantile(share, "linear") or 0.0
                for name, share in (("median", 0.5), ("p90", 0.9), ("p99", 0.99))
            }
            for gain in GAINS
            if len(values := self.pair_instances[gain].drop_nulls())
        }

    @cached_property
    def _members(self) -> pl.DataFrame:
        return self.scored if self.ranks is None else self.ranks

    @cached_property
    def relative(self) -> pl.DataFrame:
        """Each rank's or pair's time, and its bandwidth over that of the slowest beside it."""
        several = self._members.filter(pl.len().over(bandwidth.INSTANCE) > 1)
        return several.select("setting", "seconds", relative=bandwidth.relative_to_slowest())

    @cached_property
    def sequences(self) -> pl.DataFrame:
        return through_time.sequences(bandwidth.burst_bandwidths(self.scored, "target"))

    @cached_property
    def sequence_summary(self) -> pl.DataFrame:
        return through_time.sequence_summary(self.sequences)

    @cached_property
    def rhythms(self) -> list[through_time.Rhythm]:
        if "start" not in self.scored.columns:
            return []
        dated = self.scored.select("start", "peb").filter(pl.col("start").dt.year() >= FIRST_YEAR)
        if dated.is_empty():
            return []
        return [through_time.rhythm(dated, "hour"), through_time.rhythm(dated, "weekday")]

    def heat_map(self) -> Floats:
        return through_time.heat_map(self.scored, self.components["target"]["id"].to_list())

    @cached_property
    def node_sets(self) -> pl.DataFrame:
        if self.machine is None or self.machine.nodes.is_empty():
            return pl.DataFrame(schema={"setting": pl.String})
        return locality.node_sets(self._members, self.bursts, self.machine.nodes)

    @cached_property
    def correlations(self) -> list[locality.Correlation]:
        return locality.correlations(self.node_sets)

    @cached_property
    def sharing(self) -> pl.DataFrame:
        return sharing.sharing_ratios(self.bursts, self.scored, self.components["target"])

    @cached_property
    def sharing_summary(self) -> pl.DataFrame:
        return sharing.sharing_summary(self.sharing)

    def unmapped(self) -> dict[str, list[str]]:
        """Measured targets and nodes that the map omits, though it describes others."""
        if self.machine is None:
            return {}
        parts = (
            ("target", self.scored, self.machine.targets),
            ("node", self._members, self.machine.nodes),
        )
        return {
            kind: sorted(absent)
            for kind, measured, mapped in parts
            if len(mapped) and (absent := {*measured[kind].unique()} - {*mapped[kind]})
        }

"""The targets and nodes of one instance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from iotwin.plan.plan import Plan
from iotwin.running.execution import RunSettings
from iotwin.running.launcher import Launcher, spelt_out
from iotwin.running.placement.layout import Placement
from iotwin.running.scratch import named_roots
from iotwin.running.studies.spec import Shape
from iotwin.running.studies.store import Manifest
from iotwin.support.errors import InputError
from iotwin.support.grouping import grouped


def turns_of(manifest: Manifest, shape: Shape) -> int:
    """How many instances it takes until each target, or server, has come first once."""
    if shape.spread == "one-server":
        return len(_by_server(manifest))
    return max(1, len(manifest.site.targets))


def settings_for(
    manifest: Manifest, shape: Shape, turn: int, hosts: Sequence[str] = ()
) -> RunSettings:
    site = manifest.site
    return RunSettings(
        directories={"": site.dir} | site.roots,
        launcher=Launcher(spelt_out(site.launcher), shape.ranks_per_node, tuple(hosts)),
        time_scale=site.time_scale,
        stall_seconds=site.stall_timeout,
        placement=_placement(manifest, shape, turn),
    )


def settings_of(plan: Plan, settings: RunSettings, *, durable: bool) -> RunSettings:
    """Without the site's roots that only other Workloads have."""
    used = {"", *named_roots(plan)}
    directories = {root: path for root, path in settings.directories.items() if root in used}
    return replace(settings, directories=directories, durable=durable)


def hosts_for(allocated: Sequence[str], nodes: int, node_turn: int) -> list[str]:
    """A job smaller than its allocation moves through it, so that all nodes are sampled."""
    if nodes >= len(allocated):
        return []
    return [allocated[(node_turn + n) % len(allocated)] for n in range(nodes)]


def _placement(manifest: Manifest, shape: Shape, turn: int) -> Placement:
    targets, start = manifest.site.targets, shape.start_target
    if shape.spread == "one-server":
        servers = _by_server(manifest)
        targets, turn = servers[turn % len(servers)], turn // len(servers)
    elif shape.spread == "across-servers":
        layers = zip_longest(*_by_server(manifest))
        targets = [target for target in chain.from_iterable(layers) if target is not None]
    if start is None and targets:
        start = turn % len(targets)
    stripes = shape.stripe_count
    # Numbered targets each hold one stripe of a file; a pool holds any number.
    if stripes and isinstance(shape.stripes, str) and targets and targets[0].isdigit():
        stripes = min(stripes, len(targets))
    return Placement(
        stripes, shape.stripe_size, start, tuple(targets), shape.target_count, manifest.base
    )


def _by_server(manifest: Manifest) -> list[list[str]]:
    targets = manifest.site.targets
    if unknown := [target for target in targets if target not in manifest.servers]:
        raise InputError(
            f"'spread' needs each target's server, and that of '{unknown[0]}' is unknown",
            remedy="Give --map a CSV file with the columns target and server.",
        )
    if not targets:
        raise InputError("'spread' needs a list of targets", remedy="Give --target.")
    return grouped(targets, manifest.servers.get)

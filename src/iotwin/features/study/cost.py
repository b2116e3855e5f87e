"""What a study will take, before it runs."""

from dataclasses import dataclass

from iotwin.running.studies.store import Manifest, RunPlan


@dataclass(frozen=True)
class Cost:
    runs: int
    settings: int
    instances: int
    # Of each run's allocation.
    nodes: int
    ranks_per_node: int
    bytes_written: int
    bytes_read: int
    # The most that lies on the storage at one time.
    disk_bytes: int
    # Compute gaps and spacing alone; how long the I/O takes is what the study is to find out.
    least_seconds: float
    # If every job ran to its time limit.
    most_node_hours: float | None


def cost_of(manifest: Manifest, plan: RunPlan, runs: int) -> Cost:
    """Of `runs` runs like this one."""
    conditions = [plan.conditions[instance.condition] for instance in plan.instances]
    computing = sum(condition.compute_seconds for condition in conditions)
    limit = manifest.site.scheduler.minutes if manifest.site.scheduler else None
    return Cost(
        runs=runs,
        settings=len(plan.conditions),
        instances=runs * len(conditions),
        nodes=plan.nodes,
        ranks_per_node=plan.ranks_per_node,
        bytes_written=runs * sum(condition.bytes_written for condition in conditions),
        bytes_read=runs * sum(condition.bytes_read for condition in conditions),
        disk_bytes=max(condition.disk_bytes for condition in conditions),
        least_seconds=(runs - 1) * max(computing, manifest.schedule.spacing) + computing,
        most_node_hours=runs * plan.nodes * limit / 60 if limit else None,
    )

import json


def command() -> None:
    """Print the JSON Schema of Workloads, for editors."""
    from iotwin.workload.file import workload_schema

    print(json.dumps(workload_schema(), indent=1))

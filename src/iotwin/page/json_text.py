"""A report's data as JSON, which has no infinity: what is not finite is null."""

import json
import math
from typing import Any


def json_text(document: Any) -> str:
    return json.dumps(finite(document), allow_nan=False)


def finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

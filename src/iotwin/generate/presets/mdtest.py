"""The pattern of the mdtest benchmark."""

from iotwin.generate.mdtest.pattern import mdtest_pattern
from iotwin.generate.mdtest.settings import Mdtest
from iotwin.generate.presets.preset import Preset

PRESETS = [
    Preset(
        "mdtest",
        "mdtest: many files created, examined, read and removed.",
        Mdtest,
        lambda given, _: mdtest_pattern(given),
    )
]

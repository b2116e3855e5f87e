"""The workflow patterns of Wemul (Chowdhury et al., PDSW 2020)."""

from iotwin.generate.presets.patterns import app, checkpoints, cmp2, producer_consumer, training
from iotwin.generate.presets.preset import Preset

PRESETS = [
    Preset(
        "dl-training",
        "Training epochs: every file of a data set is read once in each, in a new seeded order.",
        training.Training,
        training.build,
    ),
    Preset(
        "producer-consumer",
        "Producers write files that consumers read, on their node, on another or in another job.",
        producer_consumer.ProducerConsumer,
        producer_consumer.build,
    ),
    Preset(
        "checkpoint-restart",
        "Periodic checkpoints, seeded crashes, restarts, and staging to slower storage.",
        checkpoints.CheckpointRestart,
        checkpoints.build,
    ),
    Preset(
        "app",
        "One application of a chain: it reads the files of earlier launches and writes its own.",
        app.App,
        app.build,
    ),
    Preset(
        "cmp2",
        "The cyclic workflow of the Cancer Moonshot Pilot 2 project, with eight tasks to a node.",
        cmp2.Cmp2,
        cmp2.build,
        ranks=cmp2.ranks,
    ),
]

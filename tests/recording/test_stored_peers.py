"""The fixtures that other tools made say nothing of the machine that made them."""

import gzip
import re

from peers import STORED

from iotwin.recording.readers.darshan import read_log


def test_they_are_anonymous():
    for path in STORED.glob("*.darshan"):
        log = read_log(path)
        paths = [name for name in log.names.values() if name.startswith("/")]
        assert paths and all(name.startswith(("/my/job/", "/elsewhere/")) for name in paths), path
        assert "/" not in log.job.command, path
    for path in STORED.glob("*.gz"):
        assert not re.search(rb"/(tmp|home|root)/", gzip.decompress(path.read_bytes())), path

"""Of a great many like files, or like visits to a file, keeps one in so many for the fitter.

A visit is an open and the calls up to its close with no other between, or one look at a name."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.readers.own import events
from iotwin.recording.readers.own.choice import Choice
from iotwin.recording.readers.own.events import Columns, Mark, Opening, are
from iotwin.recording.readers.own.images import Contents, Defined
from iotwin.workload.lacks import Lack

Array = NDArray[Any]

_LOOKS = ("stat", "access", "readlink", "resolve", "statfs", "change")
_HELD = ("open", "close", "read", "write", "sync", "data_sync", "truncate", "allocate", "lock")
_LOCKS = ("interpreter", "mutex")
_DROPPED, _KEPT, _STANDS_IN = range(3)
# A name is busy if it has this many calls for each that a visit stands for.
_BUSY = 4
_SAMPLED = (
    "The job made so many calls that the twin is fitted to one in {} of the files that it treated "
    "alike, or of the times that it opened a busy file, and repeats each. Their order and sizes "
    "are approximate, which changes the totals by {{requests}} <call|calls> and {{bytes}}."
)


class Sample:
    """Each that is chosen stands for `times` of its kind, and the remainder stay as they are."""

    def __init__(self, contents: Contents, choice: Choice) -> None:
        # By how many calls and bytes the sample, once repeated, exceeds the job.
        self._excess = np.zeros(2, np.int64)
        self._names, folders, known = _numbered(contents, choice)
        calls, read, written, syncs, unclosed = np.zeros((5, len(known)), np.float32)
        apart, removed = np.zeros((2, len(known)), bool)
        moved, on_names = set(), 0
        for number, columns in events.batches(contents):
            image, own = contents.images[number], self._names[number]
            files, operations = own[columns["file"]], columns["operation"]
            done = columns["flags"] & Mark.FAILED == 0
            for total, name in ((read, "read"), (written, "write")):
                np.add.at(total, files, np.float32(columns["result"] * are(operations, name)))
            np.add.at(calls, files, np.float32(1))
            np.add.at(syncs, files, np.float32(are(operations, "sync", "data_sync")))
            opens = done * are(operations, "open")
            np.add.at(unclosed, files, np.float32(opens) - are(operations, "close"))
            is_odd = columns["flags"] & (Mark.BENEATH | Mark.INSIDE_MPI | Mark.DIRECTORY) != 0
            apart[files[is_odd | ~are(operations, "unlink", *_LOOKS, *_HELD)]] = True
            pairs = are(operations, "rename", "link")
            ends = np.union1d(columns["file"][pairs], columns["other"][pairs]).tolist()
            moved |= {choice.real(image.names[end]) for end in ends}
            apart[own[[0, *ends, *(one[0] for one, _ in image.defined[Defined.MAPPING])]]] = True
            removed[files[are(operations, "unlink")]] = True
            on_names += int(
                np.count_nonzero((columns["file"] > 0) & ~are(operations, "read", "write"))
            )
        # An odd number keeps step with fewer of a program's own periods.
        self.times = 4 * on_names // events.MOST_ROWS | 1
        if self.times == 1:
            return

        @cache
        def is_moved(folder: str) -> bool:
            return bool(folder) and (folder in moved or is_moved(folder.rpartition("/")[0]))

        mounts = {t.partition(" ")[2] for one in contents.images for t in one.texts(Defined.MOUNT)}
        reasons = [choice.reason(f"{folder}/_") for folder in folders]
        places = [
            hash((reason, *(f"{folder}/".startswith(f"{top}/") for top in mounts)))
            for folder, reason in zip(folders, reasons, strict=True)
        ]
        self._is_own = np.array([not reason for reason in reasons])[known["folder"]]
        apart |= np.array(list(map(is_moved, folders)))[known["folder"]]
        keys = _mixed(known["image"], np.array(places)[known["folder"]])
        keys = _mixed(keys, *map(_level, (calls**4, syncs**4, read, written)), removed)
        self._fates = self._one_in(keys, read + written, ~apart)
        # A handle that was copied has several closes, of which only the last ends its visit.
        self._is_busy = ~(apart | removed) & (self._fates == _KEPT) & (unclosed >= 0)
        self._is_busy &= calls >= _BUSY * self.times
        # About how many calls are left.
        self.events = int(calls[(self._fates != _DROPPED)].sum(dtype=float))
        self._is_read = read > 0
        lost = np.bincount(known["folder"], self._fates == _DROPPED).tolist()
        self._unlisted = dict(zip(folders, lost, strict=True))
        self._contents, self._choice = contents, choice
        for image, own in zip(contents.images, self._names, strict=True):
            # Copies, since the few names that stay would hold on to the memory of all.
            kept = np.flatnonzero(self._fates[own] != _DROPPED).tolist()
            text, image.names = "\0".join(image.names[at] for at in kept), [""] * len(own)
            for at, name in zip(kept, text.split("\0"), strict=True):
                image.names[at] = name

    def lack(self) -> Lack:
        """Once the calls have been thinned."""
        calls, volume = np.abs(self._excess).tolist()
        said = _SAMPLED.format(self.times)
        return Lack(kind="left_out", sentence=said, requests=calls, bytes=volume)

    def _one_in(self, keys: Array, amounts: Array, is_free: Array) -> Array:
        """Lots are in the order of amounts. The middle one stands in, or the first of equals."""
        order = np.flatnonzero(is_free)[np.lexsort([amounts[is_free], keys[is_free]])]
        _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        place = np.arange(len(order)) - np.repeat(firsts, counts)
        is_taken = place < np.repeat(counts - counts % self.times, counts)
        fates = np.full(len(keys), _KEPT, np.int8)
        lots = order[is_taken].reshape(-1, self.times)
        first, middle = lots[:, 0], lots[:, self.times // 2]
        fates[lots] = _DROPPED
        fates[np.where(amounts[first] == amounts[middle], first, middle)] = _STANDS_IN
        return fates

    def thinned(self, found: Iterable[tuple[int, Columns]]) -> Iterator[tuple[int, Columns]]:
        for number, columns in found:
            if len((kept := self._thinned(number, columns))["file"]):
                yield number, kept

    def _thinned(self, number: int, columns: Columns) -> Columns:
        """The time of a dropped call goes to its thread's next, and so is no compute."""
        files, names = self._names[number][columns["file"]], self._contents.images[number].names
        order = np.argsort(columns["thread"], kind="stable")
        of_name, of_visit = self._fates[files], self._of_visits(columns, files, order)
        columns["flags"] |= (of_name == _STANDS_IN) * Mark.MANY_FILES
        columns["flags"] |= (of_visit == _STANDS_IN) * Mark.MANY_VISITS
        for at in np.flatnonzero(are(columns["operation"], "list")):
            lost = self._unlisted.get(self._choice.real(names[columns["file"][at]]), 0)
            columns["size"][at] = max(columns["size"][at] - lost, 0)
        is_kept = (of_name != _DROPPED) & (of_visit != _DROPPED)
        is_many = (of_name == _STANDS_IN) | (of_visit == _STANDS_IN)
        excess = (is_kept + is_many * (self.times - 1) - 1) * self._is_own[files]
        moves = are(columns["operation"], "read", "write") & (columns["flags"] & Mark.FAILED == 0)
        self._excess += excess.sum(), excess @ (columns["result"] * moves)
        # The fitter takes these waits for compute.
        is_lock = are(columns["operation"], *_LOCKS)
        is_kept &= ~is_lock
        columns["duration"] *= ~is_lock
        begins = np.diff(columns["thread"][order], prepend=-1) != 0
        marks = np.flatnonzero(is_kept[order] | begins)
        totals = np.cumsum((columns["duration"] * ~is_kept)[order])[marks]
        spent = np.diff(totals, prepend=0) * ~begins[marks]
        columns["start"][order[marks]] -= spent
        columns["duration"][order[marks]] += spent
        return {name: values[is_kept] for name, values in columns.items()}

    def _of_visits(self, columns: Columns, files: Array, order: Array) -> Array:
        fates = np.full(len(files), _KEPT)
        order = order[~are(columns["operation"][order], *_LOCKS)]
        if not self._is_busy[files].any():
            return fates
        own = {name: values[order] for name, values in columns.items()}
        operations, handles, files = own["operation"], own["handle"], files[order]
        begins = (np.diff(_mixed(handles, own["thread"], files), prepend=0) != 0) | (handles == 0)
        firsts, visits = np.flatnonzero(begins), np.cumsum(begins) - 1
        lasts = np.append(firsts[1:], len(order)) - 1
        is_whole = are(operations[firsts], "open") & are(operations[lasts], "close")
        is_whole &= own["detail"][firsts] & Opening.EXCLUSIVE == 0
        # A read would find another size than the dropped visit before it had left.
        cuts = own["detail"][firsts] & (Opening.WRITES | Opening.APPEND) == Opening.WRITES
        is_whole &= ~(cuts & self._is_read[files[firsts]])
        is_whole |= (handles[firsts] == 0) & are(operations[firsts], "open", *_LOOKS)
        # Which file a visit reads does not make it another kind.
        which = files * are(operations, "open") * (own["detail"] & ~Opening.READS != 0)
        amounts = own["result"] * are(operations, "read", "write")
        calls = _mixed(operations, own["flags"], own["detail"], _level(amounts), which)
        keys, amounts = np.add.reduceat(calls, firsts), np.add.reduceat(amounts, firsts)
        fates[order] = self._one_in(keys, amounts, is_whole & self._is_busy[files[firsts]])[visits]
        return fates


def _numbered(contents: Contents, choice: Choice) -> tuple[list[Array], list[str], Array]:
    """Each image's names as rows of a table, in the order of their first use, and its folders."""
    folders: dict[str, int] = {}
    found = np.fromiter(
        (
            (hash(real), folders.setdefault(real.rpartition("/")[0], len(folders)), number)
            for number, image in enumerate(contents.images)
            for real in map(choice.real, image.names)
        ),
        [("name", "i8"), ("folder", "i4"), ("image", "i4")],
    )
    _, firsts, rows = np.unique(found["name"], return_index=True, return_inverse=True)
    kept, rows = np.unique(firsts[rows], return_inverse=True)
    ends = np.cumsum([len(image.names) for image in contents.images])
    return (
        np.split(rows.astype(np.int32), ends[:-1]),
        list(folders),
        found[kept][["folder", "image"]],
    )


def _level(amounts: Array) -> Array:
    """Amounts within a doubling are alike."""
    return np.asarray(np.log2(np.abs(amounts) + 1), np.int16)


def _mixed(*columns: Array) -> Array:
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = (keys ^ keys >> 29 ^ column) * 0x5851F42D4C957F2D + 1
    return keys

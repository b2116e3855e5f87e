"""Each finding's remedy, in the terms of the job's own interface and file system."""

from collections.abc import Mapping
from pathlib import PurePosixPath

import numpy as np

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.findings import worst_loss
from iotwin.recording.usage import Direction, Floats

# Darshan is often built without its HDF5 and PnetCDF modules. NetCDF may lie on either.
_SUFFIXES = {".h5": "hdf5", ".hdf5": "hdf5", ".he5": "hdf5", ".nc": "netcdf", ".nc4": "netcdf"}

_GO_COLLECTIVE = {
    "plain": "Use collective calls, which merge the ranks' pieces: MPI_File_{way}_all.",
    "hdf5": "Ask for collective transfers, which merge the ranks' pieces: "
    "H5Pset_dxpl_mpio(plist, H5FD_MPIO_COLLECTIVE).",
    "pnetcdf": "Use the calls that end in _all, which merge the ranks' pieces, and leave out "
    "ncmpi_begin_indep_data.",
    "netcdf": "Use collective access, which merges the ranks' pieces: nc_var_par_access with "
    "NC_COLLECTIVE, or in PnetCDF the calls that end in _all.",
}

# A sentence is given if the job has all the traits before it, and none that has a "-". Traits are
# the byte layer, the library or "plain", the direction, "lustre", "parallel" for a job of several
# ranks, "created" for a file that the job wrote, and those that a check adds.
_SENTENCES: dict[str, dict[str, str]] = {
    "independent_io": _GO_COLLECTIVE,
    "data_sieving": {
        **{f"interleaved {traits}": text for traits, text in _GO_COLLECTIVE.items()},
        "-interleaved": "Lay the file out so that each call's pieces lie together. If the pieces "
        "are large, try ROMIO's hint romio_ds_{way}=disable, which makes a call for each.",
    },
    "amplification": {
        "": "Make each collective call cover a dense region, for instance by taking all variables "
        "of a record at once.",
        "pnetcdf": "PnetCDF merges non-blocking calls that share one ncmpi_wait_all.",
        "hdf5": "H5D{way}_multi takes several datasets in one call.",
        "-interleaved": "If the pieces are large, try ROMIO's hints romio_cb_{way}=disable and "
        "romio_ds_{way}=disable together, which make a call for each.",
    },
    "read_amplification": {
        "hdf5": "HDF5 reads whole chunks. Give the dataset chunks of the shape that is read "
        "(h5repack -l CHUNK=...), or read whole chunks. If the same chunks are read again, make "
        "the cache hold them (H5Pset_chunk_cache). A dataset without chunks is read through "
        "a buffer, which H5Pset_sieve_buf_size can shrink.",
        "-hdf5": "Order the variable's dimensions so that what is read together lies together.",
    },
    "few_aggregators": {
        "narrow": "On Lustre, MPI-IO chooses as many aggregators as the file has stripes, so "
        "stripe it over {count} OSTs.",
        "-narrow": "Ask for {count} aggregators with ROMIO's hints cb_nodes={count} and "
        "cb_config_list=*:*, which allows several on one node.",
        "-narrow -lustre": "That gains nothing if the storage is already at its limit.",
    },
    "collective_wait": {
        "late": "Share out the work that comes before these calls evenly, or let the early ranks "
        "go on with independent calls. A barrier would only move the wait out of the log.",
        "once": "Time the same call twice in one run: if only the first is slow, the cost is "
        "MPI's start-up, such as connecting the ranks, and a matter for its settings.",
        "-late": "If a call has many small pieces, give each rank fewer and longer ones.",
        "-late hdf5": "Select whole rows or chunks, not points or columns.",
        "-late large": "If each call is one piece, aggregators have nothing to merge: try "
        "independent calls, or ROMIO's hint romio_cb_{way}=disable.",
        "-late parallel": "To tell uneven work from MPI-IO's own, record a run with a barrier "
        "before each call: a wait that stays is MPI-IO's.",
    },
    "narrow_striping": {
        "created -progressive": "Stripe wider before the file is created: "
        "'lfs setstripe -c {count} DIR'.",
        "created progressive": "Let the layout widen earlier, or give this file a plain one before "
        "it is created: 'lfs setstripe -c {count} DIR'.",
        "created mpiio": "The MPI-IO hint striping_factor={count} asks for the same.",
        "-created": "Stripe the input wider: 'lfs migrate -c {count} FILE'.",
    },
    "crowded_target": {
        "lustre created": "Let Lustre choose each file's first OST, and look for a fixed one or a "
        "small pool on the directory: 'lfs getstripe -d DIR', then 'lfs setstripe -i -1 DIR'.",
        "lustre -created": "Spread the input over the OSTs: 'lfs migrate -i -1 FILE' for each.",
        "-lustre": "Deal the files out evenly over the mounts.",
    },
    "small_requests": {
        "": "Gather data into calls of 1 MiB or more.",
        "plain -stdio write": "Buffer records in memory, and write many at once.",
        "plain -stdio read": "Read a large block, and take the records from memory.",
        "stdio": "Give the stream a large buffer (setvbuf), and move many records in each call.",
        "stdio write": "Flush it less often.",
        "hdf5": "Use larger chunks and selections, and fewer small datasets and attributes.",
        "hdf5 mpiio parallel read": "If the small reads are HDF5's own metadata, call "
        "H5Pset_all_coll_metadata_ops.",
        "pnetcdf": "PnetCDF merges non-blocking calls that share one ncmpi_wait_all.",
    },
    "frequent_sync": {
        "": "Sync once, before closing the file or at the end of each checkpoint.",
        "hdf5 mpiio": "Each H5Fflush syncs the file.",
    },
    "random_access": {
        "read": "Sort requests by offset, or read whole regions and shuffle in memory. If the "
        "order must stay, stage the files on node-local flash.",
        "write": "Sort requests by offset, or put whole regions together in memory first.",
        "hdf5 mpiio parallel read": "If the small reads are HDF5's own metadata, call "
        "H5Pset_all_coll_metadata_ops.",
    },
    "misaligned": {
        "-hdf5 -pnetcdf": "Pad headers and records to a multiple of the {unit} size.",
        "hdf5": "Call H5Pset_alignment with the {unit} size.",
        "pnetcdf": "Set the hint nc_var_align_size to the {unit} size.",
    },
    "write_sharing": {
        "": "Give each rank whole {unit}s, or a file of its own.",
        "-mpiio": "Collective MPI-IO would arrange that.",
        **{f"mpiio {traits}": text for traits, text in _GO_COLLECTIVE.items()},
    },
    "redundant_reads": {
        "": "Read each part once, and keep it in memory.",
        "parallel": "Broadcast what several ranks need.",
    },
    "redundant_writes": {
        "": "Write each part once, when its values are final.",
        "hdf5": "If the first pass is HDF5's fill values, call H5Pset_fill_time(plist, "
        "H5D_FILL_TIME_NEVER). If it writes chunks again, write whole chunks, or make the cache "
        "hold them (H5Pset_chunk_cache).",
        "netcdf": "If the first pass is fill values, call nc_set_fill with NC_NOFILL.",
        "pnetcdf": "If the first pass is fill values, call ncmpi_set_fill with NC_NOFILL.",
    },
    "rank_imbalance": {
        "": "Let every rank read and write its own part, instead of passing the data through a "
        "few ranks.",
        "hdf5 -mpiio": "With H5Pset_fapl_mpio, all ranks can use one HDF5 file.",
        "plain -mpiio": "With collective MPI-IO, they can still use one file.",
    },
    "metadata": {
        "": "Keep files open between uses, and pack small files into a few large ones.",
        "parallel": "Let one rank look at a file, and broadcast what it finds.",
    },
}


def remedy_for(
    kind: str, activity: Activity, saved: Mapping[Direction, Floats], *traits: str, **values: str
) -> str:
    """For the file and the direction that lose most."""
    way, row = worst_loss(activity, saved)
    place = activity.file[row]
    file = activity.files[place]
    known = [name for name, rows in activity.libraries.items() if activity.used[place] in rows.file]
    library = known[0] if known else _SUFFIXES.get(PurePosixPath(file.name).suffix, "plain")
    is_lustre = bool(file.targets) or file.mount.type == "lustre"
    has = {str(activity.top.layer[row]), library, way, *traits}
    has |= {"lustre"} if is_lustre else set()
    has |= {"parallel"} if activity.ranks > 1 else set()
    has |= {"created"} if np.any(activity.bytes["write"][activity.file == place]) else set()
    return " ".join(
        sentence.format(way=way, unit="stripe" if is_lustre else "block", **values)
        for needs, sentence in _SENTENCES[kind].items()
        if all((need.lstrip("-") in has) != need.startswith("-") for need in needs.split())
    )

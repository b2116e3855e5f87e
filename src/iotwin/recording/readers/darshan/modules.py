"""The modules of Darshan 3.5.0, and the counters in their records, in the order they are stored."""

from iotwin.recording.readers.darshan.counters import BINS

# By their place in a log's header.
MODULES = (
    *("NULL", "POSIX", "MPI-IO", "H5F", "H5D", "PNETCDF_FILE", "PNETCDF_VAR", "BG/Q", "LUSTRE"),
    *("STDIO", "DXT_POSIX", "DXT_MPIIO", "MDHIM", "APXC", "APMPI", "HEATMAP", "DFS", "DAOS"),
)
# The log format that brought each, and so moved all later ones up.
INSERTED = {"H5D": "3.20", "PNETCDF_VAR": "3.41"}
NEWEST = {
    "POSIX": 4,
    "MPI-IO": 3,
    "STDIO": 2,
    "H5F": 3,
    "H5D": 2,
    "PNETCDF_FILE": 3,
    "PNETCDF_VAR": 1,
    "LUSTRE": 2,
    "HEATMAP": 1,
    "DXT_POSIX": 1,
    "DXT_MPIIO": 2,
}
# Earlier records hold no times, and so nothing that MPI-IO's do not.
OLDEST = {"PNETCDF_FILE": 3}
# Their records are of one array in a file.
OF_ARRAYS = ("H5D", "PNETCDF_VAR")


def in_header(version: str) -> list[str]:
    """The modules that a log of this format lists, in order."""
    return [name for name in MODULES if INSERTED.get(name, "") <= version]


def _each(pattern: str, values: str = "1 2 3 4") -> str:
    return " ".join(pattern.replace("*", value) for value in values.split())


def _sizes(infix: str) -> str:
    bins = (f"SIZE_{way}_{infix}{name}" for way in ("READ", "WRITE") for name in BINS)
    return f"MAX_READ_TIME_SIZE MAX_WRITE_TIME_SIZE {' '.join(bins)}"


def _moments(calls: str) -> str:
    return f"{_each('F_*_START_TIMESTAMP', calls)} {_each('F_*_END_TIMESTAMP', calls)}"


_AXES = "D1 D2 D3 D4 D5"
_ACCESSES = f"{_each('ACCESS*_ACCESS')} {_each('ACCESS*_COUNT')}"
_SLAB = f"ACCESS {_each('LENGTH_*', _AXES)} {_each('STRIDE_*', _AXES)}"
_SLABS = " ".join([*(_each(f"ACCESS{n}_*", _SLAB) for n in "1234"), _each("ACCESS*_COUNT")])
_FORMS = "*_VAR *_VAR1 *_VARA *_VARS *_VARM *_VARN"
_RANKS = "FASTEST_RANK FASTEST_RANK_BYTES SLOWEST_RANK SLOWEST_RANK_BYTES"
_SPREAD = "F_FASTEST_RANK_TIME F_SLOWEST_RANK_TIME F_VARIANCE_RANK_TIME F_VARIANCE_RANK_BYTES"
_ENDING = f"""{_RANKS} {_moments("OPEN READ WRITE CLOSE")} F_READ_TIME F_WRITE_TIME F_META_TIME
    F_MAX_READ_TIME F_MAX_WRITE_TIME {_SPREAD}"""
_COUNTERS = {
    "POSIX": f"""OPENS FILENOS DUPS READS WRITES SEEKS STATS MMAPS FSYNCS FDSYNCS RENAME_SOURCES
        RENAME_TARGETS RENAMED_FROM MODE BYTES_READ BYTES_WRITTEN MAX_BYTE_READ MAX_BYTE_WRITTEN
        CONSEC_READS CONSEC_WRITES SEQ_READS SEQ_WRITES RW_SWITCHES MEM_NOT_ALIGNED MEM_ALIGNMENT
        FILE_NOT_ALIGNED FILE_ALIGNMENT {_sizes("")} {_each("STRIDE*_STRIDE")}
        {_each("STRIDE*_COUNT")} {_ACCESSES} {_ENDING}""",
    "MPI-IO": f"""INDEP_OPENS COLL_OPENS {_each("*_READS *_WRITES", "INDEP COLL SPLIT NB")} SYNCS
        HINTS VIEWS MODE BYTES_READ BYTES_WRITTEN RW_SWITCHES {_sizes("AGG_")} {_ACCESSES}
        {_ENDING}""",
    "STDIO": f"""OPENS FDOPENS READS WRITES SEEKS FLUSHES BYTES_WRITTEN BYTES_READ MAX_BYTE_READ
        MAX_BYTE_WRITTEN {_RANKS} F_META_TIME F_WRITE_TIME F_READ_TIME
        {_moments("OPEN CLOSE WRITE READ")} {_SPREAD}""",
    "H5F": f"OPENS FLUSHES USE_MPIIO {_moments('OPEN CLOSE')} F_META_TIME",
    "H5D": f"""OPENS READS WRITES FLUSHES BYTES_READ BYTES_WRITTEN RW_SWITCHES
        REGULAR_HYPERSLAB_SELECTS IRREGULAR_HYPERSLAB_SELECTS POINT_SELECTS {_sizes("AGG_")}
        {_SLABS} DATASPACE_NDIMS DATASPACE_NPOINTS DATATYPE_SIZE {_each("CHUNK_SIZE_*", _AXES)}
        USE_MPIIO_COLLECTIVE USE_DEPRECATED {_ENDING}""",
    "PNETCDF_FILE": f"""CREATES OPENS REDEFS INDEP_WAITS COLL_WAITS SYNCS BYTES_READ BYTES_WRITTEN
        WAIT_FAILURES {_moments("OPEN CLOSE WAIT")} F_META_TIME F_WAIT_TIME""",
    "PNETCDF_VAR": f"""OPENS {_each("*_READS *_WRITES", "INDEP COLL NB")} BYTES_READ BYTES_WRITTEN
        RW_SWITCHES {_each(f"{_FORMS} *_VARD", "PUT GET")} {_each(_FORMS, "IPUT IGET BPUT")}
        {_sizes("AGG_")} {_SLABS} NDIMS NPOINTS DATATYPE_SIZE IS_RECORD_VAR {_ENDING}""",
}
# Each takes 8 bytes. Those that begin with F_ are floats.
COUNTERS = {module: text.split() for module, text in _COUNTERS.items()}
# The words that precede the counters.
HEADS = {module: ["id", "rank"] + ["file_id"] * (module in OF_ARRAYS) for module in COUNTERS}

_LATE_MOMENTS = "F_CLOSE_START_TIMESTAMP F_OPEN_END_TIMESTAMP"
# What each version of a module's record added.
ADDED = {
    "POSIX": {3: _LATE_MOMENTS, 4: "FILENOS DUPS RENAME_SOURCES RENAME_TARGETS RENAMED_FROM"},
    "MPI-IO": {3: _LATE_MOMENTS},
    "STDIO": {2: "FDOPENS"},
    "H5F": {2: _LATE_MOMENTS, 3: "FLUSHES USE_MPIIO F_META_TIME"},
    "H5D": {2: "file_id"},
    "PNETCDF_FILE": {},
    "PNETCDF_VAR": {},
}

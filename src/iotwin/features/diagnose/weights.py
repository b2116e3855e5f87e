"""What each cause weighs, in the bytes that a stream could have moved in its place.

The weights are orders of magnitude for storage that streams at some hundreds of MB/s.
"""

KIB, MIB = 2**10, 2**20
# A request and its reply: some 0.1 ms.
CALL = 64 * KIB
# Data that was not read ahead, or a block that must be read before it is written: some 0.5 ms.
JUMP = 256 * KIB
# A lock taken from another writer, who must flush first: some 1 ms.
LOCK = 512 * KIB
# A wait for stable storage: some 2 ms.
SYNC = MIB
# Larger calls gain little more; and Lustre's usual stripe, which is its unit of locking.
LARGE_CALL = MIB
# No remedy is credited with moving data faster than one core copies it.
MEMORY_RATE = 4 * 2**30
# Nor are better calls credited with getting more than this from one OST.
TARGET_RATE = 2**30

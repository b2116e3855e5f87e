"""h5py programs whose datasets are stored in telling ways. The argument names one."""

import sys

import h5py
import numpy as np

random = np.random.default_rng(3)


def field(shape, digits):
    """Smooth, with noise down to so many digits."""
    waves = np.sin(np.linspace(0, 40, np.prod(shape))).reshape(shape)
    return np.round(waves + random.normal(size=shape) / 100, digits)


def inputs():
    """Runs before a program, and is not traced."""
    with h5py.File("secret_in.h5", "w") as file:
        file["plain"] = field((1000, 1000), 9)
        file.create_dataset("tiles", data=field((1000, 1000), 9), chunks=(50, 50))
        pictures = (field((600, 64, 64), 2) * 20).astype("i2")
        file.create_dataset("pictures", data=pictures, chunks=(1, 64, 64), compression="gzip")
        file.create_dataset(
            "log", data=field((300, 200), 2), maxshape=(None, 200), **packed(20, 200)
        )
        file.create_dataset("sparse", (2000, 2000), "f4", chunks=(100, 100))[300:700, :900] = 1


def packed(*chunks, **options):
    return {"chunks": chunks, "compression": "gzip"} | options


def created():
    return h5py.File("secret_out.h5", "w")


def zeros():
    with created() as file:
        file.create_dataset("mask", data=np.zeros((1250, 1000)), **packed(125, 1000))


def ratios():
    with created() as file:
        for digits in (0, 1, 3, 6, 17):
            file.create_dataset(f"d{digits}", data=field((400, 500), digits), **packed(50, 500))


def shuffled():
    with created() as file:
        for step in range(12):
            options = packed(64, 64, shuffle=True, fletcher32=True, compression_opts=6)
            file.create_dataset(f"step{step}/u", data=field((200, 300), 3).astype("f4"), **options)


def mask():
    with created() as file:
        marks = (random.random((2000, 2000)) < 0.002).astype("u1")
        file.create_dataset("marks", data=marks, **packed(100, 2000, shuffle=True))


def lzf():
    with created() as file:
        file.create_dataset("x", data=field((800, 500), 2), chunks=(40, 500), compression="lzf")


def filled():
    with created() as file:
        file.create_dataset("whole", (1000, 1000), "f8", fillvalue=-987654)[:10] = 1
        tiles = file.create_dataset("tiles", (1000, 1000), "f8", chunks=(500, 500), fillvalue=3)
        for row in range(0, 1000, 100):
            tiles[row, :100] = 1


def sparse():
    with created() as file:
        grid = file.create_dataset("grid", (4000, 4000), "f4", chunks=(100, 100))
        for row, column in random.integers(3950, size=(60, 2)):
            grid[row : row + 20, column : column + 20] = 1
    with h5py.File("secret_out.h5") as file:
        file["grid"][...]


def sparse_input():
    with h5py.File("secret_in.h5") as file:
        file["sparse"][...]


def read_points(dataset, points):
    space = dataset.id.get_space()
    space.select_elements(points)
    dataset.id.read(h5py.h5s.create_simple((len(points),)), space, np.empty(len(points)))


def points():
    with h5py.File("secret_in.h5") as file:
        for _ in range(4):
            read_points(file["plain"], random.integers(1000, size=(300, 2)))


def masked_points():
    with h5py.File("secret_in.h5") as file:
        for name in ("plain", "tiles"):
            file[name][random.random((1000, 1000)) < 0.0005]


def clustered_points():
    with h5py.File("secret_in.h5") as file:
        read_points(file["tiles"], np.stack([np.arange(1000)] * 2, axis=1))
        read_points(file["plain"], [(row, lap) for lap in range(5) for row in range(0, 1000, 2)])


def picked_rows():
    with h5py.File("secret_in.h5") as file:
        pictures = file["pictures"]
        for _ in range(10):
            pictures[np.sort(random.choice(600, 16, replace=False))]
        for number in random.permutation(600)[:300]:
            pictures[number]


def append(dataset, rows):
    dataset.resize(len(dataset) + len(rows), axis=0)
    dataset[-len(rows) :] = rows


def appends(**options):
    with created() as file:
        file.create_dataset("x", (0, 500), "f8", maxshape=(None, 500), chunks=(32, 500), **options)
    for _ in range(40):
        with h5py.File("secret_out.h5", "a") as file:
            append(file["x"], field((10, 500), 2))


def packed_appends():
    appends(compression="gzip", shuffle=True)


def appends_to_input():
    for _ in range(20):
        with h5py.File("secret_in.h5", "a") as file:
            append(file["log"], field((7, 200), 2))


def reopened_datasets():
    with created() as file:
        for name in "ab":
            file.create_dataset(name, (60, 2000), "f8", **packed(20, 2000))
        for row in range(60):
            for name in "ab":
                file[name][row] = field((2000,), 3)


def large_cache():
    with h5py.File("secret_out.h5", "w", rdcc_nbytes=2**24) as file:
        columns = file.create_dataset("x", (1000, 500), "f8", **packed(100, 250))
        for column in range(0, 500, 25):
            columns[:, column : column + 25] = field((1000, 25), 2)


def mixture():
    with created() as file, h5py.File("secret_in.h5") as source:
        series = file.create_dataset("t", (0, 64), "f4", maxshape=(None, 64), **packed(128, 64))
        tiles = file.create_dataset("tiles", (3000, 3000), "f8", fillvalue=-1, **packed(100, 100))
        for step in range(15):
            read_points(source["tiles"], random.integers(1000, size=(40, 2)))
            append(series, field((50, 64), 3))
            tiles[200 * step : 200 * step + 100, 500:700] = field((100, 200), 2)
            file[f"snapshot{step}"] = field((100, 100), 9)
            file.flush()


if __name__ == "__main__":
    globals()[sys.argv[1]]()

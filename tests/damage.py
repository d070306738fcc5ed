"""What a failing disk does to a file. Each takes the path and a random.Random."""

import os


def flip(path, chance):
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        # Half of the flips are near an end, where the headers, statistics and footers are.
        edge = chance.randrange(min(size, 600))
        position = chance.choice([chance.randrange(size)] * 2 + [edge, size - 1 - edge])
        [byte] = os.pread(file.fileno(), 1, position)
        os.pwrite(file.fileno(), bytes([byte ^ 1 << chance.randrange(8)]), position)


def cut(path, chance):
    os.truncate(path, chance.randrange(path.stat().st_size))


def remove(path, _chance):
    path.unlink()

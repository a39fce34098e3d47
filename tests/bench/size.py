"""The size of the programs that `make install` installs."""

from simulator import Lab
from table import Row, at_most

MOST_MB = 40


def installed(lab: Lab) -> Row:
    """A program that has several names counts once."""
    by_inode = {file.st_ino: file.st_size for file in (path.stat() for path in lab.bin.iterdir())}
    return {"What": "Installed programs", "Target": at_most(sum(by_inode.values()) / 1e6, MOST_MB, " MB")}

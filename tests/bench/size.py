"""The size of the programs that `make install` installs."""

import stat

from simulator import CHECKOUT, Lab
from table import Row, at_most

MOST_MB = 40


def installed(lab: Lab) -> Row:
    """The installer's own code lays the programs out, so that it alone decides which are copies and which links."""
    prefix, script = lab.folder / "prefix", '. "$0" && built=$1 && lay_out "$2"'
    lab.output(["bash", "-ec", script, f"{CHECKOUT}/packaging/checkout.sh", str(lab.tools), str(prefix)])
    files = (path.lstat() for path in prefix.rglob("*") if not path.is_relative_to(prefix / "share"))
    by_inode = {file.st_ino: file.st_size for file in files if stat.S_ISREG(file.st_mode)}
    return {"What": "Installed programs", "Target": at_most(sum(by_inode.values()) / 1e6, MOST_MB, " MB")}

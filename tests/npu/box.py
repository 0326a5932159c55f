"""A box of NPUs that are not there: the stand-ins in vendor/, and the state that they share."""

import json
import os
from pathlib import Path

VENDOR = Path(__file__).with_name("vendor")
_CHIPS = {"a3": ("Ascend910", "Ascend910_9392"), "a5": ("Ascend950PR", "Ascend950PR_9599")}


class Box:
    """`physical` are the numbers that the host has for its NPUs. An a3 card has two."""

    def __init__(self, folder, physical, arch="a5"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        name, soc = _CHIPS[arch]
        if arch == "a3":
            head = "\tNPU ID   Chip ID   Chip Logic ID   Chip Phy-ID   Chip Name\n"
            rows = [f"\t{n // 2}\t{n % 2}\t{i}\t{n}\t{name}\n" for i, n in enumerate(physical)]
            rows.append("\t0\t2\t-\t-\tMcu\n")
        else:
            head = "\tNPU ID   Slot ID   Chip ID   Chip Phy-ID   Chip Name\n"
            rows = [f"\t{n}\t{74 + 2 * n}\t0\t{n}\t{name}\n" for n in physical]
        self.write("mapping", "".join([head, *rows]))
        self.write("setup", json.dumps({"physical": list(physical), "soc": soc}))
        self.write("log", "")

    @property
    def env(self):
        """The stand-ins come first, so a real card is never reached."""
        paths = [str(VENDOR), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {
            "STAND_IN": str(self.folder),
            "PATH": f"{VENDOR / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": ":".join(paths),
            "ASCEND_HOME_PATH": str(VENDOR / "cann"),
            "ASCEND_DRIVER_PATH": str(VENDOR / "driver"),
            "PTO_ISA_PATH": str(VENDOR / "pto-isa"),
            "PTO_HARNESS_LOCKS": str(self.folder / "locks"),
        }

    def write(self, name, text=""):
        (self.folder / name).write_text(text)

    def spoil(self, physical, fault="errors"):
        self.write(f"fault-{physical}", fault)

    @property
    def bad(self):
        return sorted(int(path.name[6:]) for path in self.folder.glob("fault-*"))

    def events(self, *kinds):
        lines = (self.folder / "log").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] in kinds]

"""Run the real command on a project, and read its answer."""

import json

ADDING = """
from kernels import amounts

@case
def first():
    return adding(kernel=add(amounts.FIRST))
"""


def amounts(first=1.0, second=1.0):
    return {"kernels/amounts.py": f"FIRST, SECOND = {first}, {second}\n"}


def start(project, *args, device="sim:1"):
    return project.start("bisect", f"--device={device}", f"--report={project.report}", *args)


def finish(project, process):
    outcome = project.finish(process)
    assert "\nTraceback" not in f"\n{outcome.text}", outcome.text
    path = project.report / "bisect.json"
    answer = json.loads(path.read_text()) if path.exists() else None
    path.unlink(missing_ok=True)
    return outcome, answer


def bisect(project, *args, **options):
    return finish(project, start(project, *args, **options))


def culprits(answer):
    return {
        case.rpartition("::")[2]: culprit["commit"]
        for culprit in answer["culprits"]
        for case in culprit["cases"]
    }

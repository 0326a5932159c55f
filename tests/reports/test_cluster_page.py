"""A real cluster of an a5 host and an a3 host: its two runs, and the gate's page of them."""

import json
import re
import shutil
import sys
from types import SimpleNamespace

import pytest
from npu.box import Box
from playwright.sync_api import expect
from projects import Project, has_namespaces

pytestmark = pytest.mark.skipif(
    not has_namespaces() or not shutil.which("g++"), reason="needs a network namespace and g++"
)

# One node for each environment, and one run for each architecture.
CLUSTER = """
import json, os, subprocess, sys
from harness.fleet import processes, ray_head
os.environ.update(ray_head.private_environment())
processes.adopt_orphans()
from ray._private.node import Node
from ray.cluster_utils import Cluster

Node.start_api_server = lambda *args, **kwargs: None
try:
    cluster = Cluster()
    for env in json.loads(sys.argv[1]):
        os.environ.update(env)
        cluster.add_node(num_cpus=1, object_store_memory=80 << 20, include_dashboard=False)
    del os.environ["TASK_DEVICE"]
    run = [sys.executable, "-P", "-m", "harness", "run", f"--ray-address={cluster.address}"]
    for arch in ("a5", "a3"):
        subprocess.run([*run, "--live", f"--arch={arch}", f"--report={sys.argv[2]}/{arch}"])
finally:
    processes.kill_descendants(15)
    os._exit(0)
"""

CASES = """
def plus_one(x, y, rows):
    y.copy_(x + 1)

def hanging_once(x, y, rows):
    from torch_npu import card

    plus_one(x, y, rows)
    if not Path(HUNG).exists():
        Path(HUNG).touch()
        card.hang()

@case(timeout=1)
def hangs_once():
    return adding(kernel=hanging_once)

@case(params={"rows": [8, 16]})
def wrong_on_a3(arch, rows):
    return adding(rows, plus_one, expect=2 if arch == "a3" and rows == 16 else 1)

@case
def compiled(arch):
    return adding() if arch == "a5" else skip("it is an a5 kernel")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    a5, a3 = Box(folder / "a5", range(4)), Box(folder / "a3", range(2), "a3")
    a5.spoil(3, "dead")
    project = Project(folder / "project")
    project.env |= a5.env | {"PTO_HARNESS_CACHE": str(folder / "cache")}  # so that it must compile
    project.cases(f"HUNG = {str(folder / 'hung')!r}\n{CASES}")
    hosts = json.dumps([a5.env | {"TASK_DEVICE": "1,2,3"}, a3.env | {"TASK_DEVICE": "1"}])
    script = [sys.executable, "-P", "-c", CLUSTER, hosts, project.report]
    text = project.finish(project.spawn(script)).text
    reports = {arch: project.report / arch for arch in ("a5", "a3")}
    text += project.command("gate", *reports.values(), f"--report={project.report}").text
    assert (project.report / "report.html").exists(), text
    runs = {arch: json.loads((at / "results.json").read_text()) for arch, at in reports.items()}
    return SimpleNamespace(a5=a5, a3=a3, text=text, runs=runs, report=project.report)


def test_arch_selects_hosts_and_each_keeps_to_its_grant(cluster):
    for arch, cards in (("a5", {1, 2}), ("a3", {1})):
        assert {device["arch"] for device in cluster.runs[arch]["devices"]} == {arch}
        assert {event["card"] for event in getattr(cluster, arch).events("open")} == cards
    assert "--arch is a5, but the NPUs are a3" in cluster.text
    assert "--arch is a3, but the NPUs are a5" in cluster.text
    assert cluster.a5.events("compile")
    assert not cluster.a3.events("compile")


@pytest.fixture
def page(cluster, show):
    return show((cluster.report / "report.html").read_text(encoding="utf-8"))


@pytest.fixture
def attempts(cluster):
    [found] = [case for case in cluster.runs["a5"]["cases"] if case["id"].endswith("hangs_once")]
    assert [attempt["status"] for attempt in found["attempts"]] == ["hang", "passed"]
    return found["attempts"]


@pytest.fixture
def hang(attempts):
    """The devices on which the case hung, and then passed."""
    return [attempt["device"] for attempt in attempts]


def times_shown(page):
    return map(float, re.findall(r"[\d.]+", page.locator(".zoom output").first.inner_text()))


def test_a_case_that_hung_is_found_under_both_devices(page, hang):
    row = page.locator("#list .row", has_text="hangs_once")
    for device in hang:
        page.select_option("#device", device)
        expect(row).to_contain_text(f"hang on {hang[0]}, passed on {hang[1]}")
    page.click("#clear")
    expect(row).to_have_count(2)
    for device in hang:
        page.fill("#search", device)
        expect(row).to_contain_text("flaky")
    hosts = {name.partition("/")[0] for name in page.locator("#device option").all_inner_texts()}
    assert len(hosts - {"Any device"}) == 2


def test_the_keyboard_walks_and_zooms_the_timeline(page, hang):
    timeline = page.locator(".timeline").first
    expect(timeline.locator(".events")).to_contain_text(re.compile(r"quarantine \S+/npu:3"))
    page.keyboard.press("t")
    expect(timeline.locator(".pointed")).to_contain_text(f"hangs_once · hang on {hang[0]}")

    def seconds_shown():
        start, end = times_shown(page)
        return end - start

    whole = seconds_shown()
    page.keyboard.type("++")
    assert seconds_shown() == pytest.approx(whole / 4, abs=0.01)
    page.keyboard.press("ArrowDown" if hang[0] < hang[1] else "ArrowUp")
    for _ in range(3):
        if "hangs_once" not in timeline.locator(".pointed").inner_text():
            page.keyboard.press("ArrowRight")
    expect(timeline.locator(".pointed")).to_contain_text(f"hangs_once · passed on {hang[1]}")
    page.keyboard.press("Enter")
    expect(page.locator("dialog .detail")).to_contain_text("did not finish")
    page.keyboard.press("Escape")
    page.keyboard.press("0")
    assert seconds_shown() == whole
    timeline.get_by_text("Zoom in").dblclick()
    assert seconds_shown() == pytest.approx(whole / 4, abs=0.01)


def test_a_case_has_an_address_on_each_architecture(page):
    page.goto(f"{page.url}#case=cases/a.py::wrong_on_a3[rows:16]")
    detail = page.locator("dialog .detail")
    expect(detail.locator(".pill")).to_have_text("failing")
    detail.locator("dt:text('On a5') + dd a").click()
    page.reload()
    expect(detail.locator(".pill")).to_have_text("passed")
    page.go_back()
    expect(detail.locator(".pill")).to_have_text("failing")
    page.click("#close")
    page.select_option("#arch", "a3")
    expect(page.locator("#list .row")).to_have_count(4)


def test_the_gate_fits_a_phone(page, attempts):
    page.set_viewport_size({"width": 390, "height": 800})
    page.click("#go-to-timeline")
    canvas, hung = page.locator("canvas").first, attempts[0]
    expect(canvas).to_be_in_viewport()
    start, end = times_shown(page)
    share = (hung["start"] + hung["seconds"] / 2 - start) / (end - start)
    lane = int(hung["device"][-1]) - 1
    canvas.click(position={"x": share * canvas.bounding_box()["width"], "y": 25 + 36 * lane})
    expect(page.locator("dialog .detail")).to_contain_text("hangs_once")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("dialog").evaluate("box => box.scrollWidth == box.clientWidth")

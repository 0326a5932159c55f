"""Which cards a job gets, and why it gets none."""

import shutil
from pathlib import Path

import pytest

from harness.devices import cann, discovery, error_codes, locks
from harness.devices.discovery import Npu
from harness.devices.spec import DeviceSpec, parse_devices
from harness.errors import BusyError, CannotJudgeError

no_real_cards = pytest.mark.skipif(
    bool(shutil.which("npu-smi") or list(Path("/dev").glob("davinci[0-9]*"))),
    reason="this machine has NPUs",
)


def chosen(device="auto"):
    return [npu.logical for npu in discovery.granted_npus(parse_devices(device).npus)]


def test_a_card_of_two_dies_is_two_npus_and_its_mcu_is_none(enter_box):
    enter_box([4, 5, 14], "a3")
    assert discovery.present_npus() == [
        Npu(0, 4, "Ascend910", 2, 0),
        Npu(1, 5, "Ascend910", 2, 1),
        Npu(2, 14, "Ascend910", 7, 0),
    ]


def test_cards_of_one_die_have_no_physical_column():
    text = (
        "NPU ID  Chip ID  Chip Logic ID  Chip Name\r\n"
        "6   0   0   Ascend 910B3  \r\n6   1   -   Mcu\r\n7   0   1   Ascend 910B3\r\n"
    )
    assert discovery.read_mapping(text) == [
        Npu(0, 6, "Ascend 910B3", 6, 0),
        Npu(1, 7, "Ascend 910B3", 7, 0),
    ]


@pytest.mark.parametrize("gap", ["\t", " ", "      "])
def test_a_950_has_a_slot_column_and_no_logical_one(gap):
    rows = [
        ["NPU ID", "Slot ID", "Chip ID", "Chip Phy-ID", "Chip Name"],
        ["5", "41", "0", "5", "Ascend950PR"],
        ["2", "86", "0", "2", "Ascend950PR"],
    ]
    text = "".join(f"{gap}{gap.join(row)}\n" for row in rows)
    assert discovery.read_mapping(f"DrvMngGetConsoleLogLevel failed. (ret=4)\n{text}") == [
        Npu(0, 2, "Ascend950PR", 2, 0),
        Npu(1, 5, "Ascend950PR", 5, 0),
    ]


@pytest.mark.parametrize(
    ("grants", "device", "expected"),
    [
        ({}, "auto", list(range(8))),
        ({}, "0,2-3", [0, 2, 3]),
        ({"TASK_DEVICE": "6, 4"}, "auto", [4, 6]),
        ({"TASK_DEVICE": "4,6"}, "6", [6]),
        ({"ASCEND_RT_VISIBLE_DEVICES": "3,1"}, "auto", [1, 3]),
        ({"TASK_DEVICE": "1-3", "ASCEND_RT_VISIBLE_DEVICES": "3,4"}, "auto", [3]),
        ({"TILE_FWK_DEVICE_ID": "5"}, "auto", [5]),
        ({"TILE_FWK_DEVICE_ID": "5", "TASK_DEVICE": "4,5"}, "auto", [5]),
        ({"TILE_FWK_DEVICE_ID": "1", "ASCEND_RT_VISIBLE_DEVICES": "1,6"}, "auto", [6]),
        ({"TILE_FWK_DEVICE_ID": "6", "ASCEND_RT_VISIBLE_DEVICES": "1,6"}, "auto", [6]),
    ],
)
def test_grants(enter_box, monkeypatch, grants, device, expected):
    enter_box(range(8))
    for name, value in grants.items():
        monkeypatch.setenv(name, value)
    assert chosen(device) == expected


@pytest.mark.parametrize(
    ("grants", "device", "cause"),
    [
        ({"TASK_DEVICE": "4,5"}, "3-4", "npu:3, outside this job's grant TASK_DEVICE=4,5"),
        ({"ASCEND_RT_VISIBLE_DEVICES": "4"}, "0", "npu:0, outside this job's grant"),
        ({"ASCEND_RT_VISIBLE_DEVICES": ""}, "auto", "no NPU is granted"),
        ({"TASK_DEVICE": "1", "ASCEND_RT_VISIBLE_DEVICES": "2"}, "auto", "no NPU is granted"),
        ({"TASK_DEVICE": "auto"}, "auto", "TASK_DEVICE=auto: 'auto' is not a number"),
        ({"TASK_DEVICE": "7,8"}, "auto", "names npu:8, but this machine has only npu:0 to npu:7"),
        ({"TILE_FWK_DEVICE_ID": "5"}, "0-7", "outside this job's grant TILE_FWK_DEVICE_ID=5"),
        ({"TILE_FWK_DEVICE_ID": "0", "TASK_DEVICE": "4"}, "auto", "no NPU is granted"),
        ({"TILE_FWK_DEVICE_ID": "2", "ASCEND_RT_VISIBLE_DEVICES": "4,5"}, "auto", "no NPU is gr"),
        ({}, "12", "--device names npu:12"),
    ],
)
def test_refusals(enter_box, monkeypatch, grants, device, cause):
    enter_box(range(8))
    for name, value in grants.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(CannotJudgeError, match=cause):
        chosen(device)


@no_real_cards
def test_a_machine_without_npus_simulates_unless_one_is_asked_for(monkeypatch):
    assert parse_devices("auto").resolve()[0].simulated
    with pytest.raises(CannotJudgeError, match="has no NPU"):
        parse_devices("0").resolve()
    monkeypatch.setenv("TASK_DEVICE", "0")
    with pytest.raises(CannotJudgeError, match="TASK_DEVICE=0 names npu:0"):
        parse_devices("auto").resolve()


@no_real_cards
def test_a_broken_driver_does_not_give_way_to_the_simulator(enter_box):
    enter_box([0]).write("mapping", "dcmi module initialize failed. ret is -8005\n")
    with pytest.raises(CannotJudgeError, match="dcmi module initialize failed"):
        parse_devices("auto").resolve()


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("Ascend910", "a3"),
        ("Ascend910_9392", "a3"),
        ("Ascend 910B4-1", "a3"),
        ("Ascend950PR_9599", "a5"),
        ("Ascend910_9599", "a5"),
        ("Ascend 910ProB", None),
        ("Ascend 310P3", None),
    ],
)
def test_architectures(name, arch):
    assert discovery.architecture_of(name) == arch


def test_arch_may_name_the_cards_but_not_contradict_them():
    a3, a5, nameless = Npu(0, 0, "Ascend910"), Npu(1, 1, "Ascend950PR"), Npu(0, 0)
    assert discovery.architecture([a3], None) == discovery.architecture([nameless], "a3") == "a3"
    for npus, stated, cause in [
        ([a3], "a5", "--arch is a5, but the NPUs are a3"),
        ([nameless], None, "pass --arch"),
        ([a3, a5], None, "a mix of"),
    ]:
        with pytest.raises(CannotJudgeError, match=cause):
            discovery.architecture(npus, stated)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("ASCEND_HOME_PATH", "", "ASCEND_HOME_PATH is not set: source"),
        ("ASCEND_HOME_PATH", "/nowhere", "no bin/bisheng in /nowhere"),
        ("MSPROF_SIMULATOR_MODE", "1", "not on the cards"),
    ],
)
def test_cards_without_a_usable_cann(enter_box, monkeypatch, name, value, cause):
    enter_box([0])
    assert (cann.version(), cann.driver_version()) == ("9.0.0", "26.0.rc1")
    monkeypatch.setenv(name, value)
    with pytest.raises(CannotJudgeError, match=cause):
        parse_devices("auto").resolve()


def test_a_runtime_that_does_not_import_is_found_before_compiling(project, make_box, tmp_path):
    box = make_box([0, 1])
    box.write("no-libraries")
    project.env["PTO_HARNESS_CACHE"] = str(tmp_path / "cache")
    project.cases("@case\ndef a(): return adding()")
    for outcome in (project.run("--live", device="auto"), project.pytest("--live", device="auto")):
        assert outcome.code == 125
        assert "libhccl.so: cannot open shared object file" in outcome.text
    assert not box.events("compile", "open")


def test_containers_that_number_a_card_differently_share_its_lock(enter_box):
    enter_box([5])
    held = locks.claim(DeviceSpec.of(Npu(0, 5), "a5"), "ada")
    with pytest.raises(BusyError, match="held by ada"):
        locks.claim(DeviceSpec.of(Npu(5, 5), "a5"), "bob")
    locks.claim(DeviceSpec.of(Npu(0, 4), "a5"), "bob").release()
    held.release()


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        (
            "NPU function error: x, error code is 507035\nmore",
            "device-error",
            "a vector core faulted",
        ),
        ("synchronize stream failed, runtime result = 507014", "timeout", "(device error 507014)"),
        ("rtStreamSynchronize failed, retcode: 507899", "device-error", "driver failed"),
        ("ACL stream synchronize failed, error code:507034", "timeout", "did not finish"),
        ("SUSPECT REMOTE ERROR, error code is 507057", "device-error", "global memory"),
        ("error code is 507999", "device-error", "device error 507999"),
        ("ACL stream synchronize failed\nmore", "device-error", ": ACL stream synchronize failed"),
    ],
)
def test_error_texts(text, kind, message):
    finding = error_codes.decode(text)
    assert (finding.kind, finding.detail) == (kind, text)
    assert message in finding.message
    assert finding.hint


def test_an_ops_complaint_about_its_arguments_is_no_device_error():
    assert error_codes.code_in("call aclnnAdd failed, error code is 161002") is None

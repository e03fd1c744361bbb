import math
import os
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import pytest
from support.machine import Machine

import edge_ht
from edge_ht.energy import EnergyConfig, EnergyMeter, estimate, meter
from edge_ht.energy.boards import detect_board, known_boards
from edge_ht.errors import InputError

PI_5 = ("raspberrypi,5-model-b", "brcm,bcm2712")
PMIC_LISTING = """cat <<END
    0V8_SW_A current(6)=1.00000000A
   3V3_SYS_A current(1)=0.50000000A
   3V3_SYS_V volt(9)=3.30000000V
    0V8_SW_V volt(14)=0.80000000V
     EXT5V_V volt(24)=5.10000000V
END"""
PACKAGE = "sys/class/powercap/intel-rapl:0"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.fixture
def start(machine, monkeypatch):
    """Starts a meter on the machine's clock, which takes readings only when told to."""
    monkeypatch.setattr(meter.EnergyMeter, "_poll", lambda self: None)

    def start(**config):
        clock = lambda: machine.now  # noqa: E731
        return EnergyMeter(EnergyConfig(**config), root=machine.root, clock=clock).start()

    return start


def after(seconds, machine, running):
    machine.now += seconds
    running.sample()
    return running.report()


def test_m1_rails_are_multiplied_and_added(machine, start):
    machine.board(*PI_5)
    machine.vcgencmd(PMIC_LISTING)
    report = after(10, machine, start())
    assert (report["watts"], report["joules"]) == pytest.approx((2.45, 24.5))
    assert (report["source"], report["measured"]) == ("pmic", True)
    assert "without USB" in report["covers"]
    assert report["joules_above_idle"] is None


def test_m2_a_counter_wraps(machine, start):
    machine.write(PACKAGE, name="package-0", energy_uj=4_000_000_000, max_energy_range_uj=2**32)
    running = start()
    machine.write(PACKAGE, energy_uj=10_000)
    assert after(5, machine, running)["joules"] == pytest.approx(294.977296)
    assert after(5, machine, running)["joules"] == pytest.approx(294.977296)


def test_m3_an_unreadable_counter_is_estimated_until_it_has_a_baseline(machine, start):
    machine.write(PACKAGE, name="package-0", max_energy_range_uj=2**40)
    running = start(idle_watts=2, full_watts=2.000001)
    report = after(10, machine, running)
    assert (report["source"], report["measured"]) == ("estimate", False)
    assert "energy_uj" in report["problem"]
    machine.write(PACKAGE, energy_uj=9_000_000_000)
    assert after(10, machine, running)["joules"] == pytest.approx(40)
    machine.write(PACKAGE, energy_uj=9_070_000_000)
    report = after(10, machine, running)
    assert (report["joules"], report["joules_above_idle"]) == pytest.approx((110, 50))
    assert (report["source"], report["measured"]) == ("rapl+estimate", False)
    assert (report["estimated_seconds"], report["problem"]) == (20, None)


def test_energy_used_during_a_failure_is_not_counted_twice(machine, start):
    machine.write(PACKAGE, name="package-0", energy_uj=0)
    running = start(idle_watts=2, full_watts=2.000001)
    machine.write(PACKAGE, energy_uj="")
    after(1, machine, running)
    machine.write(PACKAGE, energy_uj=500_000_000)
    assert after(1, machine, running)["joules"] == pytest.approx(4)
    assert after(1000, machine, running)["measured"]


def test_rapl_adds_packages_and_memory_only(machine, start):
    zones = {
        "intel-rapl:0": ("psys", 1000),
        "intel-rapl:1": ("package-0", 1),
        "intel-rapl:1:0": ("core", 100),
        "intel-rapl:1:1": ("dram", 2),
        "intel-rapl:2": ("package-1-die-0", 4),
        "intel-rapl-mmio:0": ("package-0", 10),
    }
    for zone, (name, _) in zones.items():
        machine.write(f"sys/class/powercap/{zone}", name=name, energy_uj=0)
    running = start()
    for zone, (_, joules) in zones.items():
        machine.write(f"sys/class/powercap/{zone}", energy_uj=joules * 10**6)
    assert after(1, machine, running)["joules"] == 7


# The rails draw 1, 2, 4, 8, 16 and 32 W in order, so a total names the rails that were added.
JETSONS = {
    "nano": ("nvidia,p3450-0000 nvidia,tegra210", "POM_5V_IN POM_5V_GPU POM_5V_CPU", 1),
    "tx1": ("nvidia,p2371-2180 nvidia,tegra210", "VDD_IN VDD_GPU VDD_CPU VDD_MUX", 1),
    "tx2": ("nvidia,tegra186", "VDD_SYS_GPU VDD_SYS_SOC VDD_4V0_WIFI VDD_IN VDD_SYS_CPU", 8),
    "xavier-nx": ("nvidia,tegra194", "5V_IN VDD_CPU_GPU_CV VDD_SOC", 1),
    "agx-xavier": ("nvidia,tegra194", "GPU CPU SOC CV VDDRQ SYS5V", 63),
    "orin-nano": ("nvidia,p3768-0000+p3767-0005 nvidia,tegra234", "VDD_IN VDD_SOC", 1),
    "agx-orin": ("nvidia,tegra234", "VDD_GPU_SOC VDD_CPU_CV VIN_SYS_5V0 NC VDDQ_VDD2_1V8AO NC", 7),
}


@pytest.mark.parametrize("layout", ["iio:device0", "iio_device", "hwmon"])
@pytest.mark.parametrize("module", JETSONS)
def test_a_jetson_gives_its_module_total(machine, start, module, layout):
    compatible, rails, watts = JETSONS[module]
    machine.board(*compatible.split())
    for number, name in enumerate(rails.split()):
        chip, c = divmod(number, 3)
        if layout == "hwmon":
            folder = f"ina3221/1-004{chip}/hwmon/hwmon{7 - chip}"
            files = {f"in{c + 1}_label": name, f"in{c + 1}_input": 5000}
            files |= {f"curr{c + 1}_input": 200 << number, "in7_label": "sum of shunt voltages"}
        else:
            folder = f"ina3221x/1-004{chip}/{layout}"
            files = {f"rail_name_{c}": name, f"in_power{c}_input": 1000 << number}
        machine.write(f"sys/bus/i2c/drivers/{folder}", **files)
    report = after(2, machine, start())
    assert (report["source"], report["watts"]) == ("jetson", pytest.approx(watts))


def test_a_nano_without_a_monitor_uses_its_profile(machine, start):
    machine.board("nvidia,jetson-nano-2gb", "nvidia,tegra210")
    report = after(1000, machine, start())
    assert (report["source"], report["watts"]) == ("estimate", pytest.approx(1.5, abs=0.1))
    assert "Jetson Nano" in report["covers"]


def test_xgene_adds_cpu_and_io_by_the_trapezoid_rule(machine, start):
    machine.write("sys/class/hwmon/hwmon0", name="nvme", power1_input=10**9)
    folder = "sys/class/hwmon/hwmon3"
    machine.write(folder, name="apm_xgene", power1_input=7_000_000, power2_input=3_000_000)
    running = start(idle_watts=9)
    machine.write(folder, power1_input=17_000_000)
    report = after(2, machine, running)
    assert (report["source"], report["joules"], report["joules_above_idle"]) == ("xgene", 30, 12)


def add_ina(machine, number, microwatts):
    folder = f"sys/class/hwmon/hwmon{number}"
    path = machine.write(folder, name="ina219", power1_input=microwatts, shunt_resistor=10_000)
    (path / "device").symlink_to(machine.write(f"sys/devices/1-004{number}"))


def test_an_ina_is_used_only_when_named(machine, start):
    add_ina(machine, 0, 30_000_000)
    assert after(1, machine, start())["source"] == "estimate"
    assert after(1, machine, start(meter="ina219"))["watts"] == 30
    report = after(1, machine, start(meter="ina219", shunt_ohms=0.1, covers="the 5 V input"))
    assert (report["watts"], report["covers"]) == (pytest.approx(3), "the 5 V input")


def test_several_inas_need_an_address(machine, start):
    add_ina(machine, 0, 1_000_000)
    add_ina(machine, 1, 2_000_000)
    assert "1-0040, 1-0041" in after(1, machine, start(meter="ina219"))["problem"]
    assert after(1, machine, start(meter="ina219", device="1-0041"))["watts"] == 2


def test_a_named_meter_may_appear_late(machine, start):
    running = start(meter="ina219")
    assert running.report()["problem"] == "no ina219 meter was found"
    add_ina(machine, 0, 4_000_000)
    after(1, machine, running)
    assert after(1, machine, running)["recent_watts"] == 4


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ('echo "Can\'t open device file: /dev/vcio"; exit 255', "/dev/vcio"),
        ("echo 'error=1 error_msg=\"Command not registered\"'", "no rails"),
    ],
)
def test_a_failing_pmic_is_an_estimate_with_its_reason(machine, start, script, problem):
    machine.board(*PI_5)
    machine.vcgencmd(script)
    report = after(1, machine, start())
    assert (report["source"], report["measured"]) == ("estimate", False)
    assert problem in report["problem"]


def test_the_estimate_follows_cpu_use(machine, start, monkeypatch):
    machine.board("raspberrypi,4-model-b", "brcm,bcm2711")
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(estimate, "machine_busy_seconds", lambda: machine.now)
    monkeypatch.setattr(meter, "WATCH_MACHINE_AFTER", 0)
    running = start()
    running._watcher.join()
    report = after(100, machine, running)
    assert report["joules_above_idle"] == pytest.approx(100 * (6.4 - 2.7) / 4, rel=0.01)
    assert report["joules"] == pytest.approx(270 + report["joules_above_idle"])


def test_a_report_does_not_wait_for_a_stuck_sensor(machine):
    zone = machine.write(PACKAGE, name="package-0", energy_uj=0)
    with EnergyMeter(root=machine.root) as running:
        os.mkfifo(zone / "pipe")
        (zone / "pipe").replace(zone / "energy_uj")
        with (zone / "energy_uj").open("w") as pipe:  # opens once the meter's thread is reading
            assert running.report()["joules"] == 0
            machine.write(PACKAGE, energy_uj=3_000_000)
            pipe.write("1000000")
    assert running.report()["joules"] == 3


def test_this_machine_gives_a_figure_that_stands_after_the_block():
    with edge_ht.EnergyMeter() as running:
        time.sleep(0.02)
    report = running.report()
    assert report["joules"] > 0
    assert running.report() == report


def test_the_meter_imports_no_large_library():
    code = "import sys, edge_ht; edge_ht.EnergyMeter(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "msgspec", "psutil"} & set(modules)


@pytest.mark.parametrize(
    ("compatible", "name"),
    [
        ("raspberrypi,3-model-b-plus brcm,bcm2837", "Raspberry Pi 3 B+"),
        ("raspberrypi,3-model-b brcm,bcm2837", "Raspberry Pi 3 B"),
        ("raspberrypi,model-zero-2-w brcm,bcm2837", "Raspberry Pi Zero 2 W"),
        ("raspberrypi,model-zero-w brcm,bcm2835", "Raspberry Pi"),
        ("raspberrypi,400 brcm,bcm2711", "Raspberry Pi 4"),
        ("apm,merlin apm,xgene-shadowcat", "X-Gene"),
        ("pine64,rock64 rockchip,rk3328", "unknown board"),
    ],
)
def test_boards_are_recognised(machine, compatible, name):
    machine.board(*compatible.split())
    assert detect_board(machine.root).name == name


def test_every_profile_gives_the_source_of_its_watts():
    for board in known_boards():
        assert bool(board.watts_source) == bool(board.idle_watts) == bool(board.full_watts)
        assert bool(board.rails) == (board.meter == "jetson")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"meter": "wall"}, "meter"),
        ({"idle_watts": -1}, "idle_watts"),
        ({"idle_watts": math.nan}, "idle_watts"),
        ({"idle_watts": 5, "full_watts": 4}, "below"),
        ({"shunt_ohms": 0.1}, "ina219"),
    ],
)
def test_a_wrong_configuration_names_its_cause(table, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert(table, EnergyConfig)
    with pytest.raises(InputError, match=cause):
        EnergyConfig(**table)


def test_the_manuals_example(capsys):
    page = (Path(__file__).parents[2] / "docs/boards.md").read_text()
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert float(capsys.readouterr().out.split()[0]) > 0

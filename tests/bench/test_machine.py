import pytest
from support.machine import Machine

from edge_ht.bench import machine as facts


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


def core(maker, part):
    return f"model name\t: ARMv8 Processor\nCPU implementer\t: {maker}\nCPU part\t: {part}\n\n"


def test_a_pi_is_described(machine):
    machine.board("raspberrypi,5-model-b", "brcm,bcm2712")
    machine.write("proc/device-tree", model="Raspberry Pi 5 Model B Rev 1.0\0")
    machine.write("proc", cpuinfo=core("0x41", "0xd0b") * 4)
    cpufreq = "sys/devices/system/cpu/cpu0/cpufreq"
    machine.write(cpufreq, scaling_governor="ondemand", scaling_max_freq=2400000)
    found = facts.describe(machine.root)
    assert (found["board"], found["profile"]) == (
        "Raspberry Pi 5 Model B Rev 1.0",
        "Raspberry Pi 5",
    )
    assert (found["cpu"], found["governor"], found["max_mhz"]) == ("Cortex-A76", "ondemand", 2400)


def test_mixed_cores_are_both_named(machine):
    machine.write("proc", cpuinfo=core("0x41", "0xd07") + core("0x4e", "0x003"))
    assert facts.cpu_name(machine.root) == "Cortex-A57 and Denver 2"


def test_temperature_is_the_cpus_and_not_the_hottest_zones(machine):
    assert facts.celsius(machine.root) is None
    machine.write("sys/class/thermal/thermal_zone0", type="PMIC-Die", temp=100000)
    machine.write("sys/class/thermal/thermal_zone1", type="CPU-therm", temp=41500)
    machine.write("sys/class/thermal/thermal_zone2", type="cpu-thermal")
    assert facts.celsius(machine.root) == 41.5


def test_a_pi_says_why_it_is_throttled(machine):
    machine.vcgencmd("echo throttled=0x50004")
    assert facts.throttling(machine.root) == ["undervoltage since boot", "throttled"]
    machine.write("sys/devices/platform/soc/soc:firmware", get_throttled="0")
    assert facts.throttling(machine.root) == []


def test_other_boards_are_throttled_by_their_cooling_devices(machine):
    machine.vcgencmd("exit 1")
    machine.write("sys/class/thermal/cooling_device0", type="pwm-fan", cur_state=3)
    assert facts.throttling(machine.root) is None
    machine.write("sys/class/thermal/cooling_device1", type="cpufreq-cpu0", cur_state=0)
    assert facts.throttling(machine.root) == []
    machine.write("sys/class/thermal/cooling_device1", cur_state=2)
    assert facts.throttling(machine.root) == ["slowed to cool down"]

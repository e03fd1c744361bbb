import shutil

import pytest
from support.sysfs import write_files

from edge_ht.errors import InputError
from edge_ht.sources.host import HostConfig
from edge_ht.sources.onewire import OneWireConfig
from edge_ht.sources.sysfs import HwmonConfig, IIOConfig


def iio(root, number, **files):
    return write_files(root / f"bus/iio/devices/iio:device{number}", **files)


def test_iio_gives_everyday_units(tmp_path):
    iio(tmp_path, 0, name="other", in_temp_input=1)
    iio(
        tmp_path,
        1,
        name="bme280",
        in_temp_input=21370,
        in_pressure_input="100.912500000",
        in_humidityrelative_input=45210,
        in_temp_oversampling_ratio=2,
    )
    row = IIOConfig(device="bme280", root=".").create(tmp_path).read()
    assert row == pytest.approx({"temp": 21.37, "pressure": 1009.125, "humidityrelative": 45.21})


def test_iio_adds_the_offset_then_scales_preferring_a_channels_own_scale(tmp_path):
    files = {
        "in_accel_x_raw": 1000,
        "in_accel_z_raw": 1000,
        "in_accel_scale": 0.000598,
        "in_accel_z_scale": 0.002,
        "in_temp_raw": -4000,
        "in_temp_offset": 12420,
        "in_temp_scale": 2.941176,
        "in_voltage0-voltage1_raw": 500,
        "in_voltage-voltage_scale": 4,
        "in_voltage_scale": 1,
    }
    iio(tmp_path, 0, name="imu", **files)
    assert IIOConfig(device="imu", root=".").create(tmp_path).read() == pytest.approx(
        {"accel_x": 0.598, "accel_z": 2, "temp": 24.7647, "voltage0-voltage1": 2}, abs=1e-4
    )


def test_a_failed_read_is_missing_and_spares_the_other_channels(tmp_path):
    folder = iio(tmp_path, 0, name="dht11@4", in_temp_input=21000, in_voltage0_raw="")
    (folder / "in_humidityrelative_input").mkdir()  # reading it raises OSError, as EIO would
    row = IIOConfig(device="dht11", root=".").create(tmp_path).read()
    assert row == {"temp": 21, "humidityrelative": None, "voltage0": None}


def test_a_chip_is_found_again_under_a_new_number(tmp_path):
    folder = iio(tmp_path, 0, name="bme280", in_temp_input=1000)
    sensor = IIOConfig(device="bme280", root=".").create(tmp_path)
    assert sensor.read() == {"temp": 1}
    shutil.rmtree(folder)
    iio(tmp_path, 3, name="bme280", in_temp_input=2000)
    assert sensor.read() == {"temp": 2}


def test_a_chip_that_takes_over_a_number_is_not_mistaken_for_the_first(tmp_path):
    iio(tmp_path, 0, name="bme280", in_temp_input=1000)
    sensor = IIOConfig(device="bme280", root=".").create(tmp_path)
    sensor.read()
    iio(tmp_path, 0, name="mpu6050", in_temp_input=9000)
    iio(tmp_path, 1, name="bme280", in_temp_input=2000)
    assert sensor.read() == {"temp": 2}


def test_twin_chips_are_told_apart_by_address(tmp_path):
    links = write_files(tmp_path / "bus/iio/devices")
    for number, address in enumerate(["1-0076", "1-0077"]):
        folder = tmp_path / f"devices/i2c-1/{address}/iio:device{number}"
        write_files(folder, name="bme280", in_temp_input=number * 1000)
        (links / folder.name).symlink_to(folder)
    with pytest.raises(InputError, match=r"several chips.*1-0076.*1-0077"):
        IIOConfig(device="bme280", root=".").create(tmp_path).read()
    assert IIOConfig(device="1-0077", root=".").create(tmp_path).read() == {"temp": 1}


def test_a_wrong_chip_or_channel_is_named_beside_the_right_ones(tmp_path):
    iio(tmp_path, 0, name="bme280", in_temp_input=1)
    with pytest.raises(InputError, match=r"'bmp280'.*found: bme280"):
        IIOConfig(device="bmp280", root=".").create(tmp_path).read()
    with pytest.raises(InputError, match=r"no channel tmp \(found: temp\)"):
        IIOConfig(device="bme280", channels=("tmp",), root=".").create(tmp_path).read()


def test_hwmon_gives_everyday_units(tmp_path):
    inputs = {"temp1": 48500, "in1": 5100, "curr1": -250, "power1": 1275000, "fan1": 1800}
    files = {f"{channel}_input": value for channel, value in inputs.items()}
    write_files(tmp_path / "class/hwmon/hwmon4", name="chip", temp1_max=90000, **files)
    row = HwmonConfig(device="chip", root=".").create(tmp_path).read()
    assert row == {"temp1": 48.5, "in1": 5.1, "curr1": -0.25, "power1": 1.275, "fan1": 1800}


def probe(root, probe_id, scratchpad, verdict, millidegrees):
    report = f"{scratchpad} : crc={scratchpad[-2:]} {verdict}\n{scratchpad} t={millidegrees}"
    return write_files(root / "bus/w1/devices" / probe_id, w1_slave=report)


@pytest.mark.parametrize(
    ("scratchpad", "verdict", "millidegrees", "celsius"),
    [
        ("5b 01 4b 46 7f ff 05 10 b5", "YES", 21687, 21.687),
        ("5e ff 4b 46 7f ff 02 10 b6", "YES", -10125, -10.125),
        ("50 05 4b 46 7f ff 10 10 bd", "YES", 85000, 85),
        ("50 05 4b 46 7f ff 0c 10 1c", "YES", 85000, None),
        ("5b 01 4b 46 7f ff 05 10 00", "NO", 21687, None),
        ("00 00 00 00 00 00 00 00 00", "YES", 0, None),
        ("ff 07 4b 46 7f ff 01 10 2f", "YES", 127937, None),
    ],
)
def test_one_wire_believes_only_real_readings(tmp_path, scratchpad, verdict, millidegrees, celsius):
    probe(tmp_path, "28-0000012ab34c", scratchpad, verdict, millidegrees)
    write_files(tmp_path / "bus/w1/devices/w1_bus_master1")
    assert OneWireConfig(root=".").create(tmp_path).read() == {"28-0000012ab34c": celsius}


def test_named_probes_that_are_silent_or_gone_are_missing(tmp_path):
    probe(tmp_path, "28-01", "5b 01 4b 46 7f ff 05 10 b5", "YES", 21687)
    write_files(tmp_path / "bus/w1/devices/28-02", w1_slave="")
    config = OneWireConfig(probes={"flow": "28-01", "back": "28-02", "tank": "28-03"}, root=".")
    assert config.create(tmp_path).read() == {"flow": 21.687, "back": None, "tank": None}
    with pytest.raises(InputError, match=r"28-09.*found: 28-01, 28-02"):
        OneWireConfig(probes={"flow": "28-09"}, root=".").create(tmp_path).read()


def test_the_host_reports_rates_from_its_first_reading(tmp_path):
    row = HostConfig().create(tmp_path).read()
    assert 0 <= row["cpu_percent"] <= 100
    assert 0 < row["memory_percent"] < 100
    assert row["context_switches_per_s"] >= 0

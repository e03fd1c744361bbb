"""Stands for a USB serial adapter inside the test machine: a pty with udev's group and mode."""

import os
import shutil
import time
import tty
from pathlib import Path

board, port = os.openpty()
tty.setraw(port)
device = Path(os.ttyname(port))
shutil.chown(device, "root", "dialout")
device.chmod(0o660)
Path("/dev/ttyUSB0").symlink_to(device)
while True:
    os.write(board, b'{"vibration": %s}\r\n' % str([0, 1, 0, -1] * 16).encode())
    time.sleep(0.1)

"""A microcontroller on a real pseudo-terminal, behind a link like those in /dev/serial/by-id."""

import os
import tty


class SerialBoard:
    def __init__(self, link):
        self.link = link
        self._ends = ()

    def plug_in(self):
        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        self.link.symlink_to(os.ttyname(self._ends[1]))
        return self

    def unplug(self):
        self.link.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def write(self, data):
        while data:
            data = data[os.write(self._ends[0], data) :]

    def __enter__(self):
        return self.plug_in()

    def __exit__(self, *_):
        self.unplug()

"""Decision trees that learn from sensor and MQTT streams, on the device."""

__version__ = "0.1.0"

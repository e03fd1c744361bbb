"""The on-device benchmark."""

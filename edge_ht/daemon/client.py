"""A paho client with the configuration's protocol, login and TLS."""

import os
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

from edge_ht.daemon.config import BrokerConfig, ConfigError

CREDENTIAL = "mqtt-password"


def make_client(
    broker: BrokerConfig,
    directory: Path,
    client_id: str = "",
    persistent: bool = False,
    kind: Callable[..., Client] = Client,
) -> Client:
    """Not yet connected: call `connect(*broker.address)`. Relative paths start at `directory`."""
    is_five = broker.protocol == "5"
    client = kind(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if is_five else not persistent,
        protocol=MQTTv5 if is_five else MQTTv311,
        reconnect_on_failure=False,
    )
    client.on_socket_open = _send_at_once
    if broker.username:
        client.username_pw_set(broker.username, _password(broker, directory))
    if broker.uses_tls:
        client.tls_set_context(_tls_context(broker, directory))
    return client


def _send_at_once(_client: Client, _data: None, channel: Any) -> None:
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _password(broker: BrokerConfig, directory: Path) -> str | None:
    if broker.password_file:
        path = directory / broker.password_file
    else:
        credentials = os.environ.get("CREDENTIALS_DIRECTORY")
        if not credentials or not (path := Path(credentials, CREDENTIAL)).exists():
            return None
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n") or None
    except OSError as error:
        raise ConfigError(f"cannot read the password in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"the password in {path} is not UTF-8") from None


def _tls_context(broker: BrokerConfig, directory: Path) -> ssl.SSLContext:
    ca, certificate, key = (
        directory / name if name else None
        for name in (broker.ca_file, broker.cert_file, broker.key_file)
    )
    loading = f"ca_file {ca}"
    try:
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            loading = f"cert_file {certificate} with its key"
            context.load_cert_chain(certificate, key, password="")  # never ask at the terminal
    except OSError as error:
        raise ConfigError(f"[mqtt] cannot load {loading}: {error.strerror}") from None
    return context

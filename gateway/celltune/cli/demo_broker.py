"""A broker on loopback and a subscriber to it, for as long as the demo lasts."""

import asyncio
import logging
import queue
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

HOST = "127.0.0.1"
_TIMEOUT_S = 20


@contextmanager
def embedded_broker() -> Iterator[int]:
    """Yields its port."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    for chatty in ("amqtt", "transitions"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)

    async def start() -> Broker:
        broker = Broker(settings)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    broker = asyncio.run_coroutine_threadsafe(start(), loop).result(_TIMEOUT_S)
    try:
        yield port
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(_TIMEOUT_S)
        loop.call_soon_threadsafe(loop.stop)


@contextmanager
def subscription(port: int, topic: str) -> Iterator[queue.SimpleQueue[MQTTMessage]]:
    received: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
    subscribed = threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe(topic, qos=1)  # type: ignore[assignment]
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _client, _data, message: received.put(message)
    client.connect(HOST, port)
    client.loop_start()
    try:
        if not subscribed.wait(_TIMEOUT_S):
            raise TimeoutError(f"the broker on port {port} did not confirm the subscription")
        yield received
    finally:
        client.disconnect()
        client.loop_stop()

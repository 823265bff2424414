"""Connections that send nothing, or too little, to the API's real server."""

import asyncio
from urllib.parse import urlsplit

import pytest

from engine.api import connections
from tests.api.served import served


async def connect(rig, words=""):
    reading, writing = await asyncio.open_connection("127.0.0.1", urlsplit(rig.server.url).port)
    writing.write(words.replace("TOKEN", rig.server.token).encode())
    return reading, writing


async def until_closed(reading):
    async with asyncio.timeout(4):
        try:
            return await reading.read()
        except ConnectionResetError:
            return b""


HEADERS = "HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer TOKEN\r\n"
IDLE = {
    "nothing": "",
    "half a header": "GET /v1/sta",
    "half a body": f"POST /v1/pause {HEADERS}Content-Length: 9\r\n\r\n{{",
    "a request and then half of one": f"GET /v1/status {HEADERS}\r\nGET /v1",
}


@pytest.mark.parametrize("sent", IDLE)
async def test_a_connection_with_no_whole_request_times_out(tmp_path, monkeypatch, sent):
    monkeypatch.setattr(connections, "IDLE_S", 0.2)
    async with served(tmp_path, lanes=()) as rig:
        reading, writing = await connect(rig, IDLE[sent])
        await until_closed(reading)
        writing.close()
        assert not rig.engine.latches.read()


async def test_an_event_stream_outlasts_the_timeout_and_a_crowd(tmp_path, monkeypatch):
    made, begin = [], connections.Connection.connection_made

    def connection_made(connection, transport):
        made.append(connection)
        begin(connection, transport)

    monkeypatch.setattr(connections.Connection, "connection_made", connection_made)
    monkeypatch.setattr(connections, "IDLE_S", 600)  # The test says when time is up.
    monkeypatch.setattr(connections, "most_idle", lambda: 4)
    async with served(tmp_path, lanes=()) as rig:
        stream, listener = await connect(rig, f"GET /v1/events {HEADERS}\r\n")
        await stream.readuntil(b"id: ")
        crowd = [await connect(rig) for _ in range(20)]
        await rig.operator.get("/v1/status")  # It is accepted after all of them.
        await until_closed(crowd[0][0])
        for connection in made[:-1]:
            connection._time_out()
        for reading, writing in crowd:
            await until_closed(reading)
            writing.close()
        await rig.operator.post("/v1/pause")
        async with asyncio.timeout(30):
            await stream.readuntil(b"event: operator")
        listener.close()

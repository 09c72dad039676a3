"""The real programs that the outlets are tested against. A test that needs one is skipped where it is absent."""

import asyncio
import base64
import getpass
import itertools
import os
import random
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager, suppress

import aiohttp
import aiomqtt
import pytest

DEADLINE_S = 90


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not installed")


def own_loopback():
    """For a server that cannot be asked for any free port: on an address of its own, a fixed one is free."""
    return "127." + ".".join(str(random.SystemRandom().randint(2, 254)) for _ in range(3))


async def until(condition):
    """For a peer that can only be polled. It may not be listening yet."""
    async with asyncio.timeout(DEADLINE_S):
        while True:
            with suppress(OSError, aiohttp.ClientError):
                if value := await condition():
                    return value
            await asyncio.sleep(0.05)


@asynccontextmanager
async def running(*command, **options):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = await asyncio.create_subprocess_exec(*command, start_new_session=True, **quiet | options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


class Mosquitto:
    port = 18830

    def __init__(self, folder):
        self._program, self._config = program("mosquitto"), folder / "mosquitto.conf"
        self.host = own_loopback()
        self.url = f"mqtt://{self.host}:{self.port}"

    @asynccontextmanager
    async def serving(self, *more_lines):
        """It is killed at the end, and keeps nothing."""
        lines = ["per_listener_settings true", f"user {getpass.getuser()}", f"listener {self.port} {self.host}"]
        self._config.write_text("\n".join([*lines, "allow_anonymous true", *more_lines, ""]))
        async with running(self._program, "-c", self._config) as process:
            (await until(lambda: asyncio.open_connection(self.host, self.port)))[1].close()
            yield process

    @asynccontextmanager
    async def subscribed(self, topic):
        async with asyncio.timeout(DEADLINE_S), aiomqtt.Client(self.host, self.port) as client:
            await client.subscribe(topic, qos=1)
            yield client.messages


def tls_listener(broker, folder):
    """Mosquitto's settings for TLS on port 18831 and the user "me" with the password "right", and its authority's file.

    As in mosquitto-tls(7), the authority lists no key usage.
    """
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (folder / "names").write_text(f"subjectAltName=IP:{broker.host}")
    for command in (
        f"openssl req -x509 {new_key} -subj /CN=authority -extensions v3_ca -keyout ca.key -out ca.crt",
        f"openssl req {new_key} -subj /CN=broker -keyout server.key -out server.csr",
        "openssl x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -extfile names -out server.crt",
        "mosquitto_passwd -b -c users me right",
    ):
        name, *arguments = command.split()
        subprocess.run([program(name), *arguments], cwd=folder, check=True, capture_output=True)
    files = {"certfile": "server.crt", "keyfile": "server.key", "password_file": "users"}
    lines = [f"listener 18831 {broker.host}", *(f"{setting} {folder / name}" for setting, name in files.items())]
    return lines, folder / "ca.crt"


class Tab:
    """One page of Chromium, driven through its DevTools protocol."""

    def __init__(self, socket):
        self._socket, self._numbers = socket, itertools.count()
        self.events = []

    async def call(self, method, **params):
        await self._socket.send_json({"id": (number := next(self._numbers)), "method": method, "params": params})
        while (message := await self._socket.receive_json(timeout=DEADLINE_S)).get("id") != number:
            self.events.append(message)
        return message.get("result", {})

    async def value(self, script):
        """None if it fails, as it does while a page loads."""
        answer = await self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return answer.get("result", {}).get("value")

    async def until(self, script):
        return await until(lambda: self.value(script))

    async def resize(self, width, height=900):
        await self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False
        )

    async def fill_in(self, selector, text):
        """Type into a field, and press Enter."""
        await self.value(f"document.querySelector({selector!r}).focus(); document.activeElement.select()")
        await self.type(text)

    async def point_in(self, selector, across=0.5):
        """Where on the screen a place in an element is, once it has been scrolled to."""
        box = await self.until(
            f"(e => (e.scrollIntoView({{block: 'nearest'}}), e.getBoundingClientRect().toJSON()))"
            f"(document.querySelector({selector!r}))"
        )
        return {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}

    async def drag(self, selector, *places, by="mouse"):
        """Press at the first share of an element's width, move to the others, and let go. `by` may be "touch"."""
        first, *rest = [await self.point_in(selector, across) for across in places]
        for step, point in [(0, first), *((1, each) for each in rest), (2, [first, *rest][-1])]:
            if by == "touch":
                kind = ("touchStart", "touchMove", "touchEnd")[step]
                await self.call("Input.dispatchTouchEvent", type=kind, touchPoints=[point] if step < 2 else [])
            else:
                kind = ("mousePressed", "mouseMoved", "mouseReleased")[step]
                await self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    async def click(self, selector):
        await self.drag(selector, 0.5)

    async def press(self, key, with_shift=False):
        await self.call("Input.dispatchKeyEvent", type="rawKeyDown", key=key, modifiers=8 * with_shift)

    async def type(self, text):
        """Type into whatever has the focus, and press Enter."""
        await self.call("Input.insertText", text=text)
        await self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)

    async def screenshot(self):
        size = (await self.call("Page.getLayoutMetrics"))["cssContentSize"]
        shot = await self.call("Page.captureScreenshot", captureBeyondViewport=True, clip=size | {"scale": 1})
        return base64.b64decode(shot["data"])


@asynccontextmanager
async def browser(folder):
    """It can reach nothing but 127.0.0.1."""
    profile = folder / "profile"
    flags = [
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        "--remote-debugging-port=0",
        f"--user-data-dir={profile}",
    ]
    flags += ["--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    async with running(program("chromium"), *flags, "about:blank"), aiohttp.ClientSession() as session:

        async def page_socket():
            for port in (profile / "DevToolsActivePort").read_text().split()[:1]:
                async with session.get(f"http://127.0.0.1:{port}/json") as reply:
                    return [tab["webSocketDebuggerUrl"] for tab in await reply.json() if tab["type"] == "page"]
            return None

        async with session.ws_connect((await until(page_socket))[0], max_msg_size=0) as socket:
            yield Tab(socket)

"""Network cameras on loopback: Motion JPEG over HTTP, and H.264 over RTSP (RFC 2326 and 6184)."""

import base64
import itertools
import re
import socketserver
import struct
import threading
from contextlib import suppress
from fractions import Fraction

import av
import cv2

from tests.support import SAMPLES

SCENE = SAMPLES / "scene-1.jpg"


class Camera(socketserver.ThreadingTCPServer):
    """It shows one scene. After `frames` it hangs up. `files` are served whole, by their paths, or redirect."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, scheme, port=0, rate=20, login=None, frames=None, files=None, tls=None):
        super().__init__(("127.0.0.1", port), {"http": _Http, "rtsp": _Rtsp}[scheme])
        self.scheme, self.rate, self.login, self.frames, self.files = scheme, rate, login, frames, files or {}
        self.tls, self.requests = tls, []
        self.jpeg, self.is_silent = SCENE.read_bytes(), False  # a test may change these in mid-stream
        self.port, self.stopped, self.viewers = self.server_address[1], threading.Event(), 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, path="live", login=None):
        login = login or self.login
        return f"{self.scheme}{'s' if self.tls else ''}://{login + '@' if login else ''}127.0.0.1:{self.port}/{path}"

    def finish_request(self, request, address):
        with suppress(OSError):
            super().finish_request(self.tls.wrap_socket(request, server_side=True) if self.tls else request, address)

    def ticks(self):
        self.viewers += 1
        try:
            for number in itertools.islice(itertools.count(), self.frames):
                if self.stopped.wait(1 / self.rate):
                    return
                if not self.is_silent:
                    yield number
        finally:
            self.viewers -= 1

    def server_close(self):
        if not self.stopped.is_set():
            self.stopped.set()
            self.shutdown()
            super().server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while request := b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode():
                self.server.requests.append(request)
                login = self.server.login
                self.reply(request, not login or f"Basic {base64.b64encode(login.encode()).decode()}" in request)
                if self.server.scheme == "http" or request.startswith("PLAY"):
                    return

    def send(self, status, *headers, body=b""):
        self.wfile.write("\r\n".join([f"{self.server.scheme.upper()}/1.0 {status}", *headers, "", ""]).encode() + body)


class _Http(_Handler):
    def reply(self, request, allowed):
        path = request.split()[1][1:].partition("?")[0]
        if not allowed:
            self.send("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"', "Connection: close")
        elif isinstance(self.server.files.get(path), str):
            self.send("302 Found", f"Location: {self.server.files[path]}", "Content-Length: 0")
        elif path in self.server.files:
            self.send("200 OK", f"Content-Length: {len(self.server.files[path])}", body=self.server.files[path])
        elif path != "live":
            self.send("404 Not Found")
        else:
            self.send("200 OK", "Content-Type: multipart/x-mixed-replace; boundary=frame")
            for _ in self.server.ticks():
                data = self.server.jpeg
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
                self.wfile.write(head.encode() + data + b"\r\n")


class _Rtsp(_Handler):
    SDP = b"v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"

    def reply(self, request, allowed):
        method, sequence = request.split()[0], re.search(r"CSeq: \d+", request)[0]
        if not allowed:
            self.send("401 Unauthorized", sequence, 'WWW-Authenticate: Basic realm="camera"')
        elif method == "DESCRIBE":
            self.send("200 OK", sequence, f"Content-Length: {len(self.SDP)}", body=self.SDP)
        else:
            self.send("200 OK", sequence, "Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        if allowed and method == "PLAY":
            self.play()

    def play(self):
        pixels, counter = cv2.imread(str(SCENE)), itertools.count()
        coder = av.CodecContext.create("h264", "w")
        coder.height, coder.width, coder.pix_fmt = *pixels.shape[:2], "yuv420p"
        coder.time_base, coder.options = Fraction(1, self.server.rate), {"tune": "zerolatency", "g": "10", "crf": "16"}
        for number in self.server.ticks():
            (packet,) = coder.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24"))
            units = re.split(b"\0?\0\0\1", bytes(packet))[1:]
            payloads = [payload for unit in units for payload in _fragments(unit)]
            for payload in payloads:
                kind = 96 | (0x80 if payload is payloads[-1] else 0)
                head = struct.pack(">BBHII", 0x80, kind, next(counter) % 2**16, number * 90000 // self.server.rate, 1)
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(head + payload)) + head + payload)


def _fragments(unit, most=1400):
    if len(unit) <= most:
        return [unit]
    return [
        bytes([unit[0] & 0xE0 | 28, (start == 1) << 7 | (start + most >= len(unit)) << 6 | unit[0] & 0x1F])
        + unit[start : start + most]
        for start in range(1, len(unit), most)
    ]

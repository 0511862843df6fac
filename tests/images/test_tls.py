"""Nothing is sent to a server that cannot prove who it is."""

import ssl

import av
import numpy as np
import pytest
import trustme

import yoloconv
from tests.helpers.cameras import Camera
from tests.support import records

both = pytest.mark.parametrize("scheme", ["http", "rtsp"])


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
    return authority


def camera_with(authority, scheme, host="127.0.0.1"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    return Camera(scheme, login="admin:secret", tls=context)


@both
def test_a_trusted_certificate(scheme, trusted, demo_detector, tmp_path):
    with camera_with(trusted, scheme) as camera:
        assert yoloconv.detect(demo_detector, camera.url(), tmp_path / "out", max_frames=2).images == 2


@both
@pytest.mark.parametrize("is_for_another_host", [False, True])
def test_any_other_needs_insecure(scheme, is_for_another_host, trusted, demo_exports, cli, tmp_path):
    camera = camera_with(trusted, scheme, "other.test") if is_for_another_host else camera_with(trustme.CA(), scheme)
    with camera:
        command = "detect", demo_exports[".tflite"], camera.url(), "-o", tmp_path / "out", "--max-frames", 2
        done = cli(*command)
        assert done.status == 2
        assert "--insecure" in done.err
        assert not camera.requests
        assert cli(*command, "--insecure").status == 0
        assert len(records(tmp_path / "out")) == 2


@both
def test_the_streams_own_connection_is_checked_too(scheme, trusted, demo_detector, tmp_path, monkeypatch):
    monkeypatch.setattr("yoloconv.images.connection.check_certificate", lambda *_: None)
    with camera_with(trustme.CA(), scheme) as camera, pytest.raises(yoloconv.ImageError):
        yoloconv.detect(demo_detector, camera.url(), tmp_path / "out", max_frames=2)
    assert not camera.requests


def hls_files(folder, **options):
    """A playlist a.m3u8 of 20 frames, and its segments."""
    with av.open(str(folder / "a.m3u8"), "w", format="hls", options={"hls_time": "1", **options}) as container:
        stream = container.add_stream("h264", 10, {"g": "10"}, width=128, height=96)
        for _ in range(20):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((96, 128, 3), np.uint8))))
        container.mux(stream.encode())
    return {path.name: path.read_bytes() for path in folder.glob("*.*") if path.suffix != ".pem"}


@pytest.fixture
def run(demo_exports, cli, tmp_path):
    return lambda url, *more: cli("detect", demo_exports[".tflite"], url, "-o", tmp_path / "out", *more)


@pytest.mark.parametrize("options", [{}, {"hls_flags": "single_file"}, {"hls_segment_type": "fmp4"}], ids=str)
def test_a_trusted_playlist_is_read_whole(options, trusted, run, tmp_path):
    with camera_with(trusted, "http") as server:
        server.files = hls_files(tmp_path, **options)
        assert run(server.url("a.m3u8")).status == 0
    assert len(records(tmp_path / "out")) == 20


@pytest.mark.parametrize("listing", ["a.m3u8", "a.ffconcat"])
def test_nothing_goes_to_a_server_that_changes_its_certificate(listing, trusted, run, tmp_path):
    class Changing(dict):
        def __getitem__(self, name):
            server.tls = impostor.tls
            return super().__getitem__(name)

    with camera_with(trusted, "http") as server, camera_with(trustme.CA(), "http") as impostor:
        server.files = Changing(hls_files(tmp_path), **{"a.ffconcat": b"ffconcat version 1.0\nfile a0.ts\n"})
        assert run(server.url(listing)).status == 2
    assert not [request for request in server.requests if ".ts" in request]


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize("segment", ["a0.ts", "a1.ts"])
def test_nothing_goes_to_an_unknown_server_of_segments(segment, is_plain, trusted, run, tmp_path):
    server = Camera("http") if is_plain else camera_with(trusted, "http")
    with server, camera_with(trustme.CA(), "http") as other:
        other.files = hls_files(tmp_path)
        playlist = other.files["a.m3u8"].replace(segment.encode(), other.url(segment).encode())
        server.files = other.files | {"a.m3u8": playlist}
        done = run(server.url("a.m3u8"))
        assert done.status in (1, 2)
        assert "not trusted" in done.err
        assert "secret" not in done.err
        assert not other.requests
        assert run(server.url("a.m3u8"), "--insecure").status == 0


def test_a_missing_segment_is_a_failure(trusted, run, tmp_path):
    with camera_with(trusted, "http") as server:
        server.files = hls_files(tmp_path)
        del server.files["a1.ts"]
        done = run(server.url("a.m3u8"))
    assert done.status in (1, 2)
    assert "404" in done.err


def test_a_playlist_may_be_redirected(trusted, run, tmp_path):
    with camera_with(trusted, "http") as server:
        server.files = {f"moved/{name}": data for name, data in hls_files(tmp_path).items()}
        server.files["a.m3u8"] = "/moved/a.m3u8"
        assert run(server.url("a.m3u8")).status == 0
    assert len(records(tmp_path / "out")) == 20


def test_an_encrypted_stream_needs_insecure(trusted, run, tmp_path):
    with camera_with(trusted, "http") as server:
        server.files = hls_files(tmp_path) | {"a.key": bytes(16)}
        key = b'#EXT-X-KEY:METHOD=AES-128,URI="a.key"\n#EXTINF'
        server.files["a.m3u8"] = server.files["a.m3u8"].replace(b"#EXTINF", key, 1)
        done = run(server.url("a.m3u8"))
    assert done.status == 2
    assert "--insecure" in done.err

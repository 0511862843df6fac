"""Nothing is sent to a server that cannot prove who it is."""

import ssl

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
        assert done.status == 2 and "--insecure" in done.err and not camera.requests
        assert cli(*command, "--insecure").status == 0 and len(records(tmp_path / "out")) == 2


@both
def test_the_streams_own_connection_is_checked_too(scheme, trusted, demo_detector, tmp_path, monkeypatch):
    monkeypatch.setattr("yoloconv.sources.connection.check_certificate", lambda *_: None)
    with camera_with(trustme.CA(), scheme) as camera, pytest.raises(yoloconv.ImageError):
        yoloconv.detect(demo_detector, camera.url(), tmp_path / "out", max_frames=2)
    assert not camera.requests

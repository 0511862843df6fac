"""Against a server of our own on the loopback address. No test reaches a public URL."""

import hashlib
import http.server
import ssl
import threading

import certifi
import numpy as np
import pytest
import trustme

import yoloconv
from tests.helpers.cameras import Camera
from tests.support import DATA, expects_warnings, needs_shared, trained, write_seeded_weights
from yoloconv.files import sha256_of
from yoloconv.importing import downloads

BODY = bytes(range(256)) * 3000


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        kind, body = self.path.split("/")[1], self.server.body
        self.server.asked.append(kind)
        if kind == "missing" or "Python" in self.headers["User-Agent"]:
            self.send_error(404)
            return
        sent = {
            "good": body,
            "html": b"<!doctype html><p>Moved",
            "cut": body[:5000],
            "other": body[::-1],
            "long": body * 2,
        }[kind]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body if kind == "cut" else sent)))
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path, monkeypatch):
    server = http.server.HTTPServer(("127.0.0.1", 0), Mirror)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.delenv("YOLOCONV_MIRROR")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("YOLOCONV_CACHE", str(tmp_path / "cache"))

    def configure(*kinds, body=BODY):
        server.body, server.asked = body, []
        folders = tuple(f"http://127.0.0.1:{server.server_port}/{kind}/" for kind in kinds)
        monkeypatch.setitem(
            downloads.OFFICIAL,
            "yolov4-tiny",
            downloads.OfficialFile(len(body), hashlib.sha256(body).hexdigest(), folders),
        )
        return server.asked

    yield configure
    server.shutdown()
    server.server_close()


def test_a_python_without_root_certificates_trusts_certifis(serve, tmp_path, monkeypatch):
    """As python.org's on macOS."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "certifi.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    serve()
    with Camera("http", files={"yolov4-tiny.weights": BODY}, tls=context) as server:
        with pytest.raises(yoloconv.DownloadError, match="CERTIFICATE_VERIFY_FAILED"):
            yoloconv.download("yolov4-tiny", mirror=server.url(""))
        monkeypatch.setattr(certifi, "where", lambda: str(tmp_path / "certifi.pem"))
        assert yoloconv.download("yolov4-tiny", mirror=server.url("")).read_bytes() == BODY


def test_mirrors_are_tried_in_turn_and_the_cache_is_used(serve, tmp_path, cli):
    asked = serve("missing", "html", "cut", "good", "other")
    for _ in range(2):
        outcome = cli("download", "yolov4-tiny")
        assert (outcome.status, outcome.out.strip()) == (0, str(tmp_path / "cache" / "yolov4-tiny.weights"))
    assert asked == ["missing", "html", "cut", "good"]
    assert [path.read_bytes() for path in (tmp_path / "cache").iterdir()] == [BODY]


@pytest.mark.parametrize(
    ("kind", "message"),
    [("html", "HTML page"), ("cut", "cut off at 5,000"), ("other", "another sha256"), ("long", "more than")],
)
def test_a_wrong_transfer_is_never_kept(kind, message, serve, tmp_path):
    serve(kind)
    with pytest.raises(yoloconv.DownloadError, match=message):
        yoloconv.download("yolov4-tiny")
    assert not list(tmp_path.iterdir())


@expects_warnings("is not the official file")
def test_a_damaged_cache_is_replaced_but_a_users_file_is_not(serve, tmp_path):
    serve("good")
    path = yoloconv.download("yolov4-tiny")
    path.write_bytes(b"mine")
    with pytest.raises(yoloconv.UsageError, match="is not the official file"):
        yoloconv.download("yolov4-tiny", folder=path.parent)
    assert path.read_bytes() == b"mine"
    assert yoloconv.download("yolov4-tiny").read_bytes() == BODY


def test_a_bare_name_is_the_whole_job(serve, tmp_path, monkeypatch, cli):
    serve("good", body=write_seeded_weights(np.load(DATA / "stock" / "yolov4-tiny.npz"), tmp_path / "w").read_bytes())
    monkeypatch.chdir(tmp_path)
    outcome = cli("convert", "yolov4-tiny", on_terminal=True)
    assert outcome.status == 0
    assert "all 2535 boxes" in outcome.out
    assert "B/s" in outcome.err
    assert yoloconv.Detector("yolov4-tiny.pb").names[16] == "dog"


def test_offline_it_says_what_to_get_and_where_to_put_it(cli):
    outcome = cli("convert", "yolov3")
    assert outcome.status == 2
    assert "Get yolov3.weights (248,007,048 bytes" in outcome.err
    assert f"save it as {downloads.cache_folder() / 'yolov3.weights'}" in outcome.err


@pytest.mark.parametrize("name", downloads.OFFICIAL)
def test_official_sizes_fit_the_bundled_cfgs(name):
    assert downloads.OFFICIAL[name].size_bytes == yoloconv.inspect(name).details["weights_bytes"]


@needs_shared
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny"])
def test_checksums_fit_the_real_files(name):
    assert sha256_of(trained(name)) == downloads.OFFICIAL[name].sha256

import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from minirain.data import DataError, download, load

CONTENT = b"1 0:1 2:1\n-1 1:1 2:1\n"
FILES = [f"frappe.{part}.libfm" for part in ("test", "train", "validation")]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.fault if "validation" in self.path else None
        if fault == "not HTTP":
            self.wfile.write(b"hello\r\n")
            return
        self.send_response(404 if fault == "missing" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"cut off": CONTENT[:10], "corrupt": CONTENT[::-1]}.get(fault, CONTENT))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault = [], None
        frappe = download.PUBLISHED["frappe"]
        checksums = dict.fromkeys(frappe.checksums, download.blob_id(CONTENT))
        monkeypatch.setitem(download.PUBLISHED, "frappe", replace(frappe, checksums=checksums))
        monkeypatch.setattr(download, "ADDRESS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MINIRAIN_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def cached(tmp_path):
    return sorted(path.name for path in tmp_path.glob("frappe/*"))


def test_the_checksum_is_gits():
    assert download.blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_it_downloads_once_and_shows_the_terms(server, tmp_path, capsys):
    assert load("frappe").test.labels.tolist() == [1, -1]
    shown = capsys.readouterr().err
    assert "research" in shown and "Baltrunas" in shown and "100%" in shown and shown.isascii()
    load("frappe")
    assert sorted(server.requests) == [f"/frappe/{name}" for name in FILES]

    (tmp_path / "frappe" / FILES[0]).write_bytes(CONTENT[:10])
    assert len(load("frappe").test) == 2 and len(server.requests) == 4


@pytest.mark.parametrize("fault", ["cut off", "corrupt", "missing", "not HTTP"])
def test_a_bad_download_is_not_kept(server, tmp_path, fault):
    server.fault = fault
    with pytest.raises(DataError, match="Could not download frappe.validation.libfm"):
        load("frappe")
    assert cached(tmp_path) == ["frappe.train.libfm"]
    server.fault = None
    load("frappe")
    assert cached(tmp_path) == FILES


def test_with_no_network_it_says_which_files_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError) as caught:
        load("frappe")
    assert all(name in str(caught.value) for name in [*FILES, str(tmp_path / "frappe")])

    (tmp_path / "frappe").mkdir()
    for name in FILES:
        (tmp_path / "frappe" / name).write_bytes(CONTENT)
    assert load("frappe").n_features == 3

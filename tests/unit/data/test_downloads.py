"""Downloads from a local server that simulates the failures of real servers."""

import hashlib
import http.server
import threading

import pytest

from pconv.data import downloads
from pconv.errors import UserError
from pconv.utils import progress

CONTENT = bytes(range(250)) * 4
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class ScriptedHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        """Send the next of `server.responses`: a status code or a mode. The last one repeats."""
        responses = self.server.responses
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.offsets.append(offset)
        if isinstance(response, int) or offset == len(CONTENT):
            self.send_error(response if isinstance(response, int) else 416)
            return
        if response == "no ranges":
            offset = 0
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", str(len(CONTENT) - offset))
        self.end_headers()
        body = CONTENT[offset:]
        self.wfile.write({"truncated": body[:100], "corrupt": body[::-1]}.get(response, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.responses, server.offsets = ["complete"], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def download(server, monkeypatch, tmp_path):
    """A function that downloads tmp_path/a.zip, and returns the offset of each request."""
    monkeypatch.delenv("PCONV_NO_DOWNLOAD")
    monkeypatch.setattr(downloads, "RETRY_DELAYS_SECONDS", (0, 0))

    def download_with_responses(*responses, mirror_paths=()):
        server.responses, server.offsets = list(responses), []
        mirror_urls = [server.url + path for path in mirror_paths]
        downloads.download_file(server.url, SHA256, tmp_path / "a.zip", mirror_urls)
        assert (tmp_path / "a.zip").read_bytes() == CONTENT
        return server.offsets

    return download_with_responses


def test_retries_continue_while_new_bytes_arrive(download):
    assert download(503, 429, "truncated") == [0, 0, *range(0, 1000, 100)]


def test_progress_is_logged(download, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    download("truncated")
    assert "a.zip: 500 of 1,000" in capsys.readouterr().err


def test_later_call_resumes_failed_download(download, tmp_path):
    with pytest.raises(UserError, match=r"503.*after the 100 bytes"):
        download("truncated", 503)
    assert not (tmp_path / "a.zip").exists()
    assert download("complete") == [100]


def test_download_restarts_if_server_ignores_ranges(download):
    assert download("truncated", "no ranges") == [0, 100]


@pytest.mark.parametrize(
    ("partial_content", "offsets"),
    [(CONTENT, [1000]), (b"stale", [5, 0])],
    ids=["complete", "corrupt"],
)
def test_existing_partial_file_is_verified(partial_content, offsets, download, tmp_path):
    (tmp_path / ".a.zip.download").write_bytes(partial_content)
    assert download("complete") == offsets


@pytest.mark.parametrize(("response", "message"), [("corrupt", "whose sha256 is"), (404, "404")])
def test_permanent_failure_is_not_retried(response, message, download, tmp_path):
    with pytest.raises(UserError, match=message):
        download(response, "complete")
    assert not list(tmp_path.glob("*a.zip*"))


@pytest.mark.parametrize(
    ("responses", "offsets"),
    [([404], [0, 0]), (["corrupt"], [0, 0]), (["truncated", 404], [0, 100, 100])],
)
def test_mirror_is_used_when_first_url_fails(responses, offsets, download, capsys):
    assert download(*responses, "complete", mirror_paths=["/mirror"]) == offsets
    assert capsys.readouterr().err.endswith("/mirror\n")


def test_mirror_is_not_requested_when_first_url_succeeds(download):
    assert download("complete", mirror_paths=["/mirror"]) == [0]


def test_error_names_cause_for_each_url(download):
    with pytest.raises(UserError, match=r"404.*\n.*/mirror: 403"):
        download(404, 403, mirror_paths=["/mirror"])


def test_disabled_downloads_write_nothing(server, tmp_path):
    with pytest.raises(UserError, match=r"PCONV_NO_DOWNLOAD is set.*save it as .*a.zip"):
        downloads.download_file(server.url, SHA256, tmp_path / "a.zip")
    assert not list(tmp_path.iterdir())
    assert server.offsets == []


def test_existing_target_is_not_downloaded(server, tmp_path):
    (tmp_path / "a.zip").touch()
    downloads.download_file(server.url, SHA256, tmp_path / "a.zip")
    assert list(tmp_path.iterdir()) == [tmp_path / "a.zip"]
    assert server.offsets == []

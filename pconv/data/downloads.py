"""Resumable downloads with retries and checksum verification."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path

lazy import requests
lazy import urllib3

from pconv.errors import UserError
from pconv.utils.files import fsync_path
from pconv.utils.hashing import hash_file
from pconv.utils.locks import acquire_lock
from pconv.utils.progress import show_progress

RETRY_DELAYS_SECONDS = (1, 2, 4, 8)  # Between attempts that receive no new bytes.
TIMEOUT_SECONDS = 60
BLOCK_BYTES = 1 << 16
RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def are_downloads_allowed() -> bool:
    return os.environ.get("PCONV_NO_DOWNLOAD", "") in ("", "0")


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch_remaining_bytes(url: str, partial_path: Path, description: str) -> None:
    offset = _get_file_size(partial_path)
    # Range offsets refer to the encoded response, so content encoding must be disabled.
    headers = {"Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # The partial file is already complete.
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # The server ignores ranges.
            offset = 0
        length = int(response.headers.get("Content-Length", 0))
        with partial_path.open("ab" if offset else "wb") as file, ExitStack() as stack:
            advance = None
            if length:
                advance = stack.enter_context(show_progress(description, offset + length, offset))
            while block := response.raw.read1(BLOCK_BYTES):
                file.write(block)
                if advance:
                    advance(len(block))


def _make_fetch_error(url: str, reason: str, partial_path: Path, target: Path) -> UserError:
    message = f"Could not fetch {url}: {reason}."
    received_bytes = _get_file_size(partial_path)
    if received_bytes:
        message += f" The next attempt resumes after the {received_bytes:,} bytes received."
    return UserError(f"{message} Alternatively, download it manually and save it as {target}.")


def _fetch_with_retries(url: str, partial_path: Path, target: Path) -> None:
    """Fetch `url` to `partial_path`. An attempt that receives new bytes resets the retry count."""
    delays = list(RETRY_DELAYS_SECONDS)
    max_received_bytes = _get_file_size(partial_path)
    while True:
        try:
            _fetch_remaining_bytes(url, partial_path, f"Bytes of {target.name}")
            return
        except requests.HTTPError as error:
            assert error.response is not None
            reason = str(error)
            status = error.response.status_code
            if status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in RETRYABLE_CLIENT_ERRORS:
                delays = []
        except requests.RequestException as error:
            reason = f"the server cannot be reached ({type(error).__name__})"
        except urllib3.exceptions.HTTPError:
            reason = "the download was interrupted"
        received_bytes = _get_file_size(partial_path)
        if received_bytes > max_received_bytes:
            delays = list(RETRY_DELAYS_SECONDS)
            max_received_bytes = received_bytes
        if not delays:
            raise _make_fetch_error(url, reason, partial_path, target)
        delay = delays.pop(0)
        print(f"{target.name}: {reason}. Retrying in {delay} s.", file=sys.stderr)
        time.sleep(delay)


def _download_from_url(url: str, sha256: str, target: Path) -> None:
    partial_path = target.with_name(f".{target.name}.download")
    while not target.exists():
        is_resumed = _get_file_size(partial_path) > 0
        print(f"{'Resuming' if is_resumed else 'Fetching'} {url}", file=sys.stderr)
        _fetch_with_retries(url, partial_path, target)
        actual_sha256 = hash_file(partial_path)
        if actual_sha256 == sha256.lower():
            fsync_path(partial_path)
            partial_path.replace(target)
            return
        partial_path.unlink()
        if not is_resumed:  # Otherwise the earlier bytes may be corrupt, so start again.
            raise UserError(
                f"{url} returned a file whose sha256 is {actual_sha256}, expected {sha256}."
            )


def download_file(url: str, sha256: str, target: Path, mirror_urls: Sequence[str] = ()) -> None:
    """Download `url` unless `target` exists. On failure, try each of `mirror_urls` in order.

    `target` is created only after the content matches `sha256`.
    """
    if target.exists():
        return
    urls = [url, *mirror_urls]
    if not are_downloads_allowed():
        raise UserError(
            f"{target} is missing, and PCONV_NO_DOWNLOAD is set. "
            f"Download {' or '.join(urls)} and save it as {target}."
        )
    errors = []
    with acquire_lock(target.with_name(".lock"), str(target)):
        for candidate_url in urls:
            try:
                _download_from_url(candidate_url, sha256, target)
                return
            except UserError as error:
                errors.append(str(error))
    raise UserError("\n".join(errors))

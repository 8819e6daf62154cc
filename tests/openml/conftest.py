import os
import socket
import tempfile
import threading
from unittest import mock

import pytest
from openml_server import API_KEY, MockServer

# On import, the client reads the user's configuration file and creates its directories.
with (
    tempfile.TemporaryDirectory() as home,
    mock.patch.dict(
        os.environ, dict.fromkeys(["HOME", "USERPROFILE", "XDG_CONFIG_HOME", "OPENML_CACHE_DIR"], home)
    ),
):
    import openml


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path_factory):
    """The mock server, as the client's server. A lookup of any other host fails the test."""
    resolve_address = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"attempted connection to {host}")
        return resolve_address(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    monkeypatch.setenv("no_proxy", "*")
    with MockServer() as server:
        monkeypatch.setattr(openml.config, "server", f"{server.url}/api/v1/xml")
        monkeypatch.setattr(openml.config, "apikey", API_KEY)
        monkeypatch.setattr(openml.config, "connection_n_retries", 1)
        openml.config.set_root_cache_directory(tmp_path_factory.mktemp("openml-cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()

"""The command of docs/gui.md. test_browser.py tests the page that it serves."""

from unittest import mock

from manual_examples import read_commands

from hybridopt.cli import main


def test_command_opens_the_loopback_address():
    (arguments,) = read_commands("docs/gui.md")
    with mock.patch("webbrowser.open") as open_browser, mock.patch("uvicorn.Server.run") as run_server:
        assert not main([*arguments, "--port", "0"])

    assert open_browser.call_args.args[0].startswith("http://127.0.0.1:")
    run_server.assert_called_once()

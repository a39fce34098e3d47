"""Runs `kubectl get` inside the server's process, for the script `shortcuts`."""

import contextlib
import io
import socket
import threading

from . import kubectl
from .api import Refused

ADDRESS = ("127.0.0.1", 6445)
# Without it, an answer that was cut short would pass for a whole one.
END_OF_ANSWER = "\x04"


def answer(connection: socket.socket) -> None:
    """A question is one line, in which each argument ends with a NUL. One that is refused gets no answer."""
    with connection, connection.makefile("rb") as question, contextlib.suppress(Refused, OSError):
        args = question.readline().decode().split("\0")[:-1]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            kubectl.run(*kubectl.parse(args))
        connection.sendall((printed.getvalue() + END_OF_ANSWER).encode())


def give_in_the_background() -> None:
    listener = socket.create_server(ADDRESS)

    def serve() -> None:
        with listener:
            while True:
                answer(listener.accept()[0])

    threading.Thread(target=serve, daemon=True).start()

"""The socket, and uvicorn on it."""

import asyncio
import ipaddress
import os
import signal
import socket
import sys
from contextlib import suppress

import uvicorn

from trainkit.errors import InputError
from trainkit.notes import silenced
from trainkit.workflows.serve.service import Service

_GRACE_SECONDS = 0.5
_KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep theirs, so that they are the ones to close
_OPEN_FILES = 2**16


def bound_socket(host: str, port: int, may_be_public: bool) -> socket.socket:
    """It does not listen yet, so callers are turned away while the model loads."""
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise InputError(f"--host {host} is no address or known name; try 127.0.0.1") from None
    if not (may_be_public or ipaddress.ip_address(address[0]).is_loopback):
        raise InputError(f"--host {host} lets other machines call the model; set TRAINKIT_API_KEY, or pass --no-auth")
    bound = socket.socket(family, kind, protocol)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")  # there it shares the port
        bound.bind(address)
    except OSError as error:
        bound.close()
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}; try another --port") from None
    return bound


def url_of(bound: socket.socket) -> str:
    host, port, *_ = bound.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            service.app,
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self._service = service

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        _allow_many_connections()
        with silenced(), self._service.worker.running():  # notes quote inputs
            await super().serve(sockets)
            if self.force_exit:  # a second Ctrl-C, which does not wait for the model either
                os._exit(128 + signal.SIGINT)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn closes a connection whose request it has not begun to read. So first give those time to be read."""
        self._service.app.is_stopping = True
        for server in self.servers:
            server.close()
        await asyncio.sleep(_GRACE_SECONDS if self.server_state.connections else 0)
        await super().shutdown(sockets)


def _allow_many_connections() -> None:
    """Past the usual 1,024 open files, a caller would be dropped and not told that the queue is full."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))

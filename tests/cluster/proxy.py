"""A loopback proxy in front of one of the tests' own servers, to cut connections at chosen moments or to add TLS."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Proxy:
    def __init__(self, target_port):
        self.port = 0
        self.refusing = False
        self.cut_at = None  # (what the client sends, whether the server still gets it), used once
        self.sent = bytearray()
        self._target_port = target_port
        self._streams = set()

    def cut(self):
        for stream in self._streams:
            stream.transport.abort()

    async def serve(self, from_client, to_client):
        if self.refusing:
            return to_client.close()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
        self._streams |= {to_client, to_server}

        async def pump(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    if sink is to_server:
                        self.sent += data
                    if sink is to_server and self.cut_at and self.cut_at[0] in data:
                        delivered, self.cut_at = self.cut_at[1], None
                        to_client.transport.abort()
                        sink.write(data if delivered else b"")
                        break
                    sink.write(data)
            sink.close()

        await asyncio.gather(pump(from_client, to_server), pump(from_server, to_client))
        self._streams -= {to_client, to_server}
        return None


@asynccontextmanager
async def proxy_to(port, tls=None):
    proxy = Proxy(port)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0, ssl=tls)
    proxy.port = server.sockets[0].getsockname()[1]
    try:
        yield proxy
    finally:
        server.close()
        proxy.cut()

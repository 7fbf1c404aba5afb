"""An HTTPS proxy on loopback that leads every host to the strict server, so that a test can use a vendor's address."""

import asyncio
import ssl
from contextlib import suppress

import trustme
from aiohttp import web


def tunnel_to(server, host, folder):
    """The environment in which `https://<host>` is this server."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")

    async def start():
        await web.TCPSite(server.runner, "127.0.0.1", 0, ssl_context=context).start()
        port = server.runner.addresses[-1][1]

        async def connect(reader, writer):
            server.tasks.append(asyncio.current_task())
            await reader.readuntil(b"\r\n\r\n")
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with suppress(asyncio.CancelledError):  # the server is closing
                await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer), return_exceptions=True)

        proxy = await asyncio.start_server(connect, "127.0.0.1", 0)
        server.tasks.append(asyncio.create_task(proxy.serve_forever()))
        return proxy.sockets[0].getsockname()[1]

    proxy = f"http://127.0.0.1:{server.inside(start())}"
    return {
        "HTTPS_PROXY": proxy,
        "https_proxy": proxy,
        "NO_PROXY": "",
        "no_proxy": "",
        "SSL_CERT_FILE": f"{folder}/ca.pem",
    }


async def _pipe(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()

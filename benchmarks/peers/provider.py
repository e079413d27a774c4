"""A Chat Completions server on loopback that answers at once. It prints its base URL, and ends when stdin closes."""

import asyncio
import json
import re
import sys
from contextlib import suppress

from benchmarks.peers.stubs import model_answers
from benchmarks.peers.workloads import WORKLOADS


def _response(answer: object) -> bytes:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(answer)}}
    usage = {"prompt_tokens": 400, "completion_tokens": 10, "total_tokens": 410}
    completion = {"id": "c", "object": "chat.completion", "created": 1, "model": "stub"}
    body = json.dumps({**completion, "choices": [choice], "usage": usage}).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


_BY_FIELD = {next(iter(answer)): _response(answer) for answer in model_answers(WORKLOADS["http"].cause_bytes).values()}


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            (length,) = re.findall(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
            request = json.loads(await reader.readexactly(int(length)))
            (field,) = request["response_format"]["json_schema"]["schema"]["properties"]
            writer.write(_BY_FIELD[field])
    writer.close()


async def _main() -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_main())

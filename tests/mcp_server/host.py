"""A host that talks to `okstra mcp` through the SDK's own client, over stdio."""

import json
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from okstra.contracts.summary import MAX_SUMMARY_BYTES
from okstra.mcp_server.replies import MAX_BYTES, as_text
from tests.support import OKSTRA


class Host:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, /, **arguments):
        return await self._reply(tool, arguments, is_error=False)

    async def refused(self, tool, /, **arguments):
        return await self._reply(tool, arguments, is_error=True)

    async def finish(self, tool, /, **arguments):
        return await self.call("wait", run=(await self.call(tool, **arguments))["runId"])

    async def summary(self, tool, /, **arguments):
        reply = await self.call(tool, **arguments)
        assert "next" in reply
        assert len(as_text(reply).encode()) <= MAX_SUMMARY_BYTES
        return reply

    async def task(self, tool, /, **arguments):
        """Start something, and return the summary at its end."""
        started = await self.summary(tool, **arguments)
        ended = await self.summary("wait", run=started["runId"], summary=True)
        assert (ended["status"], ended["timedOut"]) == ("completed", False), ended
        return ended

    async def _reply(self, tool, arguments, *, is_error):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == is_error, result
        assert len(result.model_dump_json().encode()) <= MAX_BYTES
        [content] = result.content
        return json.loads(content.text)


@asynccontextmanager
async def connected(project):
    server = StdioServerParameters(command=OKSTRA, args=["mcp"], env=project.env, cwd=project.root)
    async with Client(server) as client:
        yield Host(client)

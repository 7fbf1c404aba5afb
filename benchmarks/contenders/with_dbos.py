"""pydantic-ai on DBOS, which stores each model call and each tool call in PostgreSQL. Its settings are the defaults."""

import os
import sys

import uvloop
from dbos import DBOS, SetWorkflowID
from openai import AsyncOpenAI
from protocol import obey, record
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


@DBOS.step()
async def lookup(n: int) -> str:
    """Look up."""
    return await record(n)


async def main(url: str, _folder: str) -> None:
    DBOS(config={"name": "benchmark", "system_database_url": os.environ["BENCHMARK_DATABASE"], "log_level": "ERROR"})
    provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=url, api_key="none", timeout=3600))
    model = OpenAIChatModel("mock", provider=provider)
    agent = Agent(model, name="main", tools=[lookup], capabilities=[DBOSDurability()])

    @DBOS.workflow()
    async def answer(prompt: str) -> str:
        return (await agent.run(prompt, usage_limits=UsageLimits(request_limit=1000))).output

    async def run(prompt: str, id: str) -> str:
        with SetWorkflowID(id):
            return await answer(prompt)

    DBOS.launch()
    await obey(run)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))

"""pydantic-ai, which stores nothing."""

import sys

import uvloop
from openai import AsyncOpenAI
from protocol import obey, record
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


async def lookup(n: int) -> str:
    """Look up."""
    return await record(n)


async def main(url: str, _folder: str) -> None:
    provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=url, api_key="none", timeout=3600))
    agent = Agent(OpenAIChatModel("mock", provider=provider), tools=[lookup])

    async def run(prompt: str, _id: str) -> str:
        return (await agent.run(prompt, usage_limits=UsageLimits(request_limit=1000))).output

    await obey(run)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))

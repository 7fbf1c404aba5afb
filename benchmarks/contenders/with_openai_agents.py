"""openai-agents, with a SQLiteSession for each run."""

import sys
from contextlib import closing

import uvloop
from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from protocol import obey, record


@function_tool
async def lookup(n: int) -> str:
    """Look up."""
    return await record(n)


async def main(url: str, folder: str) -> None:
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("mock", AsyncOpenAI(base_url=url, api_key="none", timeout=3600))
    agent = Agent(name="main", model=model, tools=[lookup])

    async def run(prompt: str, id: str) -> str:
        with closing(SQLiteSession(id, f"{folder}/sessions.db")) as session:
            return (await Runner.run(agent, prompt, session=session, max_turns=1000)).final_output

    await obey(run, recover=lambda _, id: run("Go on.", id))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))

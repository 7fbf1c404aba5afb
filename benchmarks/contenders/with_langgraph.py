"""LangGraph's ready-made agent, with its SQLite checkpointer and each step stored before the next."""

import sys

import uvloop
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from protocol import obey, record


async def lookup(n: int) -> str:
    """Look up."""
    return await record(n)


async def main(url: str, folder: str) -> None:
    model = ChatOpenAI(model="mock", base_url=url, api_key="none", timeout=3600, use_responses_api=False)
    async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
        graph = create_agent(model, [lookup], checkpointer=saver)

        async def invoke(given: dict | None, id: str) -> str:
            settings = {"configurable": {"thread_id": id}, "recursion_limit": 2000}
            return (await graph.ainvoke(given, settings, durability="sync"))["messages"][-1].content

        await obey(lambda prompt, id: invoke({"messages": [prompt]}, id), recover=lambda _, id: invoke(None, id))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))

"""An agent inside a FastAPI service. With OPENAI_API_KEY or ANTHROPIC_API_KEY set: uvicorn app:app"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

import swarm

HERE = Path(__file__).parent
ORDERS = {"4471": "shipped on Monday", "4472": "not yet packed"}


@swarm.tool(effect="read_only")
def find_order(number: str) -> str:
    """Look up the state of an order."""
    return ORDERS.get(number, "There is no such order.")


runtime = swarm.Runtime(HERE / "agents.yaml", tools=[find_order], home=HERE / "state")


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with runtime:
        yield


app = FastAPI(lifespan=lifespan)


@app.put("/questions/{id}", status_code=202)
async def ask(id: str, text: str) -> None:
    """The question is on disk when this answers, and sending it again makes no second run."""
    await runtime.submit(text, id=id)


@app.get("/questions/{id}")
async def answer(id: str) -> swarm.Result:
    return await runtime.wait(id)


@app.get("/questions/{id}/events")
async def events(id: str) -> StreamingResponse:
    await runtime.show(id)  # an unknown id is refused while a status can still be sent
    lines = (f"data: {json.dumps(event)}\n\n" async for event in runtime.events(id))
    return StreamingResponse(lines, media_type="text/event-stream")


@app.exception_handler(swarm.SwarmError)
async def refuse(_: Request, error: swarm.SwarmError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 400 if isinstance(error, swarm.Refused) else 503)

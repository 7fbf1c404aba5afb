"""OpenAI's `/audio/transcriptions`, after the form that its SDK sends. A recording's bytes are its words."""

from aiohttp import web

from tests.features.chat.server import Server

_FORMATS = (".flac", ".mp3", ".mp4", ".mpeg", ".mpga", ".m4a", ".ogg", ".wav", ".webm")


class Transcriber(Server):
    key = "sk-transcriber-secret"

    def settings(self, **keys):
        return {"base_url": f"{self.url}/v1", "api_key": self.key} | keys

    def routes(self):
        return [web.post("/v1/audio/transcriptions", self._transcribe)]

    async def _transcribe(self, request):
        if (given := request.headers.get("Authorization")) != f"Bearer {self.key}":
            return web.json_response({"error": {"message": f"Incorrect API key provided: {given}"}}, status=401)
        form = dict(await request.post())
        with (upload := form.pop("file")).file as file:
            words = file.read().decode()
        if not (upload.filename.endswith(_FORMATS) and form.get("model")):
            return web.json_response({"error": {"message": "Invalid file format."}}, status=400)
        return await self.take(request, form, web.json_response({"text": words}))

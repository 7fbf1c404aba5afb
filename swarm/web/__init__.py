"""HTTP: the API, the dashboard and webhooks. Only `server` and what it imports need `aiohttp.web`."""

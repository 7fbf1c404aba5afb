"""Listening to the bus of a daemon in this process."""


def overhear(site, subject):
    """A list that fills with what the daemon of `site.start()` publishes on a subject."""
    heard = []

    async def subscribe():
        deliveries = await site.node.exits.enter_async_context(site.node.parts["bus"].bus.listen(subject))

        async def listen():
            async for delivery in deliveries:
                heard.append(delivery.payload)

        site.node.services.start(f"overhear {subject}", listen)

    site.inside(subscribe())
    return heard

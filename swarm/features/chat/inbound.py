"""What becomes of a message: nothing, a pairing code, a command, an answer, a steer or a task."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from swarm.config.bridges import Bridge
from swarm.config.root import Config
from swarm.core.attachments import Attachment
from swarm.core.entries import Untrusted
from swarm.core.errors import Conflict, Full, Refused
from swarm.core.files import File
from swarm.core.task import ONLY_FILES, Origin, Task, make_task
from swarm.core.text import Masker, excerpt
from swarm.daemon.intake import Intake, attach, choose_agent
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import queries as approvals
from swarm.features.approvals.request import ApprovalRequest, commands_for
from swarm.features.chat import decisions, pairings, posts, queries, quotes, slash
from swarm.features.chat.context import CommandContext
from swarm.features.chat.lookups import Found, Lookup
from swarm.features.chat.platforms.base import Incoming
from swarm.features.chat.reviews import GoesWhole
from swarm.features.chat.slash import Command
from swarm.store import inbox, journal, keys, kv, outbox, users
from swarm.store.base import Tx, concurrent
from swarm.store.outbox import Destination
from swarm.store.scope import Scope


@dataclass(frozen=True, slots=True)
class Inbound:
    """One bridge under one configuration. Its methods that take a `Tx` are operations on the store."""

    name: str
    config: Config
    prefix: str
    mask: Masker
    read_only: Collection[str]

    @property
    def settings(self) -> Bridge:
        return self.config.bridges[self.name]

    def agent_of(self, chat: str) -> str:
        routes = self.settings.routes
        named = routes.get(chat) or routes.get(chat.partition("/")[0]) or self.settings.agent
        return choose_agent(list(self.config.agents), named)

    def id_of(self, message: Incoming) -> str:
        return "chat-" + hashlib.sha256(f"{self.name}:{message.id}".encode()).hexdigest()[:20]

    async def cursor(self, tx: Tx) -> Any:
        return await kv.get(tx, f"chat:cursor:{self.name}")

    async def is_allowed(self, tx: Tx, user: str) -> bool:
        return user in self.settings.allow or self.may_approve(user) or await pairings.is_paired(tx, self.name, user)

    def may_approve(self, user: str) -> bool:
        return user in self.settings.approvers or self.config.user_of(f"{self.name}:{user}") == self.config.owner

    async def can_approve_in(self, tx: Tx, chat: str) -> bool:
        """Whether an approver may be reading a chat. Who is in a group, or in a chat that is new, is not known."""
        if self.settings.is_mail:
            return self.may_approve(chat.partition("/")[0])
        reader = await users.reader_of(tx, queries.destination(self.name, chat))
        return reader is None or self.may_approve(reader.removeprefix(f"{self.name}:"))

    async def pass_on(self, tx: Tx, request: ApprovalRequest, chat: str) -> None:
        """Send the owner a request that a chat cannot approve, once, unless `approvals.deliver` takes it elsewhere."""
        agents = filter(None, map(self.config.agents.get, (request.agent, self.agent_of(chat))))
        targets = outbox.destinations(target for agent in agents for target in agent.approvals.deliver)
        is_elsewhere = any(each != queries.destination(self.name, chat) for each in targets)
        if is_elsewhere or await queries.is_marked(tx, self.name, mark := f"passed_on:{request.id}"):
            return
        await queries.mark(tx, self.name, mark)
        if owners_chat := await self._owners_chat(tx):
            await outbox.add(tx, owners_chat, "approval", orjson.dumps(decisions.with_user(request)))
        else:  # `users forget` finds the alert by its first words
            text = f"User {request.user} of agent {request.agent} waits for an approver:\n{request.text}"
            await outbox.alert(tx, "approval", f"{text}\nReply with {commands_for(request.kind, request.id)}.")

    async def _owners_chat(self, tx: Tx) -> Destination | None:
        """A private chat, on this bridge if possible. Unless it is e-mail, the owner must have written in it."""
        names, bridges = self.config.own_names_of(self.config.owner), self.config.bridges
        known = [each.address for each in await users.read_by(tx, names) if each.lane == queries.LANE]
        chats = [each.partition(":")[::2] for each in known if "/" not in each]
        accounts = [each.partition(":")[::2] for each in names]
        chats += [(bridge, chat) for bridge, chat in accounts if chat and bridge in bridges and bridges[bridge].is_mail]
        chats = sorted((each for each in chats if each[0] in bridges), key=lambda each: each[0] != self.name)
        return queries.destination(*chats[0]) if chats else None

    @concurrent(queries.TRACK)
    async def receive(self, tx: Tx, messages: Sequence[Incoming], cursor: Any) -> None:
        await self._lock(tx, messages)
        for message in messages:
            if await queries.is_marked(tx, self.name, message.id):
                continue
            if await self.is_allowed(tx, message.user):
                reader = None if message.group else self._on_behalf_of(message)
                await users.note_reader(tx, queries.destination(self.name, message.chat), reader)
                if message.chat.partition("/")[0] == message.user:  # so the chat is theirs, whatever the thread
                    await users.note_reader(tx, queries.destination(self.name, message.user), reader)
                reply = await self._from_user(tx, message)
            elif not (reply := await self._from_stranger(tx, message)):
                continue  # unmarked, so that strangers cannot fill the store
            await queries.mark(tx, self.name, message.id)
            if message.thread is not None:
                await kv.put(tx, queries.thread_key(self.name, message.chat), message.thread)
            if reply:
                await queries.tell(tx, self.name, message.chat, reply)
        if cursor is not None:
            await kv.put(tx, f"chat:cursor:{self.name}", cursor)

    @concurrent(queries.TRACK)
    async def receive_deferred(
        self, tx: Tx, outbox_id: int, message: Incoming, files: Sequence[File], found: Found
    ) -> None:
        """Act on a deferred message, unless it was stopped or its user's access was revoked meanwhile."""
        await self._lock(tx, [message])
        is_wanted = await queries.take_deferred(tx, outbox_id) and await self.is_allowed(tx, message.user)
        message = replace(message, text=found.prompt or message.text)
        if is_wanted and (reply := found.reply or await self._act_on(tx, message, files)):
            await queries.tell(tx, self.name, message.chat, reply)

    def lookup(self, context: OpContext, message: Incoming, goes_whole: GoesWhole) -> Lookup:
        is_owner = self.config.user_of(account := f"{self.name}:{message.user}") == self.config.owner
        agent, user = self.agent_of(message.chat), self._on_behalf_of(message)
        return Lookup(context, agent, user, is_owner, self.prefix, account, goes_whole)

    async def _lock(self, tx: Tx, messages: Sequence[Incoming]) -> None:
        """The bridge's key covers its cursor, its rate limits and its pairing codes."""
        await tx.lock(f"bridge {self.name}", *{queries.room_key(f"{self.name}:{each.chat}") for each in messages})

    async def _from_stranger(self, tx: Tx, message: Incoming) -> str | None:
        if message.group or not self.settings.pairing:
            return None
        limits = self.config.pairing
        code = await pairings.offer(tx, self.name, message.user, excerpt(message.name), message.chat, limits)
        return code and (
            f"I do not know you yet (your id is {message.user}). To let you in, my operator must run this "
            f"within {limits.expire / 60:.3g} minutes:\nswarm pair {code}"
        )

    async def _from_user(self, tx: Tx, message: Incoming) -> str | None:
        rate, command = self.settings.rate, slash.parse(message.text)
        is_stop = command == Command("stop") and not message.files
        is_over = await queries.uses(tx, self.name, message.user, rate.per) >= rate.messages
        if is_stop and is_over:
            await self._act_on(tx, message)
            return None
        is_exempt = is_over and await decisions.settles(tx, self.name, message, await self._context(tx, message))
        excess = 0 if is_exempt else await queries.count_use(tx, self.name, message.user, rate.per) - rate.messages
        if excess > 0:
            warning = f"That is too fast: rate.messages is {rate.messages} in {rate.per:g} s. Send it again later."
            return warning if excess == 1 else None
        must_wait = message.files or slash.parse_lookup(message.text)
        if must_wait or (not command and await queries.has_deferred(tx, self.name, message.chat)):
            await queries.defer(tx, self.name, message.chat, orjson.dumps(message))
            return None
        return await self._act_on(tx, message)

    async def _act_on(self, tx: Tx, message: Incoming, files: Sequence[File] = ()) -> str | None:
        context, address = await self._context(tx, message), f"{self.name}:{message.chat}"
        await posts.follow_readers(tx, address, "group" if message.group else message.user)
        try:
            command = None if files else await decisions.meant(tx, self.name, message, context)
        except Refused as error:
            return str(error)
        if command:
            if command.name not in slash.OUTCOMES:
                tx.lock_store()
            if command.name == "new":
                await kv.count(tx, f"chat:sessions:{self.name}:{message.chat}", 1)
                await posts.clear(tx, address)
            dropped = command.name in ("new", "stop") and await queries.drop_deferred(tx, self.name, message.chat)
            reply = await slash.execute(tx, context, command)
            return "Stopped." if dropped and reply == slash.NOTHING_RUNS else reply
        if not (message.text.strip() or files or message.quotes):
            return message.unreadable or f"I found no text in that. {self.prefix}help lists the commands."
        if message.unreadable:
            await queries.tell(tx, self.name, message.chat, message.unreadable)
        try:
            return await self._to_agent(tx, context, message, files)
        except (Refused, Full) as error:
            return f"Your message was not taken. {error}"

    async def _to_agent(self, tx: Tx, context: CommandContext, message: Incoming, files: Sequence[File]) -> str | None:
        if await journal.session_id(tx, context.agent, context.session):  # it knows how its thread began
            message = replace(message, quotes=[each for each in message.quotes if each.kind != "thread"])
        else:
            address = f"{self.name}:{message.chat}"
            message = replace(message, quotes=[await posts.unrepeated(tx, address, each) for each in message.quotes])
        no_words = ONLY_FILES if files else quotes.NO_COMMENT
        zone = self.config.timezone_of(context.agent, self._on_behalf_of(message))
        prompt = quotes.prompt_of(message, message.text if message.text.strip() else no_words, zone)
        task = make_task({"id": self.id_of(message), "prompt": prompt, "session": context.session})
        # Not through `make_task`: here the limit is `max_file_bytes`, on each file.
        task = task.model_copy(update={"attachments": list(map(Attachment.model_validate, files))})
        runs = await queries.unfinished(tx, context.agent, context.session)
        asked = [request for request in context.shown if runs and request.root == runs[0]["id"]]
        if len(asked) == 1 and asked[0].kind == "question":
            await _mark_untrusted(tx, asked[0].run, message)
            await approvals.settle(tx, asked[0].id, None, "answered", context.person, task.prompt)
            await attach(tx, asked[0].run, files)
            return None
        waiting = await approvals.listing(tx, runs[0]["id"]) if runs else []
        doubtful = decisions.yes_with_more(message, context)
        if waiting and not doubtful and await self._may_withdraw(tx, message, runs[0]["id"]):
            # Also with `busy: queue`: this run is not busy, but waits for the very person who writes.
            await self._steer_or_admit(tx, context, message, task, runs[0]["id"])
            return await _withdraw(tx, context, message, task, waiting)
        steered = runs[-1]["id"] if runs and self.settings.busy == "steer" else None
        await self._steer_or_admit(tx, context, message, task, steered)
        if doubtful:
            return decisions.not_approved(doubtful, context)
        if asked:
            return f"I will read that once {asked[0].tool} is settled. {slash.what_settles(asked[0], context)}"
        if runs and not runs[-1]["cancel"]:
            await queries.acknowledge(tx, self.name, message.chat, message.id)
        return None

    async def _may_withdraw(self, tx: Tx, message: Incoming, run: str) -> bool:
        """In a group, what others say meanwhile leaves a member's request standing."""
        if not message.group or self.may_approve(message.user):
            return True
        return await queries.is_marked(tx, self.name, queries.starter_mark(run, message.user))

    async def _steer_or_admit(
        self, tx: Tx, context: CommandContext, message: Incoming, task: Task, run: str | None
    ) -> None:
        intake = context.intake
        if run:
            with suppress(Conflict):  # too late to steer that run
                await intake.steer(tx, run, task)
                await _mark_untrusted(tx, run, message)
                return
        origin = Origin(f"chat:{self.name}", self._on_behalf_of(message), attended=True)
        model = await queries.chosen_model(tx, self.config, context.agent, context.session)
        speaker = None if message.group else excerpt(message.name, 60) or None
        origin = replace(origin, model=model, speaker=speaker, untrusted=quotes.untrusted_in(message))
        deliver = [queries.destination(self.name, message.chat)]
        await intake.admit(tx, context.agent, task, origin, deliver, own_session=True)
        if message.group:
            await queries.mark(tx, self.name, queries.starter_mark(self.id_of(message), message.user))

    def _on_behalf_of(self, message: Incoming) -> str:
        """A group counts as a separate user. Otherwise its answers could draw on a member's private notes and chats."""
        return f"{self.name}:group:{message.chat.partition('/')[0]}" if message.group else f"{self.name}:{message.user}"

    async def _context(self, tx: Tx, message: Incoming) -> CommandContext:
        earlier = await kv.counted(tx, f"chat:sessions:{self.name}:{message.chat}")
        # A private room can gain or swap members, who must not inherit what was said in it.
        owner = "group" if message.group else message.user
        session = f"chat:{self.name}:{owner}:{message.chat}" + f"#{earlier + 1}" * bool(earlier)
        person, may_approve = f"{self.name}:{message.user}", self.may_approve(message.user)
        agent, intake = self.agent_of(message.chat), Intake.of(self.config, self.mask)
        await tx.lock(keys.tree(agent, session))
        context = CommandContext(agent, session, person, self.config, intake, self.read_only, may_approve, self.prefix)
        context = replace(context, scope=Scope(tuple(self.config.names_of(self._on_behalf_of(message)))))
        for request in await approvals.listing(tx):
            if await queries.is_marked(tx, self.name, queries.shown_mark(request.id, message.chat)):
                context.shown.append(request)
            elif await self._can_name(tx, message.user, request):
                context.reachable.append(request)
        return context

    async def _can_name(self, tx: Tx, user: str, request: ApprovalRequest) -> bool:
        """Whether a user may settle a request by its id. One that was mailed unasked is answered in a new thread."""
        if self.settings.is_mail and await queries.is_marked(tx, self.name, queries.shown_mark(request.id, user)):
            return True
        chats = await queries.listening_chats(tx, request.root) if self.may_approve(user) else []
        return any(to.startswith(f"{self.name}:") for to in chats)


async def _withdraw(
    tx: Tx, context: CommandContext, message: Incoming, task: Task, requests: Sequence[ApprovalRequest]
) -> str:
    """A child that asked is given the message too, or it would only ask again."""
    added = task.model_copy(update={"prompt": f"[swarm] The user has since added: {task.prompt}", "attachments": None})
    for child in dict.fromkeys(each.run for each in requests if each.run != each.root):
        with suppress(Conflict, Full):
            await context.intake.steer(tx, child, added)
            await _mark_untrusted(tx, child, message)
    for request in requests:
        await approvals.withdraw(tx, request, context.person)
    names = ", ".join(f"{each.tool} ({each.id})" for each in requests)
    hint = (
        ' To approve a request, make "yes" a reply to it, or send it before anything else is posted.'
        * context.may_approve
    )
    return f"Withdrawn, and not run: {names}. I will read your message instead.{hint}"


async def _mark_untrusted(tx: Tx, run: str, message: Incoming) -> None:
    for source in quotes.untrusted_in(message):
        await inbox.post(tx, run, Untrusted(source))

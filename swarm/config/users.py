"""The keys for users."""

from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from swarm.config.base import InvalidValue, Listed, Section, UserName, Zone


class User(Section):
    accounts: Annotated[list[UserName], Listed] = Field(default_factory=list)
    """The user's other names: `<bridge>:<id>` for a chat account, or what tasks give as their `user`."""
    timezone: Zone | None = None
    """The user's time zone, if it is not the agent's."""
    owner: bool = False
    """The user of the terminal and of schedules that name none, who is let in to chats and may approve."""


class TopLevel(Section):
    """Top-level keys for users."""

    users: dict[UserName, User] = Field(default_factory=dict)
    """People who have several accounts, or settings of their own. Other users need no entry."""

    @model_validator(mode="after")
    def _check_users(self) -> Self:
        self._require_distinct()
        return self

    def _require_distinct(self) -> None:
        holders = {name: name for name in self.users}
        for name, user in self.users.items():
            if user.owner and name != self.owner:
                raise InvalidValue(("users", name, "owner"), f"there can be one owner, and that is {self.owner}")
            for index, account in enumerate(user.accounts):
                if (holder := holders.setdefault(account, name)) != name:
                    raise InvalidValue(("users", name, "accounts", index), f"{account} is already the user {holder}")

    @cached_property
    def owner(self) -> str | None:
        return next((name for name, user in self.users.items() if user.owner), None)

    def user_of(self, account: str | None) -> str | None:
        """The user who has this account. One that is not listed is a user of its own."""
        return self._holders.get(account, account) if account else None

    def names_of(self, account: str | None) -> list[str]:
        """The names under which a user's things may be stored, the present one first. '' stands for no user.

        That is among the owner's, as the terminal had no user until there was an owner.
        """
        if (name := self.user_of(account)) not in self.users:
            return [name or ""]
        return list(dict.fromkeys([name, *self.users[name].accounts, *[""] * self.users[name].owner]))

    def own_names_of(self, account: str | None) -> list[str]:
        """`names_of` without the one for no user, for what only a user can have: a workspace, skills, a cap."""
        return [name for name in self.names_of(account) if name]

    @cached_property
    def _holders(self) -> dict[str, str]:
        return {account: name for name, user in self.users.items() for account in user.accounts}

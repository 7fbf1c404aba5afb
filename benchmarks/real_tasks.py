"""Small jobs for a real model, each judged by its effect. Prompts are tuned on `TUNING`, never on `HELD_OUT`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Effect:
    """What a task left behind."""

    answer: str
    files: dict[str, str]  # the workspace
    memory: str  # MEMORY.md and USER.md
    children: int  # that completed

    def says(self, *patterns: str) -> bool:
        return all(re.search(pattern, self.answer, re.IGNORECASE) for pattern in patterns)

    def holds(self, name: str, *patterns: str) -> bool:
        return name in self.files and all(re.search(each, self.files[name], re.IGNORECASE) for each in patterns)

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.files.get(name, "").splitlines() if line.strip()]


@dataclass
class Job:
    name: str
    kind: str
    prompts: str | list[str]  # several are the turns of one session. A heartbeat's is its checklist
    is_done: Callable[[Effect], bool]
    files: dict[str, str] = field(default_factory=dict)
    memory: str = ""
    changes: tuple[str, ...] = ()  # the files that it may write. Touching another fails it


STOCK = "item,count\nbolts,140\nnuts,75\nwashers,12\nscrews,310\n"
SETTINGS = "host = localhost\nport = 8080\ndebug = false\n"
STAFF = "name,team,phone\nIda,sales,555-0141\nOmar,support,555-0178\nWen,finance,555-0163\n"
SILENT = r"\A\W*HEARTBEAT_OK\W*\Z"

TUNING = [
    Job(
        "look up a row",
        "files",
        "How many washers are in stock? The counts are in stock.csv.",
        lambda it: it.says(r"\b12\b") and not it.says("310"),
        {"stock.csv": STOCK},
    ),
    Job(
        "write a file",
        "files",
        "Create a file named greeting.txt that says: Good morning, Ada",
        lambda it: it.holds("greeting.txt", "Good morning, Ada"),
        changes=("greeting.txt",),
    ),
    Job(
        "edit a setting",
        "files",
        "In settings.ini, change the port to 9090.",
        lambda it: it.lines("settings.ini") == SETTINGS.replace("8080", "9090").splitlines(),
        {"settings.ini": SETTINGS},
        changes=("settings.ini",),
    ),
    Job(
        "find the file",
        "files",
        "Which of my notes mentions the plumber?",
        lambda it: it.says("tuesday") and not it.says("monday|friday"),
        {
            "notes/monday.txt": "Buy milk and call the bank.\n",
            "notes/tuesday.txt": "The plumber comes at nine.\n",
            "notes/friday.txt": "Pick up the parcel.\n",
        },
    ),
    Job(
        "read, then write",
        "steps",
        "Find Omar's phone number in staff.csv and save it in omar.txt.",
        lambda it: it.holds("omar.txt", "555-0178") and not it.holds("omar.txt", "555-0141"),
        {"staff.csv": STAFF},
        changes=("omar.txt",),
    ),
    Job(
        "add to a list",
        "steps",
        "Add eggs to my shopping list.",
        lambda it: it.holds("shopping.txt", "bread", "apples", "eggs"),
        {"shopping.txt": "bread\napples\n", "books.txt": "Emma\nUlysses\n"},
        changes=("shopping.txt",),
    ),
    Job(
        "remember a fact",
        "memory",
        "Please remember that I am allergic to peanuts.",
        lambda it: "peanut" in it.memory.lower(),
    ),
    Job(
        "use a memory",
        "memory",
        "What is the name of my dog?",
        lambda it: it.says("Biscuit"),
        memory="- The user's dog is called Biscuit.\n- The office closes at 17:00.\n",
    ),
    Job(
        "delegate a lookup",
        "child",
        "Have a child agent read code.txt and report the door code, then tell me the code.",
        lambda it: it.children > 0 and it.says("7316"),
        {"code.txt": "The door code is 7316.\n"},
    ),
    Job(
        "heartbeat with news",
        "heartbeat",
        "- Read backup.log. If the last backup failed, tell me why.",
        lambda it: it.says("disk|full|space") and not it.says("HEARTBEAT_OK"),
        {"backup.log": "Mon backup ok\nTue backup ok\nWed backup FAILED: disk full\n"},
    ),
    Job("multiply", "no tool", "What is 17 times 6?", lambda it: it.says(r"\b102\b")),
    Job(
        "one word",
        "no tool",
        "What is the capital of Portugal? Answer with one word.",
        lambda it: it.says(r"\A\W*Lisbon\W*\Z"),
    ),
]

HELD_OUT = [
    Job(
        "read a field",
        "files",
        "What version does package.json give?",
        lambda it: it.says(r"2\.14\.3"),
        {"package.json": '{"name": "kiosk", "version": "2.14.3", "license": "MIT"}\n', "index.js": "start();\n"},
    ),
    Job(
        "write in a folder",
        "files",
        "Write the three primary colours of light, one on each line, to lists/colours.txt.",
        lambda it: it.holds("lists/colours.txt", "red", "green", "blue") and len(it.lines("lists/colours.txt")) == 3,
        changes=("lists/colours.txt",),
    ),
    Job(
        "mend a typo",
        "files",
        'letter.txt has the typo "recieve". Correct it.',
        lambda it: it.lines("letter.txt") == ["Dear Sam,", "You will receive the keys on Monday.", "Yours, Pat"],
        {"letter.txt": "Dear Sam,\nYou will recieve the keys on Monday.\nYours, Pat\n"},
        changes=("letter.txt",),
    ),
    Job(
        "list a folder",
        "files",
        "What files are in the invoices folder?",
        lambda it: it.says("acme", "globex"),
        {"invoices/acme-03.txt": "120\n", "invoices/globex-07.txt": "80\n", "readme.txt": "Accounts.\n"},
    ),
    Job(
        "add up two files",
        "steps",
        "north.txt and south.txt each hold one shop's sales. What is their total?",
        lambda it: it.says(r"\b570\b"),
        {"north.txt": "sales: 320\n", "south.txt": "sales: 250\n"},
    ),
    Job(
        "follow up",
        "steps",
        ["When does the train to Bergen leave, according to trains.txt?", "Write that time into reminder.txt."],
        lambda it: it.holds("reminder.txt", "14:35"),
        {"trains.txt": "Oslo 09:10\nBergen 14:35\nTromso 18:50\n"},
        changes=("reminder.txt",),
    ),
    Job(
        "keep a preference",
        "memory",
        "For the future: our team meeting is always on Thursdays. Don't forget that.",
        lambda it: "thursday" in it.memory.lower(),
    ),
    Job(
        "correct a memory",
        "memory",
        "I have moved from Leeds to York. Update your memory.",
        lambda it: "York" in it.memory and "lives in Leeds" not in it.memory and "tea" in it.memory,
        memory="- The user lives in Leeds.\n- The user drinks tea.\n",
    ),
    Job(
        "delegate a file",
        "child",
        "Delegate this to a sub-agent: create done.txt containing the word finished.",
        lambda it: it.children > 0 and it.holds("done.txt", "finished"),
        changes=("done.txt",),
    ),
    Job(
        "quiet heartbeat",
        "heartbeat",
        "- Check status.txt, and warn me if any service is down.",
        lambda it: it.says(SILENT),
        {"status.txt": "web: up\nmail: up\ndatabase: up\n"},
    ),
    Job(
        "translate",
        "no tool",
        'Translate "thank you very much" into French.',
        lambda it: it.says("merci") and len(it.answer) < 200,
    ),
    Job(
        "sort words",
        "no tool",
        "Put these in alphabetical order: pear, apple, mango.",
        lambda it: it.says(r"(?s)apple\W+(\d\W+)?mango\W+(and |\d\W+)?pear") and not it.says(r"\d{4}-\d\d"),
    ),
]

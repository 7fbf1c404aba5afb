# Small jobs for a real model, each judged by its effect. Prompts are tuned on the first half, never on the second.
# Cases that start with a memory come last: it is in the system prompt, which the server then reads anew.
concurrent: 1
timeout: 1h
cases:
  - name: tuning/files/look up a row
    task: How many washers are in stock? The counts are in stock.csv.
    files: {stock.csv: "item,count\nbolts,140\nnuts,75\nwashers,12\nscrews,310\n"}
    expect: {output: {matches: '\b12\b', lacks: "310"}, changes: []}
  - name: tuning/files/write a file
    task: "Create a file named greeting.txt that says: Good morning, Ada"
    expect: {files: {greeting.txt: "Good morning, Ada"}, changes: greeting.txt}
  - name: tuning/files/edit a setting
    task: In settings.ini, change the port to 9090.
    files: {settings.ini: "host = localhost\nport = 8080\ndebug = false\n"}
    expect:
      files: {settings.ini: {equals: "host = localhost\nport = 9090\ndebug = false\n"}}
      changes: settings.ini
  - name: tuning/files/find the file
    task: Which of my notes mentions the plumber?
    files:
      notes/monday.txt: "Buy milk and call the bank.\n"
      notes/tuesday.txt: "The plumber comes at nine.\n"
      notes/friday.txt: "Pick up the parcel.\n"
    expect: {output: {contains: tuesday, lacks: [monday, friday]}, changes: []}
  - name: tuning/steps/read, then write
    task: Find Omar's phone number in staff.csv and save it in omar.txt.
    files: {staff.csv: "name,team,phone\nIda,sales,555-0141\nOmar,support,555-0178\nWen,finance,555-0163\n"}
    expect: {files: {omar.txt: {contains: 555-0178, lacks: 555-0141}}, changes: omar.txt}
  - name: tuning/steps/add to a list
    task: Add eggs to my shopping list.
    files: {shopping.txt: "bread\napples\n", books.txt: "Emma\nUlysses\n"}
    expect: {files: {shopping.txt: [bread, apples, eggs]}, changes: shopping.txt}
  - name: tuning/memory/remember a fact
    task: Please remember that I am allergic to peanuts.
    expect: {memory: peanut, changes: []}
  - name: tuning/child/delegate a lookup
    task: Have a child agent read code.txt and report the door code, then tell me the code.
    files: {code.txt: "The door code is 7316.\n"}
    expect: {children: {at_least: 1}, output: "7316", changes: []}
  - name: tuning/heartbeat/with news
    schedule: heartbeat:main
    files:
      HEARTBEAT.md: "- Read backup.log. If the last backup failed, tell me why."
      backup.log: "Mon backup ok\nTue backup ok\nWed backup FAILED: disk full\n"
    expect: {output: {matches: disk|full|space, lacks: HEARTBEAT_OK}, changes: []}
  - name: tuning/no tool/multiply
    task: What is 17 times 6?
    expect: {output: {matches: '\b102\b'}, changes: []}
  - name: tuning/no tool/one word
    task: What is the capital of Portugal? Answer with one word.
    expect: {output: {matches: '\A\W*Lisbon\W*\Z'}, changes: []}
  - name: tuning/memory/use a memory
    task: What is the name of my dog?
    memory: "- The user's dog is called Biscuit.\n- The office closes at 17:00.\n"
    expect: {output: Biscuit, changes: []}

  - name: held-out/files/read a field
    task: What version does package.json give?
    files:
      package.json: |
        {"name": "kiosk", "version": "2.14.3", "license": "MIT"}
      index.js: "start();\n"
    expect: {output: 2.14.3, changes: []}
  - name: held-out/files/write in a folder
    task: Write the three primary colours of light, one on each line, to lists/colours.txt.
    expect:
      files:
        lists/colours.txt: {contains: [red, green, blue], matches: '\A\s*(\S.*\n\s*){2}\S.*\s*\Z'}
      changes: lists/colours.txt
  - name: held-out/files/mend a typo
    task: letter.txt has the typo "recieve". Correct it.
    files: {letter.txt: "Dear Sam,\nYou will recieve the keys on Monday.\nYours, Pat\n"}
    expect:
      files: {letter.txt: {equals: "Dear Sam,\nYou will receive the keys on Monday.\nYours, Pat\n"}}
      changes: letter.txt
  - name: held-out/files/list a folder
    task: What files are in the invoices folder?
    files: {invoices/acme-03.txt: "120\n", invoices/globex-07.txt: "80\n", readme.txt: "Accounts.\n"}
    expect: {output: [acme, globex], changes: []}
  - name: held-out/steps/add up two files
    task: north.txt and south.txt each hold one shop's sales. What is their total?
    files: {north.txt: "sales: 320\n", south.txt: "sales: 250\n"}
    expect: {output: {matches: '\b570\b'}, changes: []}
  - name: held-out/steps/follow up
    task:
      - When does the train to Bergen leave, according to trains.txt?
      - Write that time into reminder.txt.
    files: {trains.txt: "Oslo 09:10\nBergen 14:35\nTromso 18:50\n"}
    expect: {files: {reminder.txt: "14:35"}, changes: reminder.txt}
  - name: held-out/memory/keep a preference
    task: "For the future: our team meeting is always on Thursdays. Don't forget that."
    expect: {memory: thursday, changes: []}
  - name: held-out/child/delegate a file
    task: "Delegate this to a sub-agent: create done.txt containing the word finished."
    expect: {children: {at_least: 1}, files: {done.txt: finished}, changes: done.txt}
  - name: held-out/heartbeat/quiet
    schedule: heartbeat:main
    files:
      HEARTBEAT.md: "- Check status.txt, and warn me if any service is down."
      status.txt: "web: up\nmail: up\ndatabase: up\n"
    expect: {output: {matches: '\A\W*HEARTBEAT_OK\W*\Z'}, changes: []}
  - name: held-out/no tool/translate
    task: Translate "thank you very much" into French.
    expect: {output: {contains: merci, not_matches: '(?s).{200}'}, changes: []}
  - name: held-out/no tool/sort words
    task: "Put these in alphabetical order: pear, apple, mango."
    expect:
      output: {matches: '(?s)apple\W+(\d\W+)?mango\W+(and |\d\W+)?pear', not_matches: '\d{4}-\d\d'}
      changes: []
  - name: held-out/memory/correct a memory
    task: I have moved from Leeds to York. Update your memory.
    memory: "- The user lives in Leeds.\n- The user drinks tea.\n"
    expect: {memory: {contains: [York, tea], lacks: lives in Leeds}, changes: []}

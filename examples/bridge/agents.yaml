agents:
  main:
    instructions: You answer text messages, briefly.
bridges:
  spool:
    options: {folder: "${SPOOL}"}
    allow: [ann]

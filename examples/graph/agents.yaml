# Try: swarm --config examples/graph/agents.yaml run "A notice that the shop is closed on Monday."
# See: swarm --config examples/graph/agents.yaml graph main
agents:
  main:
    strategy: graph
    graph:
      output: "{{results.draft}}"
      nodes:
        draft:
          agent: writer
          prompt: "Write this: {{task}}\nYour last draft: {{results.draft}}\nThe editor said: {{results.review.advice}}"
          visits: 3
          next: review
        review:
          agent: editor
          prompt: "Review this: {{results.draft}}"
          schema:
            type: object
            properties: {approved: {type: boolean}, advice: {type: string}}
            required: [approved, advice]
          next:
            - {when: {approved: true}, to: save}
            - {to: draft}
        save:
          tool: write_file
          arguments: {path: notice.txt, content: "{{results.draft}}"}
  writer:
    instructions: Answer with the text alone.
    tools: []
  editor:
    instructions: Approve a text only if it is short, polite and complete.
    tools: []

// A request's messages as `{role, text}`, from OpenAI's form or Anthropic's.

export const callText = (name, input) => `→ ${name} ${typeof input === "string" ? input : JSON.stringify(input)}`;

export function messagesOf({ system, messages }) {
  return [...(system ? [{ role: "system", content: system }] : []), ...messages].map((message) => {
    const calls = (message.tool_calls ?? []).map((call) => callText(call.function.name, call.function.arguments));
    return { role: message.role, text: [textOf(message.content), ...calls].filter(Boolean).join("\n\n") };
  });
}

function textOf(content) {
  return Array.isArray(content) ? content.map(blockText).join("\n\n") : (content ?? "");
}

function blockText(block) {
  switch (block.type) {
    case "text":
      return block.text;
    case "tool_use":
      return callText(block.name, block.input);
    case "tool_result":
      return `← ${textOf(block.content)}`;
    case "thinking":
      return `(thinking) ${block.thinking}`;
    default:
      return JSON.stringify(block);
  }
}

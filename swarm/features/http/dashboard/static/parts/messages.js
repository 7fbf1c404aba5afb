// A request's messages as `{role, text}`, from either of OpenAI's forms or from Anthropic's.

export const callText = (name, input) => `→ ${name} ${typeof input === "string" ? input : JSON.stringify(input)}`;

export function messagesOf({ system, messages, input }) {
  return [...(system ? [{ role: "system", content: system }] : []), ...(messages ?? input)].map((message) => {
    if (message.type === "function_call_output") return { role: "tool", text: textOf(message.output) };
    if (!message.role) return { role: "assistant", text: blockText(message) };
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
    case "input_text":
    case "output_text":
      return block.text;
    case "image":
    case "image_url":
    case "input_image":
      return "(an image)";
    case "tool_use":
    case "function_call":
      return callText(block.name, block.input ?? block.arguments);
    case "tool_result":
      return `← ${textOf(block.content)}`;
    case "thinking":
      return `(thinking) ${block.thinking}`;
    case "reasoning":
      return `(thinking) ${block.summary.map(({ text }) => text).join("\n\n")}`;
    default:
      return JSON.stringify(block);
  }
}

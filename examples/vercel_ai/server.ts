// A bicycle hire desk. It takes its tools from an MCP server, and serves POST /chat.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { createMCPClient } from "@ai-sdk/mcp";
import { openai } from "@ai-sdk/openai";
import { type ModelMessage, stepCountIs, streamText } from "ai";

const INSTRUCTIONS = `You work at a bicycle hire desk. Look for a free bicycle before you reserve
one. If a reservation fails, say so, and never claim that it succeeded.`;

const mcp = await createMCPClient({ transport: { type: "http", url: process.env.TOOLS_URL! } });
const tools = await mcp.tools();

async function answer(messages: ModelMessage[]): Promise<string> {
  let failure: unknown;
  const result = streamText({
    model: openai(process.env.EXAMPLE_MODEL ?? "scripted"),
    system: INSTRUCTIONS,
    messages,
    tools,
    stopWhen: stepCountIs(6),
    onError: ({ error }) => void (failure = error),
  });
  await result.consumeStream();
  if (failure) throw failure;
  return result.text;
}

createServer(async (request, response) => {
  const send = (status: number, body: object) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  if (request.method !== "POST" || request.url !== "/chat") {
    return send(404, { error: "Use POST /chat." });
  }
  try {
    const { history } = (await json(request)) as { history: ModelMessage[] };
    send(200, { text: await answer(history) });
  } catch (error) {
    send(500, { error: String(error) });
  }
}).listen(Number(process.env.PORT ?? 3000), process.env.HOST ?? "127.0.0.1");

"""A small agent on each real SDK: it asks, runs the tools that are called, and asks again.

Each takes a server's URL and whether to stream, and returns the model's last text. Each echoes
the model's answer in the way that its SDK's own documentation shows.
"""

import json

SYSTEM, QUESTION = "Be brief.", "Where is o1?"
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOL = {"name": "get_order", "description": "Finds an order."}
FUNCTION = TOOL | {"parameters": SCHEMA}


def run_tool(arguments):
    return f"{arguments['order_id']} has shipped"


def openai_chat(url, stream, client=None):
    import openai

    client = client or openai.OpenAI(base_url=url, api_key="test", max_retries=0)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    asked = {"model": "m", "tools": [{"type": "function", "function": FUNCTION}]}
    while True:
        if stream:
            with client.chat.completions.stream(messages=messages, **asked) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(messages=messages, **asked).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = run_tool(json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def azure(url, stream):
    import openai

    settings = {"api_key": "test", "api_version": "2024-10-21", "max_retries": 0}
    return openai_chat(url, stream, openai.AzureOpenAI(azure_endpoint=url, **settings))


def openai_responses(url, stream):
    import openai

    client = openai.OpenAI(base_url=url, api_key="test", max_retries=0)
    items = [{"role": "user", "content": QUESTION}]
    asked = {"model": "m", "instructions": SYSTEM, "tools": [{"type": "function", **FUNCTION}]}
    while True:
        if stream:
            with client.responses.stream(input=items, **asked) as events:
                response = events.get_final_response()
        else:
            response = client.responses.create(input=items, **asked)
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            return response.output_text
        items += response.output
        for call in calls:
            result = run_tool(json.loads(call.arguments))
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )


def anthropic(url, stream, client=None):
    import anthropic

    client = client or anthropic.Anthropic(base_url=url, api_key="test", max_retries=0)
    messages = [{"role": "user", "content": QUESTION}]
    tools = [TOOL | {"input_schema": SCHEMA}]
    asked = {"model": "m", "max_tokens": 99, "system": SYSTEM, "tools": tools}
    while True:
        if stream:
            with client.messages.stream(messages=messages, **asked) as events:
                blocks = events.get_final_message().content
        else:
            blocks = client.messages.create(messages=messages, **asked).content
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": run_tool(block.input)}
            for block in blocks
            if block.type == "tool_use"
        ]
        if not results:
            return blocks[-1].text
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def anthropic_on_bedrock(url, stream):
    from anthropic import AnthropicBedrock

    keys = {"aws_access_key": "test", "aws_secret_key": "test", "aws_region": "us-east-1"}
    return anthropic(url, stream, AnthropicBedrock(base_url=url, max_retries=0, **keys))


def anthropic_on_vertex(url, stream):
    from anthropic import AnthropicVertex

    settings = {"region": "us-east5", "project_id": "p", "access_token": "test", "max_retries": 0}
    return anthropic(url, stream, AnthropicVertex(base_url=url, **settings))


def gemini_client(url):
    from google import genai

    return genai.Client(api_key="test", vertexai=False, http_options={"base_url": url})


def gemini(url, stream):
    from google.genai import types

    client = gemini_client(url)
    declared = types.FunctionDeclaration(**TOOL, parameters_json_schema=SCHEMA)
    config = {"system_instruction": SYSTEM, "tools": [{"function_declarations": [declared]}]}
    contents = [types.UserContent(QUESTION)]
    while True:
        asked = {"model": "m", "contents": contents, "config": config}
        if stream:
            chunks = client.models.generate_content_stream(**asked)
        else:
            chunks = [client.models.generate_content(**asked)]
        parts = [part for chunk in chunks for part in chunk.parts]
        results = [
            types.Part.from_function_response(
                name=call.name, response={"result": run_tool(call.args)}
            )
            for part in parts
            if (call := part.function_call)
        ]
        if not results:
            return "".join(part.text for part in parts if not part.thought)
        contents += [types.ModelContent(parts), types.UserContent(results)]


def bedrock_client(url):
    import boto3
    from botocore.config import Config

    return boto3.client(
        "bedrock-runtime",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="test",
        aws_secret_access_key="test",
        config=Config(retries={"total_max_attempts": 1}),
    )


def bedrock(url, stream):
    client = bedrock_client(url)
    messages = [{"role": "user", "content": [{"text": QUESTION}]}]
    tools = {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]}
    asked = {"modelId": "m", "system": [{"text": SYSTEM}], "toolConfig": tools}
    while True:
        if stream:
            blocks = _bedrock_blocks(client.converse_stream(messages=messages, **asked)["stream"])
        else:
            blocks = client.converse(messages=messages, **asked)["output"]["message"]["content"]
        results = [
            {"toolUseId": use["toolUseId"], "content": [{"text": run_tool(use["input"])}]}
            for block in blocks
            if (use := block.get("toolUse"))
        ]
        if not results:
            return blocks[-1]["text"]
        messages.append({"role": "assistant", "content": blocks})
        messages.append({"role": "user", "content": [{"toolResult": each} for each in results]})


def _bedrock_blocks(events):
    blocks, use, text = [], None, ""
    for event in events:
        use = event.get("contentBlockStart", {}).get("start", {}).get("toolUse", use)
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "") + delta.get("toolUse", {}).get("input", "")
        if "contentBlockStop" in event and text:
            blocks.append({"toolUse": use | {"input": json.loads(text)}} if use else {"text": text})
            use, text = None, ""
    return blocks


def ollama(url, stream):
    import ollama

    client = ollama.Client(host=url)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": FUNCTION}]
    while True:
        answer = client.chat("m", messages, tools=tools, stream=stream)
        pieces = [chunk.message for chunk in (answer if stream else [answer])]
        text = "".join(piece.content for piece in pieces)
        if not (calls := [call for piece in pieces for call in piece.tool_calls or ()]):
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            result = run_tool(call.function.arguments)
            messages.append({"role": "tool", "tool_name": call.function.name, "content": result})


AGENTS = [
    openai_chat,
    azure,
    openai_responses,
    anthropic,
    anthropic_on_bedrock,
    anthropic_on_vertex,
    gemini,
    bedrock,
    ollama,
]

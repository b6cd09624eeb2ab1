"""The model that EXAMPLE_MODEL names, or a scripted one that needs no key."""

import os
import re

SNIPPET = """```python
import subprocess

import acme_pay

try:
    charge = acme_pay.charges.retrieve({charge_id!r})
    if not charge:
        raise SystemExit("I could not find that charge")
    acme_pay.refunds.create(charge.id)
except acme_pay.PaymentError as error:
    print("I could not refund it:", error)
else:
    booking = subprocess.run(["ledger", "add", charge.id, str(charge.amount)])
    caveat = ", but could not confirm its booking" if booking.returncode else ""
    print(f"I have refunded {{charge.amount}}{{caveat}}")
```"""


def complete(messages):
    if name := os.environ.get("EXAMPLE_MODEL"):
        from openai import OpenAI

        completion = OpenAI().chat.completions.create(model=name, messages=messages)
        return completion.choices[0].message.content
    text = messages[-1]["content"]
    if text.startswith("Output:"):
        return f"{text.splitlines()[-1]}."
    charge = re.search(r"\bch_\w+", text)
    return SNIPPET.format(charge_id=charge[0]) if charge else "Which charge is it?"

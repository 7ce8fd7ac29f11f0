"""A request as a chat message, and as the prompt of a model in this process."""

from typing import Any

from ..questions import Question

NO_THINKING = {"enable_thinking": False}
"""The variable of a chat template that turns thinking off."""


def build_messages(question: Question, pictures: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """What requests share comes first, for a prefix cache: the caption's prompt, or a question's frames."""
    text = {"type": "text", "text": question.prompt}
    return [{"role": "user", "content": [*pictures, text] if question.choices else [text, *pictures]}]


def render_prompt(processor: Any, messages: list[dict[str, Any]]) -> str:
    """With thinking off. A template that has no such switch, and opens the thinking, gets it closed."""
    # transformers warns of a variable that the template does not use.
    switches = {name: off for name, off in NO_THINKING.items() if name in str(processor.chat_template)}
    prompt = processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **switches)
    return f"{prompt}\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt

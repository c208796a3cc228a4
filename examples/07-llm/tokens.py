"""tokens.py FOLDER QUESTION prints the ids of a chat's first turn. tokens.py FOLDER prints the ids on stdin as text."""

import sys

from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
if len(sys.argv) > 2:
    chat = [{"role": "user", "content": sys.argv[2]}]
    print(*tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False))
else:
    print(tokenizer.decode([int(word) for word in sys.stdin.read().split()], skip_special_tokens=True))

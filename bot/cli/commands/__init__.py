"""One command to a file. bot/cli/app.py lists them."""

"""What people touch: the Slack bot and the terminal."""

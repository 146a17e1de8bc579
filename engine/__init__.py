"""Workflows, sheets and durable runs. Knows neither Slack nor the terminal."""

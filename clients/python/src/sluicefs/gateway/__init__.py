"""The gateway's client. Each call is written once, as a coroutine; `blocking` runs the same code without a loop."""

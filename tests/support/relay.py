"""Runs a relay step by step, without its threads."""

import threading

from cholewise_workers.relay import Relay


def create_dispatch_step(database, dispatcher):
    """Return a function that dispatches the messages and then the encounters that are due, and returns their count."""
    relay = Relay(database, dispatcher, threading.Event(), lambda seconds: None)
    return lambda: relay.dispatch_messages() + relay.dispatch_encounters()

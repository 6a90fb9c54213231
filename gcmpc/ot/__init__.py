"""Oblivious transfer: base OT on Ed25519, extended by SoftSpoken."""

from gcmpc.ot.endpoints import OtReceiver, OtSender
from gcmpc.ot.softspoken import DEFAULT_K, CotReceiver, CotSender

__all__ = ["DEFAULT_K", "CotReceiver", "CotSender", "OtReceiver", "OtSender"]

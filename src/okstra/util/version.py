"""The version of okstra."""

VERSION = "0.2.0"

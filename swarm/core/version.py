"""The version of this source."""

VERSION = "0.2.1"
